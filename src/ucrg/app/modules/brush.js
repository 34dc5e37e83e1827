// A stroke over the points that are in sight. A few of them, well spread, stand for it.
import { positionOf } from "viewer/view.js";

const MOST_ANSWERS = 12; // In a stroke. Neighbours teach the model little more than one of them.

export class Brush {
  active = false;
  radius = 16;
  /** Where the pointer is, if it is over the view. */
  place = null;
  #points = new Set();
  #last = null;

  /** `touched` is given the points as they are brushed, and `done` the stroke's answers. */
  constructor(view, touched, done) {
    Object.assign(this, { view, touched, done });
  }

  move(place) {
    const [from, found] = [this.#last ?? place, []];
    const steps = Math.ceil(Math.hypot(place[0] - from[0], place[1] - from[1]) / this.radius) || 1;
    for (let step = 1; step <= steps; step++) {
      const at = place.map((to, d) => from[d] + ((to - from[d]) * step) / steps);
      found.push(...this.view.pointsAt(at, this.radius));
    }
    for (const point of found) this.#points.add(point);
    this.#last = this.place = place;
    this.touched(found);
  }

  end() {
    this.done(spread([...this.#points], this.view.cloud));
    this.#clear();
  }

  cancel() {
    this.done([]);
    this.#clear();
  }

  #clear() {
    [this.#points, this.#last] = [new Set(), null];
  }
}

/**
 * The most typical points: a stroke also catches strays far behind, seen through gaps. Those that
 * are left are taken at equal steps, which spreads them along the stroke.
 */
function spread(points, cloud) {
  const positions = points.map((point) => positionOf(cloud, point));
  const probes = evenly(points.keys(), 200);
  const near = (a, b) => Math.hypot(...a.map((at, d) => at - b[d])) < 4 * cloud.spacing;
  const company = probes.map((i) => positions.filter((other) => near(positions[i], other)).length);
  const usual = company.toSorted((a, b) => a - b)[company.length >> 1];
  const typical = probes.filter((_, probe) => company[probe] >= usual);
  return evenly(typical, MOST_ANSWERS).map((i) => points[i]);
}

function evenly(items, most) {
  const all = [...items];
  const count = Math.min(all.length, most);
  return Array.from({ length: count }, (_, i) => all[Math.floor(((i + 0.5) * all.length) / count)]);
}
