// Where a view looks from. The projection is parallel, so one scale bar holds for the whole picture.

export const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** Yaw and pitch, in radians. */
export const DIRECTIONS = {
  "3D": [0.6, 0.45],
  Top: [0, Math.PI / 2],
  Front: [0, 0],
  Side: [Math.PI / 2, 0],
};

/** Looks at `target`, with `span` metres from the top of the picture to its bottom. */
export class Camera extends EventTarget {
  yaw = 0;
  pitch = 0;
  span = 1;
  target = [0, 0, 0];

  set(changes) {
    Object.assign(this, changes);
    this.dispatchEvent(new Event("change"));
  }

  /** Unit vectors. `level` is `forward` without its tilt. */
  get axes() {
    const [sy, cy] = [Math.sin(this.yaw), Math.cos(this.yaw)];
    const [sp, cp] = [Math.sin(this.pitch), Math.cos(this.pitch)];
    return {
      right: [cy, sy, 0],
      up: [-sy * sp, cy * sp, cp],
      forward: [-sy * cp, cy * cp, -sp],
      level: [-sy, cy, 0],
    };
  }

  turn(yaw, pitch) {
    this.set({ yaw: this.yaw + yaw, pitch: clamp(this.pitch + pitch, -Math.PI / 2, Math.PI / 2) });
  }

  /** Move the picture right and down, by shares of its height. */
  pan(across, down) {
    const { right, up } = this.axes;
    const target = this.target.map((at, d) => at + (up[d] * down - right[d] * across) * this.span);
    this.set({ target });
  }

  zoom(factor) {
    this.set({ span: clamp(this.span / factor, 1e-3, 1e7) });
  }

  /** Show the whole of a box of `size` about `target`, in a picture of this width over height. */
  fit([yaw, pitch], target, size, aspect) {
    Object.assign(this, { yaw, pitch });
    const { right, up } = this.axes;
    const span = 1.06 * Math.max(extent(size, right) / aspect, extent(size, up));
    this.set({ target, span });
  }
}

/** The length of a box of `size` along a direction. */
export const extent = (size, direction) => Math.max(dot(direction.map(Math.abs), size), 1e-3);
