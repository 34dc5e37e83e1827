// The banner that says what has failed. Each kind of fault stays until that kind succeeds again.
import { byId } from "viewer/dom.js";

const faults = new Map();

export function setFault(kind, message) {
  if (message) faults.set(kind, message);
  else faults.delete(kind);
  const text = faults.get("saving") ?? [...new Set(faults.values())].join(" ");
  if (byId("fault").textContent !== text) byId("fault").textContent = text;
  byId("fault").hidden = !text;
}

/** The result of some work, or undefined if it failed. */
export async function reporting(kind, work, prefix = "") {
  try {
    const result = await work;
    setFault(kind, "");
    return result;
  } catch (error) {
    setFault(kind, prefix + error.message);
  }
}
