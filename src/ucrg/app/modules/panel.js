// A view of a scene, with its legend. It keeps its colours in step with the model.
import { reporting } from "label/faults.js";
import { needsMap } from "label/scene.js";
import { Camera } from "viewer/camera.js";
import { byId } from "viewer/dom.js";
import { legendElements } from "viewer/legend.js";
import { View } from "viewer/view.js";

export class Panel extends View {
  colouring = "height";
  version = 0;

  constructor(id) {
    super(byId(id).querySelector("canvas"), new Camera());
    this.legend = byId(id).querySelector(".legend");
  }

  /** Change the `cloud`, the `colouring` or the model's `version`. */
  async show(changes) {
    if ("cloud" in changes && changes.cloud !== this.cloud) this.cloud?.leave();
    const { cloud, colouring, version } = Object.assign(this, changes);
    if (!cloud) return this.set({ paint: null });
    const isStale = "cloud" in changes || "colouring" in changes;
    if (isStale) this.repaint();
    if (!needsMap(colouring)) return;
    await reporting("map", cloud.update(version));
    if (cloud === this.cloud) this.repaint();
  }

  repaint() {
    const paint = this.cloud.paint(this.colouring);
    this.legend.replaceChildren(...legendElements(paint.legend));
    this.set({ paint });
    this.onpaint?.(paint);
  }
}
