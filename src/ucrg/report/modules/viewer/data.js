// Reading what Python sends: arrays as base64, and the way back to a file's own coordinates.
import { dot } from "viewer/camera.js";

export function decode(text, Type = Uint8Array) {
  if (Uint8Array.fromBase64) return new Type(Uint8Array.fromBase64(text).buffer);
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  return new Type(bytes.buffer);
}

/** A position in a cloud as it stands in the cloud's file, with the unit. */
export function coordinatesText({ origin, system }, position) {
  const metres = position.map((at, d) => at + origin[d]);
  const own = system.from_metres.map((row, d) => dot(row, metres).toFixed(system.decimals[d]));
  return `${own.join(", ")} (${system.unit})`;
}
