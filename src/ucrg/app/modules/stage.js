// The five views: the place up close, two slices through it, a wider view, and the whole map.
import { reporting } from "label/faults.js";
import { Panel } from "label/panel.js";
import { COLOURINGS, needsMap, Scene } from "label/scene.js";
import { call, setup } from "label/server.js";
import { Camera, DIRECTIONS } from "viewer/camera.js";
import { byId } from "viewer/dom.js";
import { drawCircle, drawDot, MARK } from "viewer/overlay.js";
import { steer } from "viewer/steering.js";
import { View } from "viewer/view.js";

const ORIGIN = [0, 0, 0]; // A question's scenes have its point here.
const THICK_HAZE = { depth: 0.45, most: 0.82 };
const SPACING_PIXELS = 13; // At most, at first. Points further apart no longer read as a shape.
const PITCH = 0.3; // Radians.
const [SLICE, SLICE_SPAN] = [1.6, 20]; // Half its thickness, and its height, in point spacings.

export const [close, wide, overview] = ["close", "wide", "overview"].map((id) => new Panel(id));
const [upright, level] = ["upright", "level"].map(
  (id) => new View(byId(id).querySelector("canvas"), new Camera()),
);
new ResizeObserver(() => fit(overview)).observe(overview.canvas);
const views = [close, wide, upright, level, overview];
const menu = byId("colouring");
let [question, overviewKey] = [null, null];

for (const view of [wide, upright, level]) steer(view, { ownsWheel: true });
close.onpaint = (paint) => {
  for (const view of [upright, level]) view.set({ cloud: close.cloud, paint });
};
close.camera.addEventListener("change", () => {
  for (const view of [wide, upright, level]) view.camera.set({ yaw: close.camera.yaw });
});
for (const [view, normal] of [
  [upright, () => upright.camera.axes.level],
  [level, () => [0, 0, 1]],
]) {
  view.cuts = () => ({ slab: { normal: normal(), at: 0, half: SLICE * view.cloud.spacing } });
}
// What lies well in front of the point is cut away, and what lies behind it fades.
for (const [view, share] of [
  [close, 0.2],
  [wide, 0.25],
]) {
  view.cuts = () => (question ? { front: share * view.camera.span } : {});
}

/** Colour the point in question, so that it is told from its neighbours in the ring. */
export function markQuestion(view, context) {
  if (!question) return;
  const [at, radius] = [view.place(ORIGIN), Math.max(view.radius, 2)];
  if (close.colouring === "height") drawDot(context, at, radius, MARK);
  else drawCircle(context, at, radius + 2, MARK); // Its own colour says something.
}
for (const view of [upright, level]) view.decorate = (context) => markQuestion(view, context);

export function showQuestion(sent) {
  question = sent;
  for (const view of [close, wide, upright, level]) view.mark = ORIGIN;
  close.haze = THICK_HAZE;
  close.show({ cloud: sent.close });
  wide.show({ cloud: sent.wide });
  resetViews();
  offerColourings();
  showPlace(sent.close);
}

export function showPatch(scene) {
  question = null;
  [close.mark, close.haze] = [null, wide.haze];
  close.show({ cloud: scene });
  wide.show({ cloud: null });
  offerColourings();
  showPlace(scene);
}

export function resetViews() {
  if (!question) {
    fit(close);
    return close.camera.zoom(1.3); // A round patch does not reach the corners of its box.
  }
  const { yaw, radius } = question;
  const sliced = { target: ORIGIN, span: SLICE_SPAN * question.close.spacing };
  const least = (question.close.spacing * close.size[1]) / SPACING_PIXELS;
  close.camera.set({ yaw, pitch: PITCH, target: ORIGIN, span: Math.max(1.3 * radius, least) });
  upright.camera.set({ ...sliced, pitch: 0 });
  level.camera.set({ ...sliced, pitch: Math.PI / 2 });
  const span = Math.min(1.1 * question.wide.ball.radius, 1.2 * Math.max(...question.wide.size));
  wide.camera.set({ pitch: 1.6 * PITCH, target: ORIGIN, span });
}

function fit({ camera, cloud, aspect }) {
  if (cloud) camera.fit(DIRECTIONS["3D"], cloud.middle, cloud.size, aspect);
}

export function drawNow() {
  for (const view of views) view.flush();
}

export function setColouring(colouring) {
  menu.value = colouring;
  for (const panel of [close, wide]) panel.show({ colouring });
  overview.show({ colouring: colouring === "unsure" ? colouring : "map" });
}

export function nextColouring() {
  const offered = [...menu.options].filter((option) => !option.disabled);
  const at = offered.findIndex((option) => option.selected);
  setColouring(offered[(at + 1) % offered.length].value);
}

export function setVersion(version) {
  if (version === close.version) return;
  for (const panel of [close, wide, overview]) panel.show({ version });
}

function offerColourings() {
  for (const option of menu.options) option.disabled = !close.cloud.can(option.value);
  menu.value = close.cloud.can(close.colouring) ? close.colouring : "height";
}

/** Ring a scene's middle in the overview, which may have to be fetched for its cloud. */
async function showPlace({ ball, origin }) {
  if (!setup.has_map) return;
  const key = setup.tiled ? 0 : ball.cloud;
  if (key !== overviewKey) {
    overviewKey = key;
    overview.show({ cloud: null });
    const cloud = await overviewOf(key, ball.cloud);
    if (key !== overviewKey || !cloud) return;
    overview.show({ cloud });
    fit(overview);
  }
  if (!overview.cloud || close.cloud.origin !== origin) return;
  overview.mark = origin.map((at, d) => at - overview.cloud.origin[d]);
  overview.refresh();
}

const overviews = new Map();

export async function overviewOf(key, cloud) {
  if (!overviews.has(key)) {
    const sent = await reporting("map", call("overview", { cloud }));
    if (!sent) return null;
    const scene = new Scene(sent, ["overview_map", { cloud }]);
    await reporting("map", scene.update(overview.version));
    if (scene.map) overviews.set(key, scene);
  }
  return overviews.get(key);
}

menu.append(...Object.entries(COLOURINGS).map(([value, text]) => new Option(text, value)));
menu.addEventListener("change", () => setColouring(menu.value));
const resize = () => {
  for (const view of views) view.set({ pointSize: Number(byId("point-size").value) });
};
byId("point-size").addEventListener("input", resize);
resize();
setColouring("height");

/** Have a question's map ready before it is shown, if the views will want it. */
export function prepare(question) {
  if (!needsMap(close.colouring)) return;
  for (const scene of [question.close, question.wide])
    reporting("map", scene.update(close.version));
}
