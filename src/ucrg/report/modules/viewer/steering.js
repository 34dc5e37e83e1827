// Turning, moving, zooming and picking in a view, by mouse, touch and keyboard alike.

const RADIANS_A_PIXEL = 0.008;
const TAP = 6; // Pixels that a press may wander, and still pick.
const REACH = { mouse: 4, pen: 8, touch: 16, keyboard: 40 }; // Pixels within which a point is found.
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const ZOOMS = { "+": 1.25, "=": 1.25, "-": 0.8 };

/**
 * @param options.pick Is given the point that was clicked, tapped or chosen by Enter, if any.
 * @param options.hover The same for the point under a resting mouse, and then its place.
 * @param options.brush While it is `active`, a plain drag goes to its `move` and `end`.
 * @param options.ownsWheel If not, the wheel scrolls the page, and zooms only with Ctrl.
 */
export function steer(view, { pick, hover, brush, ownsWheel = false }) {
  const { canvas, camera } = view;
  const pressed = new Map();
  let [travelled, brushing] = [0, false];
  const placeOf = (event) => {
    const { left, top } = canvas.getBoundingClientRect();
    return [event.clientX - left - canvas.clientLeft, event.clientY - top - canvas.clientTop];
  };
  const pointAt = (place, by) => view.pointsAt(place, REACH[by] ?? REACH.mouse)[0];
  const pan = (across, down) => camera.pan(across / view.size[1], down / view.size[1]);
  const turn = (across, down) => camera.turn(-across * RADIANS_A_PIXEL, down * RADIANS_A_PIXEL);
  const distance = (a, b) => Math.max(Math.hypot(a[0] - b[0], a[1] - b[1]), 1);

  canvas.addEventListener("contextmenu", (event) => event.preventDefault());
  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    pressed.set(event.pointerId, placeOf(event));
    const plain = pressed.size === 1 && event.button === 0 && !event.shiftKey;
    if (brushing) brush.cancel();
    [travelled, brushing] = [plain ? 0 : Infinity, plain && Boolean(brush?.active)];
    if (brushing) brush.move(placeOf(event));
  });
  canvas.addEventListener("pointermove", (event) => {
    const [from, to] = [pressed.get(event.pointerId), placeOf(event)];
    if (!from) return hover?.(pointAt(to, event.pointerType), to);
    const [across, down] = [to[0] - from[0], to[1] - from[1]];
    const other = [...pressed].find(([id]) => id !== event.pointerId)?.[1];
    if (!brushing && travelled + Math.hypot(across, down) < TAP) return;
    travelled = Infinity;
    pressed.set(event.pointerId, to);
    if (brushing) brush.move(to);
    else if (other) {
      pan(across / 2, down / 2);
      camera.zoom(distance(to, other) / distance(from, other));
    } else if (event.shiftKey || event.buttons > 1) pan(across, down);
    else turn(across, down);
  });
  for (const type of ["pointerup", "pointercancel"]) {
    canvas.addEventListener(type, (event) => {
      if (!pressed.delete(event.pointerId)) return;
      if (brushing) brush[type === "pointerup" ? "end" : "cancel"]();
      else if (type === "pointerup" && !travelled)
        pick?.(pointAt(placeOf(event), event.pointerType));
      brushing = false;
    });
  }

  const wheel = (event) => {
    if (!(ownsWheel || event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    camera.zoom(1.15 ** -Math.sign(event.deltaY));
  };
  canvas.addEventListener("wheel", wheel, { passive: false });

  canvas.addEventListener("keydown", (event) => {
    if (event.key === "Enter") pick?.(pointAt(view.middle, "keyboard"));
    else if (steerByKey(view, event)) event.preventDefault();
  });
}

/** Arrows turn, or with Shift move; plus and minus zoom. Says whether it was one of those keys. */
export function steerByKey({ camera }, event) {
  const [arrow, zoom] = [ARROWS[event.key], ZOOMS[event.key]];
  if (event.ctrlKey || event.metaKey || event.altKey) return false;
  if (zoom) camera.zoom(zoom);
  else if (arrow && event.shiftKey) camera.pan(-0.03 * arrow[0], -0.03 * arrow[1]);
  else if (arrow) camera.turn(-0.15 * arrow[0], 0.15 * arrow[1]);
  return Boolean(arrow || zoom);
}
