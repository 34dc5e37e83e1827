// One canvas that shows a cloud through a camera. Positions on it are in CSS pixels.
import { clamp, dot } from "viewer/camera.js";
import { light } from "viewer/lighting.js";
import { drawCross, drawMark, drawScaleBar } from "viewer/overlay.js";
import { LARGEST_RADIUS, Raster } from "viewer/raster.js";

const SHARPEN_AFTER = 150; // Milliseconds of rest, before a dense screen gets all its pixels.

export const positionOf = (cloud, point) => [...cloud.xyz.subarray(3 * point, 3 * point + 3)];

export class View {
  /** `xyz` in metres from its origin, and the `spacing` of those points. */
  cloud = null;
  /** Each point's packed `colours`, and perhaps its `styles`. */
  paint = null;
  /** A position to ring. */
  mark = null;
  /** A point's radius, as a share of the spacing. */
  pointSize = 0.6;
  /** It is thickest, at `most`, this `depth` behind the target, in heights of the picture. */
  haze = { depth: 0.6, most: 0.6 };
  /** Gives the `slab` and the `front` of `Raster.draw`, if any. */
  cuts = () => ({});
  /** Draws on top of the points. */
  decorate = () => {};

  #raster = new Raster();
  #image = null;
  #stale = true;
  #frame = 0;
  #timer = 0;

  constructor(canvas, camera) {
    Object.assign(this, { canvas, camera, context: canvas.getContext("2d") });
    camera.addEventListener("change", () => this.set({}));
    new ResizeObserver(() => this.set({})).observe(canvas);
    for (const type of ["focus", "blur"]) canvas.addEventListener(type, () => this.refresh());
  }

  /** Change any of the fields above. The picture follows in the next frame. */
  set(changes) {
    Object.assign(this, changes);
    this.#stale = true;
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      this.flush();
    });
  }

  /** Bring the picture up to date now. */
  flush() {
    if (!this.#stale) return;
    this.render(1);
    clearTimeout(this.#timer);
    if (devicePixelRatio <= 1) return;
    this.#timer = setTimeout(() => this.render(Math.min(devicePixelRatio, 2)), SHARPEN_AFTER);
  }

  get size() {
    return [this.canvas.clientWidth, this.canvas.clientHeight];
  }

  get middle() {
    return this.size.map((length) => length / 2);
  }

  get aspect() {
    return this.size[0] / this.size[1] || 1;
  }

  get pixelsPerMetre() {
    return this.size[1] / this.camera.span;
  }

  get radius() {
    return clamp(this.pointSize * this.cloud.spacing * this.pixelsPerMetre, 1, LARGEST_RADIUS / 2);
  }

  /** Where a position in the cloud is on the canvas. */
  place(position) {
    const [{ right, up }, [x, y]] = [this.camera.axes, this.middle];
    const offset = position.map((at, d) => (at - this.camera.target[d]) * this.pixelsPerMetre);
    return [x + dot(offset, right), y - dot(offset, up)];
  }

  /** The points that can be seen within `reach` of a place. The one drawn there comes first. */
  pointsAt(place, reach) {
    this.flush();
    if (!this.#image) return [];
    const ratio = this.#raster.height / this.size[1];
    const [x, y] = place.map((at) => Math.floor(at * ratio));
    return this.#raster.around(x, y, Math.round(reach * ratio));
  }

  /** Redraw only what lies over the points. */
  refresh() {
    if (!this.#image || this.#stale) return;
    const { context, canvas } = this;
    context.putImageData(this.#image, 0, 0);
    context.setTransform(canvas.width / this.size[0], 0, 0, canvas.height / this.size[1], 0, 0);
    this.decorate(context);
    if (this.mark)
      drawMark(context, this.place(this.mark), this.cloud.spacing * this.pixelsPerMetre);
    if (canvas.matches(":focus-visible")) drawCross(context, this.middle);
    drawScaleBar(context, this.size[1], this.pixelsPerMetre);
  }

  /** Draw now, with `ratio` pixels to each CSS pixel. */
  render(ratio) {
    const [width, height] = this.size.map((length) => Math.round(length * ratio));
    if (!width || !height) return;
    this.#stale = false;
    if (!this.cloud || !this.paint) {
      this.#image = null;
      this.context.reset();
      return;
    }
    if (this.#image?.width !== width || this.#image.height !== height) {
      Object.assign(this.canvas, { width, height });
      this.#image = new ImageData(width, height);
    }
    const [raster, scale, radius] = [this.#raster, height / this.camera.span, this.radius * ratio];
    raster.clear(width, height);
    raster.draw(this.cloud.xyz, this.paint.styles, this.camera, scale, radius, this.cuts());
    light(raster, this.paint.colours, radius, this.haze, this.#image);
    this.refresh();
  }
}
