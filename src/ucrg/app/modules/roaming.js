// Roaming the map at full density, and correcting it by a click or with the brush.
import { Brush } from "label/brush.js";
import { reporting } from "label/faults.js";
import { save } from "label/saving.js";
import { CLASS_TABLE, Scene } from "label/scene.js";
import { answerName, call, setup } from "label/server.js";
import { showChoice } from "label/sidebar.js";
import * as stage from "label/stage.js";
import { coordinatesText, decode } from "viewer/data.js";
import { byId } from "viewer/dom.js";
import { drawCircle, drawDot } from "viewer/overlay.js";
import { steer } from "viewer/steering.js";
import { positionOf } from "viewer/view.js";

const FOLLOW_AFTER = 300; // Milliseconds of rest, before the points follow a view that has moved.
const { close, overview } = stage;
const brush = new Brush(close, tint, correct);
let [active, chosen, colouringBefore, timer, trip] = [false, null, "height", 0, 0];

const inMetres = (cloud, position) => position.map((at, d) => at + cloud.origin[d]);

function prompt() {
  showChoice(chosen);
  const verb = brush.active ? "Brush" : "Click";
  byId("prompt").textContent =
    chosen === null ? "Choose a class to correct with" : `${verb} what is ${answerName(chosen)}`;
}

/** Load the points around a place. Unless the view is to `stay`, it then looks at that place. */
async function goTo(cloud, xyz, stay = false) {
  const own = ++trip;
  const sent = await reporting("question", call("patch", { cloud, xyz }));
  if (!sent) return;
  const scene = new Scene(sent);
  await reporting("map", scene.update(close.version));
  if (own !== trip || !active) return;
  const looking = stay ? inMetres(close.cloud, close.camera.target) : scene.origin;
  stage.showPatch(scene);
  close.camera.set({ target: looking.map((at, d) => at - scene.origin[d]) });
  byId("cloud").value = scene.ball.cloud;
}

function follow() {
  const { target } = close.camera;
  if (!active || !close.cloud || close.mark || target === close.cloud.middle) return;
  if (Math.hypot(...target) < 0.4 * close.cloud.ball.radius) return;
  const [point] = close.pointsAt(close.middle, 60);
  const middle = point === undefined ? target : positionOf(close.cloud, point);
  if (Math.hypot(...middle) < 0.4 * close.cloud.ball.radius) return;
  goTo(close.cloud.ball.cloud, inMetres(close.cloud, middle), true);
}

function tint(points) {
  if (chosen === null) return;
  for (const point of points) close.paint.colours[point] = CLASS_TABLE[chosen];
  close.set({});
}

async function correct(points) {
  const { cloud } = close;
  const positions = chosen === null ? [] : points.map((point) => positionOf(cloud, point));
  const parameters = {
    cloud: cloud.ball.cloud,
    points: positions.map((position) => inMetres(cloud, position)),
    answer: chosen,
  };
  const description = `${points.length} × ${answerName(chosen)}`;
  if (!(positions.length && (await save("correct", parameters, description))))
    return close.repaint();
  cloud.map?.answers.push(...positions.map((position) => [position, parameters.answer]));
  close.refresh();
}

function describe(point) {
  const { cloud } = close;
  const name = setup.classes[cloud.map?.classes[point]] ?? "no class";
  byId("where").textContent =
    point === undefined
      ? "Click the small map to go there."
      : `The map says ${name}\n${coordinatesText(cloud, positionOf(cloud, point))}`;
}

steer(close, {
  ownsWheel: true,
  brush,
  pick(point) {
    if (!active || close.mark) return;
    describe(point);
    if (point !== undefined) correct([point]);
  },
  hover(point, place) {
    if (!active) return;
    describe(point);
    brush.place = place;
    if (brush.active) close.refresh();
  },
});
close.decorate = (context) => {
  if (!active) return stage.markQuestion(close, context);
  for (const [position, answer] of close.cloud.map?.answers ?? []) {
    drawDot(context, close.place(position), 4, setup.colours[answer]);
  }
  if (brush.active && brush.place) drawCircle(context, brush.place, brush.radius);
};
close.camera.addEventListener("change", () => {
  clearTimeout(timer);
  timer = setTimeout(follow, FOLLOW_AFTER);
});

function goToSampled(scene, point) {
  const cloud = decode(scene.clouds, Uint32Array)[point];
  return goTo(cloud, inMetres(scene, positionOf(scene, point)));
}

steer(overview, {
  ownsWheel: true,
  pick: (point) => active && point !== undefined && goToSampled(overview.cloud, point),
});
byId("cloud").hidden = setup.tiled || setup.sampled.length < 2;
byId("cloud").append(...setup.sampled.map((cloud) => new Option(setup.clouds[cloud], cloud)));
byId("cloud").addEventListener("change", (event) => openCloud(Number(event.target.value)));
byId("brush-size").addEventListener("input", (event) => {
  brush.radius = Number(event.target.value);
});

async function openCloud(cloud) {
  const scene = await stage.overviewOf(setup.tiled ? 0 : cloud, cloud);
  if (scene) await goToSampled(scene, Math.floor(scene.xyz.length / 6));
  stage.resetViews();
}

export const roaming = {
  async enter() {
    [active, colouringBefore] = [true, close.colouring];
    prompt();
    byId("where").textContent = "Working out the map here…";
    if (close.cloud) await goTo(close.cloud.ball.cloud, close.cloud.origin);
    else await openCloud(setup.sampled[0]);
    stage.setColouring("map");
    stage.resetViews();
    if (close.cloud) describe();
  },

  leave() {
    this.setBrush(false);
    active = false;
    stage.setColouring(colouringBefore);
  },

  choose(answer) {
    chosen = answer === "skip" || answer === chosen ? null : answer;
    prompt();
  },

  setBrush(on = !brush.active) {
    if (!active) return;
    brush.active = on;
    byId("brush").setAttribute("aria-pressed", on);
    prompt();
    close.refresh();
  },
};
