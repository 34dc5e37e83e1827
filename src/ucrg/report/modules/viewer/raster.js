// Which point each pixel shows. The picture and every pick are read from this one table.
import { dot } from "viewer/camera.js";

export const NOTHING = -1;
export const LARGEST_RADIUS = 24;
/** Each point of a cloud is drawn in one of these ways. */
export const [HIDDEN, PLAIN, STRESSED] = [0, 1, 2];

const MARGIN = 2 * LARGEST_RADIUS; // Around the picture, so that no ball needs clipping.

export class Raster {
  width = 0;
  height = 0;

  clear(width, height) {
    if (width !== this.width || height !== this.height) {
      Object.assign(this, { width, height, stride: width + 2 * MARGIN });
      this.points = new Int32Array(this.stride * (height + 2 * MARGIN));
      this.depths = new Float32Array(this.points.length);
    }
    this.points.fill(NOTHING);
    this.depths.fill(Infinity);
  }

  /** Where a pixel is in `points` and `depths`. */
  index(x, y) {
    return (y + MARGIN) * this.stride + x + MARGIN;
  }

  /**
   * Draw each point as a ball of `radius` pixels, at `scale` pixels a metre. Depths are in pixels.
   * A `slab` keeps the points within `half` of a plane. Any that lie more than `front` metres
   * before the camera's target are left out.
   */
  draw(xyz, styles, camera, scale, radius, { slab, front = Infinity }) {
    const { width, height, points, depths, stride } = this;
    const { right, up, forward } = camera.axes;
    const row = (axis, factor, middle) => [
      ...axis.map((value) => value * factor),
      middle - factor * dot(axis, camera.target),
    ];
    const rows = [
      row(right, scale, width / 2),
      row(up, -scale, height / 2),
      row(forward, scale, 0),
    ];
    const [[x0, x1, x2, x3], [y0, y1, y2, y3], [z0, z1, z2, z3]] = rows;
    const [[n0, n1, n2], at, half] = slab ? [slab.normal, slab.at, slab.half] : [up, 0, Infinity];
    const plain = this.#ball(radius);
    const stressed = this.#ball(Math.min(1.3 * radius + 0.5, LARGEST_RADIUS));
    const first = this.index(0, 0);

    for (let i = 0; i < xyz.length / 3; i++) {
      const style = styles ? styles[i] : PLAIN;
      const a = xyz[3 * i];
      const b = xyz[3 * i + 1];
      const c = xyz[3 * i + 2];
      if (style === HIDDEN || Math.abs(a * n0 + b * n1 + c * n2 - at) > half) continue;
      const x = a * x0 + b * x1 + c * x2 + x3;
      const y = a * y0 + b * y1 + c * y2 + y3;
      if (!(x > -radius && x < width + radius && y > -radius && y < height + radius)) continue;
      const z = a * z0 + b * z1 + c * z2 + z3;
      if (z < -front * scale) continue;
      const middle = first + Math.floor(y) * stride + Math.floor(x);
      const { steps, bulges } = style === STRESSED ? stressed : plain;
      for (let s = 0; s < steps.length; s++) {
        const pixel = middle + steps[s];
        if (z - bulges[s] < depths[pixel]) {
          depths[pixel] = z - bulges[s];
          points[pixel] = i;
        }
      }
    }
  }

  /** The points that show within `reach` pixels of one, the nearest first. */
  around(x, y, reach) {
    const distances = new Map();
    const [left, right] = [Math.max(x - reach, 0), Math.min(x + reach, this.width - 1)];
    for (let v = Math.max(y - reach, 0); v <= Math.min(y + reach, this.height - 1); v++) {
      for (let u = left; u <= right; u++) {
        const [point, distance] = [this.points[this.index(u, v)], Math.hypot(u - x, v - y)];
        if (point === NOTHING || distance > reach) continue;
        distances.set(point, Math.min(distance, distances.get(point) ?? reach));
      }
    }
    return [...distances.keys()].sort((a, b) => distances.get(a) - distances.get(b));
  }

  /** The pixels of a ball as steps from its middle, and how far each bulges toward the eye. */
  #ball(radius) {
    const [steps, bulges, reach] = [[], [], Math.floor(radius)];
    for (let y = -reach; y <= reach; y++) {
      for (let x = -reach; x <= reach; x++) {
        if (Math.hypot(x, y) > radius) continue;
        steps.push(y * this.stride + x);
        bulges.push(Math.sqrt(Math.max(radius ** 2 - x ** 2 - y ** 2, 0)));
      }
    }
    return { steps: Int32Array.from(steps), bulges: Float32Array.from(bulges) };
  }
}
