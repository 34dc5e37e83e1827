// Eye-dome lighting: a pixel darkens by how far it lies behind its neighbours, so edges show
// without any normals. Haze pales what is far away.
import { NOTHING } from "viewer/raster.js";

const WHITE = 0xffffffff;
const [SHADOW, OUTLINE] = [0.72, 0.35];

/** Fill `image` from a raster of balls of `radius` pixels, whose points have these `colours`. */
export function light(raster, colours, radius, { depth: hazeDepth, most }, image) {
  const { width, height, stride, points, depths } = raster;
  const pixels = new Uint32Array(image.data.buffer).fill(WHITE);
  const step = Math.max(Math.round(radius / 2), 1);
  const halfShadow = 3 * radius; // The drop in depth that gives half of the full shadow.
  const behind = (drop) => {
    if (drop > 0) return drop / (drop + halfShadow);
    return drop === -Infinity ? OUTLINE : 0;
  };

  for (let y = 0; y < height; y++) {
    for (let x = 0, at = raster.index(0, y); x < width; x++, at++) {
      if (points[at] === NOTHING) continue;
      const depth = depths[at];
      const shadow =
        behind(depth - depths[at - step]) +
        behind(depth - depths[at + step]) +
        behind(depth - depths[at - step * stride]) +
        behind(depth - depths[at + step * stride]);
      const haze = most * Math.min(Math.max(depth / (hazeDepth * height), 0), 1);
      const kept = (1 - SHADOW * Math.min(shadow / 2.5, 1)) * (1 - haze);
      const colour = colours[points[at]];
      const red = (colour & 255) * kept + 255 * haze;
      const green = ((colour >> 8) & 255) * kept + 255 * haze;
      const blue = ((colour >> 16) & 255) * kept + 255 * haze;
      pixels[y * width + x] = (255 << 24) | (blue << 16) | (green << 8) | red;
    }
  }
}
