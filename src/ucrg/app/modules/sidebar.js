// The classes with their keys and counts, how the work stands, and the earlier answers.
import { answerName, setup } from "label/server.js";
import { byId, element } from "viewer/dom.js";
import { swatch } from "viewer/legend.js";

const CLASS_KEYS = "123456789adefghijklnopqstuvwxy"; // Without the letters of other commands.
const ONE_CLASS = "The map starts to learn once two classes have an answer.";
const BEFORE_HINT = "After some more answers, this will say whether to go on.";

/** What can be answered, each with its key if there are enough. */
export const choices = [
  ...setup.classes.map((_, c) => ({ answer: c, key: CLASS_KEYS[c] })),
  { answer: "skip", key: "0" },
];
const swatchOf = (answer) => swatch([setup.colours[answer] ?? "#e3e6ec"]);

for (const choice of choices) {
  choice.count = element("span", { className: "count" });
  const key = choice.key ? element("kbd", {}, choice.key.toUpperCase()) : "";
  const parts = [key, swatchOf(choice.answer), answerName(choice.answer), choice.count];
  choice.button = element("button", { type: "button" }, ...parts);
  byId("classes").append(choice.button);
}

export function showChoice(answer) {
  for (const choice of choices)
    choice.button.setAttribute("aria-pressed", choice.answer === answer);
}

/** `revisit` is given the place of an earlier answer that the user wants to see. */
export function showState(state, revisit) {
  const counts = [...state.counts, state.skipped];
  for (const [i, { count }] of choices.entries()) count.textContent = counts[i];
  const total = counts.reduce((sum, count) => sum + count);
  const fit = state.fitting ? "The map is learning…" : "The map is up to date.";
  byId("standing").textContent = [
    `${total} answered${state.left === null ? "" : `, ${state.left} to go`}.`,
    setup.has_map && !state.fault ? fit : "",
  ].join(" ");
  const hint = state.counts.filter(Boolean).length < 2 ? ONE_CLASS : state.hint || BEFORE_HINT;
  byId("hint").textContent = setup.has_map ? hint : "";
  showList(
    byId("doubted"),
    `Worth a second look (${state.doubted.length})`,
    state.doubted,
    revisit,
  );
  showList(byId("recent"), "Earlier answers", state.recent, revisit);
  showWriting(state.writing);
}

function showList(details, title, answers, revisit) {
  const contents = JSON.stringify(answers);
  if (details.contents === contents) return; // Rebuilding would take the focus from it.
  Object.assign(details, { contents, hidden: !answers.length });
  details.querySelector("summary").textContent = title;
  const items = answers.map(({ place, answer }) => {
    const where = element("small", {}, setup.clouds[place.cloud]);
    const properties = { type: "button", onclick: () => revisit(place) };
    return element(
      "li",
      {},
      element("button", properties, swatchOf(answer), answerName(answer), where),
    );
  });
  details.querySelector("ol").replaceChildren(...items);
}

function showWriting({ running, task, done, total, message, failed, warnings }) {
  const [bar, text] = byId("writing").children;
  byId("write").disabled = running;
  Object.assign(byId("writing"), { hidden: !task, className: failed ? "failed" : "" });
  bar.hidden = !running;
  if (total) bar.value = done / total;
  else bar.removeAttribute("value");
  text.textContent = running ? `${task}…` : [message, ...warnings].join(" ");
}
