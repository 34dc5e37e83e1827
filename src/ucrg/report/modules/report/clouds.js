// The report's two linked views, and their controls.
import { colouringsOf, paintOf } from "report/colourings.js";
import { saveView } from "report/saving.js";
import { Camera, DIRECTIONS, extent } from "viewer/camera.js";
import { coordinatesText, decode } from "viewer/data.js";
import { byId, element } from "viewer/dom.js";
import { legendElements, swatch } from "viewer/legend.js";
import { steer } from "viewer/steering.js";
import { positionOf, View } from "viewer/view.js";

const { clouds, palette } = JSON.parse(byId("viewer-data").textContent);
const camera = new Camera();
const hidden = new Set();
let [cloud, colourings] = [null, []];

class Panel {
  constructor(root) {
    [this.select, this.title, this.key] = ["select", ".title", ".key"].map((part) =>
      root.querySelector(part),
    );
    this.view = new View(root.querySelector("canvas"), camera);
    this.view.cuts = slice;
    const pick = (point) => point !== undefined && showPoint(point);
    steer(this.view, { pick: showPoint, hover: pick });
    this.select.addEventListener("change", () => this.recolour());
    root.querySelector(".save-png").addEventListener("click", () => {
      saveView(this.view, this.title.textContent, this.colouring.legend);
    });
  }

  get colouring() {
    return colourings[this.select.selectedIndex];
  }

  /** Keep the colouring of the last cloud if this one has it, or else take the `usual` one. */
  load(usual) {
    const before = colourings.findIndex(({ name }) => name === this.select.value);
    this.select.replaceChildren(...colourings.map(({ name }) => new Option(name, name)));
    this.select.selectedIndex = before >= 0 ? before : usual;
    this.recolour();
  }

  recolour() {
    this.view.set({ cloud, paint: paintOf(this.colouring, hidden) });
    this.title.textContent = `${cloud.name}: ${this.colouring.name}`;
    this.key.replaceChildren(...legendElements(this.colouring.legend));
  }
}

function slice() {
  if (!byId("slice").checked) return {};
  const normal = camera.axes.level;
  const half = extent(cloud.size, normal) / 2;
  return {
    slab: { normal, at: half * byId("slice-at").value, half: half * byId("slice-width").value },
  };
}

function showPoint(point) {
  const mark = point === undefined ? null : positionOf(cloud, point);
  for (const { view } of panels) Object.assign(view, { mark }).refresh();
  const name = (classes) => cloud.classes[classes[point]] ?? "none";
  const truth = cloud.reference ? ` Reference: ${name(cloud.reference)}.` : "";
  byId("position").textContent = mark
    ? `Here: ${coordinatesText(cloud, mark)}. Fused class: ${name(cloud.fused)}.${truth}`
    : "";
}

function classToggle(name, c) {
  const onchange = (event) => {
    hidden[event.target.checked ? "delete" : "add"](c);
    for (const panel of panels) panel.recolour();
    showPoint();
  };
  const box = element("input", { type: "checkbox", checked: true, autocomplete: "off", onchange });
  return element("label", {}, box, swatch([cloud.colours[c]]), name);
}

function look(direction) {
  camera.fit(DIRECTIONS[direction], [0, 0, 0], cloud.size, panels[0].view.aspect);
}

function show(sent) {
  cloud = {
    ...sent,
    xyz: decode(sent.xyz, Float32Array),
    fused: decode(sent.fused),
    confidence: decode(sent.confidence),
    dissent: decode(sent.dissent),
    sources: sent.sources.map((source) => ({ ...source, votes: decode(source.votes) })),
    reference: sent.reference && decode(sent.reference),
  };
  colourings = colouringsOf(cloud, palette);
  hidden.clear();
  byId("classes").replaceChildren(...cloud.classes.map(classToggle));
  const [shown, all] = [cloud.fused.length, cloud.points].map((n) => n.toLocaleString("en"));
  byId("sample").textContent =
    shown === all
      ? `All ${all} points.`
      : `${shown} of ${all} points, with extra from rare classes.`;
  panels[0].load(0);
  panels[1].load(cloud.reference ? 2 : 1);
  look("3D");
  showPoint();
}

const panels = [...document.querySelectorAll(".panel")].map((root) => new Panel(root));
byId("cloud").append(...clouds.map(({ name }) => new Option(name)));
byId("cloud").addEventListener("change", (event) => show(clouds[event.target.selectedIndex]));
for (const button of document.querySelectorAll("[data-view]")) {
  button.addEventListener("click", () => look(button.dataset.view));
}
for (const button of document.querySelectorAll("[data-zoom]")) {
  button.addEventListener("click", () => camera.zoom(Number(button.dataset.zoom)));
}
for (const id of ["slice", "slice-at", "slice-width"]) {
  byId(id).addEventListener("input", () => camera.set({}));
}
show(clouds[0]);

// Whatever a control has changed is drawn at once, and not a frame later.
const flush = () => {
  for (const { view } of panels) view.flush();
};
for (const type of ["click", "input", "change"]) byId("viewer").addEventListener(type, flush);
flush();
