// Saving answers, one request at a time, and undoing them. The undo list outlives a reload.
import { reporting } from "label/faults.js";
import { call, setup } from "label/server.js";
import { byId } from "viewer/dom.js";

const MOST_UNDONE = 200;
const KEY = `undo ${location.search}`;
const undoable = JSON.parse(sessionStorage.getItem(KEY) ?? "[]");

/** Sends "saved" after each change that is on disk. */
export const saving = new EventTarget();

function saved(text) {
  sessionStorage.setItem(KEY, JSON.stringify(undoable.slice(-MOST_UNDONE)));
  byId("undo").disabled = !undoable.length;
  byId("saved").textContent = text;
  saving.dispatchEvent(new Event("saved"));
}

/** Send a request that returns its own undoing. Says whether the answers are on disk. */
export async function save(request, parameters, description) {
  const undoing = await reporting("saving", call(request, parameters), "Not saved. ");
  if (!undoing) return false;
  undoable.push({ undoing, description, request });
  saved(`Saved ${description}${request === "answer" ? ` to ${setup.file}` : ""}.`);
  return true;
}

/** Take the last change back. Returns the point that it was about, if it was a question. */
export async function undo() {
  const last = undoable.at(-1);
  const undoing = last && call("answer", { answers: last.undoing });
  if (!(last && (await reporting("saving", undoing, "Not undone. ")))) return null;
  undoable.pop();
  saved(`Took back ${last.description}.`);
  return last.request === "answer" ? last.undoing[0][0] : null;
}

byId("undo").disabled = !undoable.length;
