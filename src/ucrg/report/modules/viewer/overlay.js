// What is drawn over the points. It is part of the canvas, so a saved or printed view keeps it.

export const [INK, MARK] = ["#1d2330", "#ff0080"];

/** Stroke the path with a white edge, so that it shows on anything. */
function stroke(context, colour, width) {
  for (const [strokeStyle, lineWidth] of [
    ["#fff", width + 2],
    [colour, width],
  ]) {
    Object.assign(context, { strokeStyle, lineWidth }).stroke();
  }
}

function ticks(context, [x, y], from, to) {
  for (let quarter = 0; quarter < 4; quarter++) {
    const [across, down] = [Math.cos((quarter * Math.PI) / 2), Math.sin((quarter * Math.PI) / 2)];
    context.moveTo(x + across * from, y + down * from);
    context.lineTo(x + across * to, y + down * to);
  }
}

export function drawScaleBar(context, height, pixelsPerMetre) {
  const power = 10 ** Math.floor(Math.log10(110 / pixelsPerMetre));
  const metres = power * ([5, 2].find((step) => step * power * pixelsPerMetre <= 110) ?? 1);
  const [value, unit] = metres < 1 ? [100 * metres, "cm"] : [metres, "m"];
  const text = `${Number(value.toPrecision(1))} ${unit}`;
  context.beginPath();
  context.moveTo(12, height - 10);
  context.lineTo(12 + metres * pixelsPerMetre, height - 10);
  stroke(context, INK, 2);
  Object.assign(context, {
    font: "12px system-ui, sans-serif",
    strokeStyle: "#fff",
    fillStyle: INK,
  });
  context.lineWidth = 4;
  context.strokeText(text, 12, height - 17);
  context.fillText(text, 12, height - 17);
}

/** A ring with four ticks, which leaves the point and its nearest neighbours in sight. */
export function drawMark(context, at, spacing) {
  const radius = Math.min(Math.max(3.5 * spacing, 12), 40);
  context.beginPath();
  context.arc(...at, radius, 0, 2 * Math.PI);
  ticks(context, at, radius, radius + 12);
  stroke(context, MARK, 1.5);
}

export function drawDot(context, at, radius, fillStyle) {
  context.beginPath();
  context.arc(...at, radius, 0, 2 * Math.PI);
  stroke(context, INK, 1);
  Object.assign(context, { fillStyle }).fill();
}

export function drawCircle(context, at, radius, colour = INK) {
  context.beginPath();
  context.arc(...at, radius, 0, 2 * Math.PI);
  stroke(context, colour, 1.5);
}

/** Where the keyboard picks. */
export function drawCross(context, at) {
  context.beginPath();
  ticks(context, at, 4, 12);
  stroke(context, INK, 1);
}
