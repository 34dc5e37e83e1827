// Points from the server, and the ways to colour them.
import { call, setup } from "label/server.js";
import { classTable, lookUp, pack, rampTable } from "viewer/colours.js";
import { decode } from "viewer/data.js";
import { classEntries, rampEntries } from "viewer/legend.js";

const RAMPS = {
  height: ["#4a5ac8", "#2f9bc4", "#35b779", "#b5de2b", "#fde725"],
  intensity: ["#3b2a78", "#a0459b", "#e8705a", "#fbb540", "#fcf4a3"],
};
export const COLOURINGS = {
  height: "Height",
  intensity: "Intensity",
  rgb: "RGB",
  ...(setup.has_map && { map: "The map", unsure: "Uncertainty" }),
};
export const needsMap = (colouring) => colouring === "map" || colouring === "unsure";
export const CLASS_TABLE = classTable(setup.colours, "#222222");

// Maps are fetched one at a time, so that they never keep an answer waiting for a connection.
let lastRequest = Promise.resolve();

export class Scene {
  map = null;
  #wanted = null;

  /** `mapRequest` is the call that gives its map. */
  constructor(sent, mapRequest = ["map", { ball: sent.ball }]) {
    Object.assign(this, sent, { xyz: decode(sent.xyz, Float32Array), mapRequest });
  }

  can(colouring) {
    return needsMap(colouring) || Boolean(colouring === "rgb" ? this.rgb : this.levels[colouring]);
  }

  /** Fetch the map as of a `version` of the model, unless that is done or under way. */
  update(version) {
    if (this.#wanted?.version !== version) {
      const wanted = { version };
      wanted.done = lastRequest.then(() => this.#wanted === wanted && this.#fetch());
      lastRequest = wanted.done.catch(() => {});
      this.#wanted = wanted;
    }
    return this.#wanted.done;
  }

  /** It is out of sight, so a request that still waits can be dropped. */
  leave() {
    this.#wanted = null;
  }

  async #fetch() {
    const { classes, unsure, answers } = await call(...this.mapRequest);
    this.map = { classes: decode(classes), unsure: decode(unsure), answers: answers ?? [] };
  }

  /** Each point's colour, and the legend. Height stands in for what it lacks, or lacks yet. */
  paint(colouring) {
    if (colouring === "map" && this.map) {
      const legend = classEntries(setup.classes, setup.colours);
      return { colours: lookUp(CLASS_TABLE, this.map.classes), legend };
    }
    if (colouring === "unsure" && this.map) {
      const legend = rampEntries("sure", setup.ramp, "unsure");
      return { colours: lookUp(rampTable(setup.ramp), this.map.unsure), legend };
    }
    if (colouring === "rgb" && this.rgb) {
      const [bytes, colours] = [decode(this.rgb), new Uint32Array(this.xyz.length / 3)];
      for (let i = 0; i < colours.length; i++) {
        colours[i] = pack(bytes[3 * i], bytes[3 * i + 1], bytes[3 * i + 2]);
      }
      return { colours, legend: [] };
    }
    const name = this.levels[colouring] ? colouring : "height";
    const { low, high, values } = this.levels[name];
    const text = (value) => (name === "height" ? `${+value.toFixed(1)} m` : +value.toPrecision(3));
    const legend = rampEntries(`${name} ${text(low)}`, RAMPS[name], `${text(high)}`);
    return { colours: lookUp(rampTable(RAMPS[name]), decode(values)), legend };
  }
}
