"use strict";
// Two linked views of a sample of the cloud. Names from the data only ever go in as text.
(() => {
  const data = JSON.parse(document.getElementById("viewer-data").textContent);
  const byId = (id) => document.getElementById(id);
  const NO_CLASS = 255;
  const VIEWS = { "3D": [0.6, 0.45], Top: [0, Math.PI / 2], Front: [0, 0], Side: [Math.PI / 2, 0] };

  const bytes = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const rgb = (hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
  const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
  const element = (tag, properties, ...children) => {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children);
    return made;
  };
  const swatch = (background, className = "") => element("span", { className: `swatch ${className}`, style: `background: ${background}` });

  const stops = [data.neutral, ...data.ramp.slice(1)];
  const ramp = Array.from({ length: 256 }, (_, level) => {
    const at = (level / 256) * (stops.length - 1);
    const [low, high] = [rgb(stops[Math.floor(at)]), rgb(stops[Math.floor(at) + 1])];
    return low.map((value, channel) => value + (at % 1) * (high[channel] - value));
  });
  const rampKey = (low, high) => [low, swatch(`linear-gradient(to right, ${stops})`, "ramp"), high];

  let cloud, colourings, hidden;
  const camera = { yaw: 0, pitch: 0, zoom: 1, target: [0, 0, 0] };

  // Each colouring gives a point's colour, and the class by which the toggles hide it.
  function colouringsOf({ fused, reference, dissent, confidence, sources, colours }) {
    const palette = colours.map(rgb);
    const [neutral, none] = [rgb(data.neutral), rgb(data.none)];
    const byClass = (name, classes, missing, key) => ({ name, classes, key, colour: (i) => palette[classes[i]] ?? missing });
    const bySource = ({ name, groups, classes, colours, votes }) => {
      const own = colours.map(rgb);
      const key = groups.length < palette.length ? classes.flatMap((label, g) => [swatch(colours[g]), `${label} `]) : [];
      if (votes.includes(NO_CLASS)) key.push("Black points have no prediction.");
      return { name: `Source: ${name}`, classes: votes.map((g) => (groups[g]?.length === 1 ? groups[g][0] : NO_CLASS)), key, colour: (i) => own[votes[i]] ?? none };
    };
    const isWrong = (i) => reference[i] !== NO_CLASS && reference[i] !== fused[i];
    const scored = reference ? [
      byClass("Reference", reference, neutral, ["Grey points have no label."]),
      { name: "Errors", classes: reference, key: ["Errors have the colour of their true class."], colour: (i) => (isWrong(i) ? palette[reference[i]] : neutral), stressed: isWrong },
    ] : [];
    return [
      byClass("Fused class", fused, none, []),
      ...scored,
      { name: "Confidence", classes: fused, key: rampKey("sure", "unsure"), colour: (i) => ramp[Math.min(255, Math.round((255 - confidence[i]) / (1 - 1 / colours.length)))] },
      ...(sources.length ? [{ name: "Disagreement", classes: fused, key: rampKey("no source differs", "all do"), colour: (i) => ramp[dissent[i]] }] : []),
      ...sources.map(bySource),
    ];
  }

  // The camera's right, up and forward directions, and the level one along which the slice moves.
  function axes() {
    const [sy, cy, sp, cp] = [Math.sin(camera.yaw), Math.cos(camera.yaw), Math.sin(camera.pitch), Math.cos(camera.pitch)];
    return { right: [cy, sy, 0], up: [-sy * sp, cy * sp, cp], forward: [-sy * cp, cy * cp, -sp], level: [-sy, cy, 0] };
  }
  const extent = (direction) => Math.max(dot(direction.map(Math.abs), cloud.size), 1e-3);
  const pixelsPerMetre = (canvas) => (camera.zoom * canvas.clientHeight) / Math.max(Math.hypot(...cloud.size), 1e-3);
  function slice() {
    const half = extent(axes().level) / 2;
    return byId("slice").checked ? [half * byId("slice-at").value, half * byId("slice-width").value] : [0, 1e30];
  }

  function makePanel(root) {
    const [canvas, select, key, scale] = ["canvas", "select", ".key", ".scale"].map((part) => root.querySelector(part));
    const gl = canvas.getContext("webgl", { preserveDrawingBuffer: true, antialias: false });
    if (!gl) {
      key.textContent = "This browser has WebGL turned off, so the cloud cannot be drawn.";
      return { select, load() {}, recolour() {}, draw() {} };
    }
    const regl = createREGL({ gl });
    const [position, colour] = [regl.buffer(0), regl.buffer(0)];
    const uniforms = ["right", "up", "forward", "level", "target", "scale", "slice", "size"];
    const paint = regl({
      vert: `
        precision highp float;
        attribute vec3 position;
        attribute vec4 colour; // Alpha is 0 for a hidden point, and 1 for one drawn larger.
        uniform vec3 right, up, forward, level, target, scale;
        uniform vec2 slice;
        uniform float size;
        varying vec3 tint;
        void main() {
          vec3 p = position - target;
          bool shown = colour.a > 0.1 && abs(dot(position, level) - slice.x) <= slice.y;
          float depth = clamp(dot(position, forward) * scale.z, -0.99, 0.99);
          gl_Position = shown ? vec4(dot(p, right) * scale.x, dot(p, up) * scale.y, depth, 1) : vec4(2, 2, 2, 1);
          gl_PointSize = size * (colour.a > 0.9 ? 1.4 : 1.0);
          tint = mix(colour.rgb * 0.88, vec3(1), 0.55 * smoothstep(-0.3, 0.7, depth)); // Paler with distance.
        }`,
      frag: "precision mediump float; varying vec3 tint; void main() { gl_FragColor = vec4(tint, 1); }",
      attributes: { position: { buffer: position, size: 3, type: "float" }, colour: { buffer: colour, size: 4, type: "uint8", normalized: true } },
      uniforms: Object.fromEntries(uniforms.map((name) => [name, regl.prop(name)])),
      primitive: "points",
      count: () => cloud.fused.length,
    });

    const panel = {
      select,
      load: () => position(cloud.xyz),
      recolour() {
        const chosen = colourings[select.selectedIndex];
        const values = new Uint8Array(4 * cloud.fused.length);
        for (let i = 0; i < cloud.fused.length; i++) {
          values.set(chosen.colour(i), 4 * i);
          values[4 * i + 3] = hidden.has(chosen.classes[i]) ? 0 : chosen.stressed?.(i) ? 255 : 128;
        }
        colour(values);
        key.replaceChildren(...chosen.key.map((part) => part.cloneNode?.() ?? part));
      },
      draw() {
        const [width, height, perMetre] = [canvas.clientWidth, canvas.clientHeight, pixelsPerMetre(canvas)];
        if (!width || !height) return;
        [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
        regl.poll();
        regl.clear({ color: [1, 1, 1, 1], depth: 1 });
        const size = devicePixelRatio * Math.min(5, Math.max(1.2, (0.9 * height * Math.sqrt(camera.zoom)) / Math.sqrt(cloud.fused.length)));
        const toClip = [(2 * perMetre) / width, (2 * perMetre) / height, 1.4 / extent(axes().forward)];
        paint({ ...axes(), target: camera.target, scale: toClip, slice: slice(), size });
        const power = 10 ** Math.floor(Math.log10(120 / perMetre));
        const metres = power * ([5, 2].find((step) => step * power * perMetre <= 120) ?? 1);
        scale.style.width = `${metres * perMetre}px`;
        scale.textContent = `${Number(metres.toPrecision(1))} m`;
      },
    };
    select.addEventListener("change", () => { panel.recolour(); panel.draw(); });
    steer(canvas);
    return panel;
  }

  function steer(canvas) {
    const turn = (dx, dy) => {
      camera.yaw -= dx * 0.008;
      camera.pitch = Math.min(Math.max(camera.pitch + dy * 0.008, -Math.PI / 2), Math.PI / 2);
    };
    canvas.addEventListener("pointerdown", (event) => canvas.setPointerCapture(event.pointerId));
    canvas.addEventListener("contextmenu", (event) => event.preventDefault());
    canvas.addEventListener("pointermove", (event) => {
      if (!event.buttons) return locate(canvas, event);
      const { right, up } = axes();
      if (event.shiftKey || event.buttons > 1) {
        camera.target = camera.target.map((at, d) => at + (up[d] * event.movementY - right[d] * event.movementX) / pixelsPerMetre(canvas));
      } else turn(event.movementX, event.movementY);
      redraw();
    });
    canvas.addEventListener("wheel", (event) => { event.preventDefault(); zoom(event.deltaY < 0 ? 1.15 : 1 / 1.15); }, { passive: false });
    canvas.addEventListener("keydown", (event) => {
      const step = { ArrowLeft: [-12, 0], ArrowRight: [12, 0], ArrowUp: [0, -12], ArrowDown: [0, 12] }[event.key];
      if (step) { event.preventDefault(); turn(...step); redraw(); }
    });
  }

  // Show the map coordinates of the nearest point under the pointer.
  function locate(canvas, event) {
    const { right, up, forward, level } = axes();
    const [perMetre, [at, half]] = [pixelsPerMetre(canvas), slice()];
    const x = (event.offsetX - canvas.clientWidth / 2) / perMetre + dot(camera.target, right);
    const y = (canvas.clientHeight / 2 - event.offsetY) / perMetre + dot(camera.target, up);
    let nearest = null;
    for (let i = 0, p = [0, 0, 0]; i < cloud.fused.length; i++) {
      for (let d = 0; d < 3; d++) p[d] = cloud.xyz[3 * i + d];
      if (Math.abs(dot(p, right) - x) + Math.abs(dot(p, up) - y) > 4 / perMetre) continue;
      if (hidden.has(cloud.fused[i]) || Math.abs(dot(p, level) - at) > half) continue;
      if (!nearest || dot(p, forward) < dot(nearest, forward)) nearest = [...p];
    }
    byId("position").textContent = nearest ? `Here: ${nearest.map((v, d) => (v + cloud.origin[d]).toFixed(2)).join(", ")} m.` : "";
  }

  const panels = [...document.querySelectorAll(".panel")].map(makePanel);
  const redraw = () => panels.forEach((panel) => panel.draw());
  const zoom = (factor) => { camera.zoom = Math.min(Math.max(camera.zoom * factor, 0.2), 2000); redraw(); };

  function look(view) {
    [camera.yaw, camera.pitch] = VIEWS[view];
    const { right, up } = axes();
    camera.target = [0, 0, 0];
    camera.zoom = (0.94 * Math.hypot(...cloud.size, 1e-3)) / Math.max(extent(right) / 1.1, extent(up));
    redraw();
  }

  function show(packed) {
    cloud = {
      ...packed,
      xyz: new Float32Array(bytes(packed.xyz).buffer),
      fused: bytes(packed.fused),
      confidence: bytes(packed.confidence),
      dissent: bytes(packed.dissent),
      sources: packed.sources.map((source) => ({ ...source, votes: bytes(source.votes) })),
      reference: packed.reference && bytes(packed.reference),
    };
    colourings = colouringsOf(cloud);
    hidden = new Set();
    byId("classes").replaceChildren(...cloud.classes.map((name, c) => {
      const onchange = (event) => {
        hidden[event.target.checked ? "delete" : "add"](c);
        panels.forEach((panel) => panel.recolour());
        redraw();
      };
      return element("label", {}, element("input", { type: "checkbox", checked: true, onchange }), swatch(cloud.colours[c]), name);
    }));
    const [shown, all] = [cloud.fused.length, cloud.points].map((count) => count.toLocaleString("en"));
    byId("sample").textContent = shown === all ? `All ${all} points.` : `${shown} of ${all} points, with extra from rare classes.`;
    panels.forEach((panel, side) => {
      const before = colourings.findIndex(({ name }) => name === panel.select.value);
      panel.select.replaceChildren(...colourings.map(({ name }) => new Option(name, name)));
      panel.select.selectedIndex = before >= 0 ? before : side * (cloud.reference ? 2 : 1);
      panel.load();
      panel.recolour();
    });
    look("3D");
  }

  byId("cloud").append(...data.clouds.map(({ name }) => new Option(name)));
  byId("cloud").addEventListener("change", (event) => show(data.clouds[event.target.selectedIndex]));
  for (const button of document.querySelectorAll("[data-view]")) button.addEventListener("click", () => look(button.dataset.view));
  for (const button of document.querySelectorAll("[data-zoom]")) button.addEventListener("click", () => zoom(Number(button.dataset.zoom)));
  for (const id of ["slice", "slice-at", "slice-width"]) {
    byId(id).addEventListener("input", () => { byId("viewer").classList.toggle("sliced", byId("slice").checked); redraw(); });
  }
  addEventListener("resize", redraw);
  show(data.clouds[0]);
})();
