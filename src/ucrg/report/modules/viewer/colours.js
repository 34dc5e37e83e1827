// Colours, packed as the bytes of a canvas pixel.

export const NO_CLASS = 255;

export const pack = (red, green, blue) => (blue << 16) | (green << 8) | red;
const channels = (hex) => [1, 3, 5].map((at) => Number.parseInt(hex.slice(at, at + 2), 16));

/** A colour for each byte: the first few are `colours`, and the rest `otherwise`. */
export function classTable(colours, otherwise) {
  return Uint32Array.from({ length: 256 }, (_, c) => pack(...channels(colours[c] ?? otherwise)));
}

/** A colour for each byte, running through the `stops`. */
export function rampTable(stops) {
  return Uint32Array.from({ length: 256 }, (_, level) => {
    const at = (level / 256) * (stops.length - 1);
    const [low, high] = [channels(stops[Math.floor(at)]), channels(stops[Math.floor(at) + 1])];
    return pack(...low.map((value, c) => value + (at % 1) * (high[c] - value)));
  });
}

/** The `table`'s colour for each of the `bytes`. */
export function lookUp(table, bytes) {
  const colours = new Uint32Array(bytes.length);
  for (let i = 0; i < bytes.length; i++) colours[i] = table[bytes[i]];
  return colours;
}
