// Asking questions. The next one is loaded while this one is looked at.
import { reporting } from "label/faults.js";
import { save } from "label/saving.js";
import { Scene } from "label/scene.js";
import { answerName, call, setup } from "label/server.js";
import { showChoice } from "label/sidebar.js";
import { drawNow, prepare, showQuestion } from "label/stage.js";
import { coordinatesText } from "viewer/data.js";
import { byId } from "viewer/dom.js";

const FINISHED = setup.has_map
  ? "No question is left. Roam the map, or write the result."
  : "Every point is answered. In the terminal, press Ctrl-C and run ucrg assess.";

let current = null;
/** Promises of the questions to come. One that failed gives undefined, and the end null. */
let waiting = [];

const isAt = (question, place) => JSON.stringify(question?.place) === JSON.stringify(place);

async function load(request, parameters) {
  const sent = await reporting("question", call(request, parameters));
  if (!sent) return sent;
  const question = { ...sent, close: new Scene(sent.close), wide: new Scene(sent.wide) };
  prepare(question);
  return question;
}

function show(question) {
  current = question;
  Object.assign(byId("finished"), { hidden: Boolean(question), textContent: FINISHED });
  showChoice(question?.answer ?? null);
  document.body.dataset.question = question ? JSON.stringify(question.place) : "";
  if (!question) {
    [byId("prompt").textContent, byId("where").textContent] = ["All done", ""];
    return;
  }
  const { answer, height, off, place } = question;
  byId("prompt").textContent =
    answer === null ? "What is the marked point?" : `You said: ${answerName(answer)}`;
  byId("where").textContent = [
    off ? `The nearest point is ${off.toFixed(2)} m away` : `${height.toFixed(2)} m above ground`,
    setup.clouds[place.cloud],
    coordinatesText(question.close, [0, 0, 0]),
  ].join("\n");
  showQuestion(question);
  drawNow();
  if (!waiting.length) waiting.push(load("next_question", { holding: [place] }));
}

async function advance() {
  const question = (await waiting.shift()) ?? (await load("next_question", { holding: [] }));
  if (question !== undefined) show(question);
}

export const asking = {
  enter: () => (current ? show(current) : advance()),

  leave() {
    byId("finished").hidden = true;
  },

  async choose(answer) {
    if (!current) return;
    if (await save("answer", { answers: [[current.place, answer]] }, answerName(answer))) {
      await advance();
    }
  },

  /** Show an earlier answer. The open question comes back after it. */
  async revisit(place) {
    const question = await load("question", { place });
    if (!question) return;
    const later = [...(current?.answer === null ? [current] : []), ...(await Promise.all(waiting))];
    waiting = later.filter((own) => own && !isAt(own, place));
    show(question);
  },
};
