// What the page knows of the study, and how it asks the server.
import { byId } from "viewer/dom.js";

export const setup = JSON.parse(byId("setup").textContent);
const token = new URLSearchParams(location.search).get("token");
const GONE = "The server does not answer. Start `ucrg label` again, and open its new address.";

/** Call a method of the server's session. A failure throws an error for the user to read. */
export async function call(name, parameters = {}) {
  const response = await fetch(`/${name}`, {
    method: "POST",
    headers: { "Content-Type": "application/json", "X-Token": token },
    body: JSON.stringify(parameters),
  }).catch(() => null);
  if (!response) throw new Error(GONE);
  if (!response.ok) throw new Error(await response.text());
  return (await response.json()).result;
}

export const answerName = (answer) => (answer === "skip" ? "cannot tell" : setup.classes[answer]);
