// Saving a chart or a view as a file that can be read on its own.
import { element } from "viewer/dom.js";
import { INK } from "viewer/overlay.js";

const [MARGIN, LINE, SWATCH, RAMP] = [12, 20, 13, 90];
const RATIO = 2; // Pixels of the file to each on the page.
const FONT = "14px system-ui, sans-serif";

function download(blob, name) {
  const link = element("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 1000);
}

export function saveChart(svg) {
  const text = new XMLSerializer().serializeToString(svg);
  download(new Blob([text], { type: "image/svg+xml" }), `${svg.getAttribute("aria-label")}.svg`);
}

/** The view as PNG, between its title and its legend. */
export function saveView(view, title, legend) {
  view.render(RATIO);
  const [width, height] = view.size;
  const canvas = element("canvas", {});
  const context = Object.assign(canvas.getContext("2d"), { font: FONT });
  const above = layOut(context, [{ text: title }], width, MARGIN);
  const below = layOut(context, legend, width, above.bottom + height + MARGIN);

  Object.assign(canvas, { width: width * RATIO, height: (below.bottom + MARGIN) * RATIO });
  Object.assign(context, { font: FONT, textBaseline: "top", fillStyle: "#fff" });
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.scale(RATIO, RATIO);
  context.drawImage(view.canvas, 0, above.bottom, width, height);
  for (const { x, y, text, colours, length } of [...above.pieces, ...below.pieces]) {
    context.fillStyle = colours ? gradient(context, x, length, colours) : INK;
    if (colours) context.fillRect(x, y, length, SWATCH);
    else context.fillText(text, x, y);
  }
  canvas.toBlob((blob) => download(blob, `${title}.png`));
}

/** Swatches and letters in lines. An entry that does not fit on a line of its own is broken. */
function layOut(context, entries, width, top) {
  const pieces = [];
  let [x, y] = [MARGIN, top];
  const makeRoom = (length) => {
    if (x > MARGIN && x + length > width - MARGIN) [x, y] = [MARGIN, y + LINE];
  };
  for (const { text, colours } of entries) {
    const length = colours ? (colours.length > 1 ? RAMP : SWATCH) : 0;
    makeRoom(length + 5 + context.measureText(text).width);
    if (colours) pieces.push({ x, y, colours, length });
    x += length && length + 5;
    const fits = x + context.measureText(text).width <= width - MARGIN;
    for (const part of fits ? [text] : text) {
      makeRoom(context.measureText(part).width);
      pieces.push({ x, y, text: part });
      x += context.measureText(part).width;
    }
    x += MARGIN;
  }
  return { pieces, bottom: y + LINE };
}

function gradient(context, x, length, colours) {
  const made = context.createLinearGradient(x, 0, x + length, 0);
  for (const [i, colour] of colours.entries())
    made.addColorStop(i / (colours.length - 1 || 1), colour);
  return made;
}
