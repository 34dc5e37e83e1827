// A legend is a list of entries, each a `text` after a swatch of `colours`, if it has any.
import { element } from "viewer/dom.js";

export const classEntries = (names, colours) =>
  names.map((text, c) => ({ text, colours: [colours[c]] }));

export const rampEntries = (low, colours, high) => [{ text: low }, { text: high, colours }];

export function swatch(colours) {
  const made = element("span", { className: colours.length > 1 ? "swatch ramp" : "swatch" });
  made.style.background = colours.length > 1 ? `linear-gradient(to right, ${colours})` : colours[0];
  return made;
}

export const legendElements = (entries) =>
  entries.map(({ text, colours }) =>
    element("span", {}, ...(colours ? [swatch(colours)] : []), text),
  );
