// Joins keys and buttons to the two ways of working, and keeps the page in step with the server.
import { asking } from "label/asking.js";
import { reporting, setFault } from "label/faults.js";
import { roaming } from "label/roaming.js";
import { saving, undo } from "label/saving.js";
import { call, setup } from "label/server.js";
import { choices, showState } from "label/sidebar.js";
import * as stage from "label/stage.js";
import { byId } from "viewer/dom.js";
import { steerByKey } from "viewer/steering.js";

const [SOON, LATER] = [300, 2000]; // Milliseconds between looks at a busy and an idle server.
let [mode, timer] = [asking, 0];

/** One action at a time: a key that comes early must not answer a question that is not in sight. */
async function act(action) {
  if (document.body.ariaBusy) return;
  document.body.ariaBusy = "true";
  try {
    await action();
  } finally {
    document.body.ariaBusy = null;
  }
}

async function enter(wanted) {
  if (wanted === mode) return;
  mode.leave();
  mode = wanted;
  for (const [own, name, id] of [
    [asking, "asking", "ask"],
    [roaming, "roaming", "roam"],
  ]) {
    document.body.classList.toggle(name, own === mode);
    byId(id).setAttribute("aria-pressed", own === mode);
  }
  await mode.enter();
}

async function revisit(place) {
  await enter(asking);
  await asking.revisit(place);
}

async function takeBack() {
  const place = await undo();
  if (place) await revisit(place);
}

function lookAgain(delay) {
  clearTimeout(timer);
  timer = setTimeout(look, delay);
}

async function look() {
  const state = await reporting("server", call("state"));
  lookAgain(state?.fitting || state?.writing.running ? SOON : LATER);
  if (!state) return;
  setFault("fit", state.fault && `Answers are saved, but the map cannot learn: ${state.fault}`);
  showState(state, (place) => act(() => revisit(place)));
  stage.setVersion(state.version ?? 0);
}

const keys = {
  z: () => act(takeBack),
  backspace: () => act(takeBack),
  c: stage.nextColouring,
  r: stage.resetViews,
  m: () => setup.has_map && act(() => enter(mode === asking ? roaming : asking)),
  b: () => roaming.setBrush(),
};
for (const { answer, key, button } of choices) {
  const choose = () => act(() => mode.choose(answer));
  button.addEventListener("click", choose);
  if (key) keys[key] = choose;
}

addEventListener("keydown", (event) => {
  // Digits go by the key's place, since some layouts have them under Shift.
  const key = /^Digit(\d)$/.exec(event.code)?.[1] ?? event.key.toLowerCase();
  if (event.defaultPrevented || event.altKey) return;
  if ((event.ctrlKey || event.metaKey) && key !== "z") return;
  if (!event.target.matches("select, input") && steerByKey(stage.close, event)) {
    event.preventDefault();
  } else if (Object.hasOwn(keys, key)) {
    event.preventDefault();
    if (!event.repeat) keys[key]();
  }
});
byId("undo").addEventListener("click", keys.z);
byId("brush").addEventListener("click", keys.b);
byId("ask").addEventListener("click", () => act(() => enter(asking)));
byId("roam").addEventListener("click", () => act(() => enter(roaming)));
byId("write").addEventListener("click", () => reporting("server", call("write")).then(look));
saving.addEventListener("saved", () => lookAgain(SOON / 2));

act(asking.enter).then(look);
