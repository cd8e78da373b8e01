"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const pictures = document.querySelectorAll("script.picture");
const MOST_PIXELS_PER_PIXEL = 32;
const GRIP = 24; // CSS pixels on each side of the wipe, within which a drag moves it.
const INSTANT = 1e-6;
const ROUNDING = 1.1e-3; // Containers store a source frame's time to the millisecond.

const clamp = (value, least, most) => Math.min(most, Math.max(least, value));
const fromTemplate = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);

function clock(seconds) {
  const text = new Date(Math.round(seconds * 1000)).toISOString();
  return text.slice(seconds >= 3600 ? 11 : 14, 22).replace(/^0/, "");
}

/** Draws two views of one sample on one canvas, so that zoom, pan and time cannot fall out of step. */
class Viewer {
  constructor(section) {
    this.section = section;
    this.root = fromTemplate("viewer");
    this.canvas = this.part("canvas");
    this.isLoop = section.lengths.length > 0;
    this.sample = 0;
    this.left = section.firstModel - 1;
    this.right = section.firstModel;
    this.wipe = 0.5;
    this.zoom = 1; // 1 fits the canvas.
    this.centre = { x: 0.5, y: 0.5 }; // As shares of the picture.
    this.time = 0;
    this.playing = this.isLoop && !matchMedia("(prefers-reduced-motion: reduce)").matches;
    this.images = new Map();
    this.pointers = new Map();
    this.build();
    this.listen();
  }

  part(selector) {
    return this.root.querySelector(selector);
  }

  build() {
    const { title, aspect, times, views } = this.section;
    this.root.classList.toggle("single", !this.isLoop);
    this.part("h2").textContent = title;
    this.canvas.style.aspectRatio = aspect;
    times.forEach((time, sample) => {
      const button = this.part(".samples").appendChild(document.createElement("button"));
      button.textContent = clock(time);
      button.onclick = () => this.set({ sample, time: 0 });
    });
    for (const side of ["left", "right"]) {
      const select = this.part(`.${side}`);
      views.forEach((view, index) => select.add(new Option(`${index + 1}. ${view.label}`, index)));
      const hidden = side === "left" ? 0 : 1; // The wipe's place at which this side is out of sight.
      select.onchange = () => this.set({ [side]: Number(select.value), ...(this.wipe === hidden && { wipe: 0.5 }) });
    }
  }

  listen() {
    const actions = {
      flip: () => this.set({ left: this.right, right: this.left }),
      in: () => this.zoomBy(2),
      out: () => this.zoomBy(0.5),
      fit: () => this.set({ zoom: 1 }),
      actual: () => this.zoomBy(this.section.width / this.place().width),
      play: () => this.set({ playing: !this.playing }),
      back: () => this.step(-1),
      forth: () => this.step(1),
    };
    for (const [name, action] of Object.entries(actions)) this.part(`.${name}`).onclick = action;
    this.keys = {
      f: actions.flip, "+": actions.in, "=": actions.in, "-": actions.out, 0: actions.fit,
      w: () => this.set({ wipe: this.wipe === 0.5 ? 0 : 0.5 }),
      m: () => this.set({ sample: (this.sample + 1) % this.section.times.length, time: 0 }),
      ...(this.isLoop && { " ": actions.play, arrowleft: actions.back, arrowright: actions.forth }),
    };
    this.section.views.slice(0, 9).forEach((_, right) => (this.keys[right + 1] = () => this.set({ right, wipe: 0 })));
    this.part(".wipe").oninput = (event) => this.set({ wipe: Number(event.target.value) });
    this.canvas.onpointerdown = (event) => this.press(event);
    this.canvas.onpointermove = (event) => this.drag(event);
    this.canvas.onpointerup = this.canvas.onpointercancel = (event) => this.release(event);
    this.canvas.ondblclick = (event) => this.zoomBy(2, this.point(event));
    this.canvas.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    new ResizeObserver(() => this.set({})).observe(this.canvas);
  }

  /** Where a pointer is, in the canvas's pixels. */
  point(event) {
    return { x: event.offsetX * devicePixelRatio, y: event.offsetY * devicePixelRatio };
  }

  /** Where the picture lies, in the canvas's pixels. */
  place() {
    const { width: across, height: down } = this.canvas;
    const width = Math.min(across, down * this.section.aspect) * this.zoom;
    const height = width / this.section.aspect;
    return { x: across / 2 - this.centre.x * width, y: down / 2 - this.centre.y * height, width, height };
  }

  limited(zoom) {
    const actual = (this.section.width * this.zoom) / this.place().width;
    return clamp(zoom, Math.min(1, actual), Math.max(1, MOST_PIXELS_PER_PIXEL * actual));
  }

  /** The spot of the picture at `from` comes to lie at `to`. */
  zoomBy(factor, from = { x: this.canvas.width / 2, y: this.canvas.height / 2 }, to = from) {
    const old = this.place();
    const zoom = this.limited(this.zoom * factor);
    const grown = zoom / this.zoom;
    const centre = {
      x: (from.x - old.x + (this.canvas.width / 2 - to.x) / grown) / old.width,
      y: (from.y - old.y + (this.canvas.height / 2 - to.y) / grown) / old.height,
    };
    this.set({ zoom, centre });
  }

  wheel(event) {
    if (!event.ctrlKey && this.zoom <= 1) return; // The page scrolls.
    event.preventDefault();
    this.zoomBy(2 ** (-clamp(event.deltaY, -50, 50) / 100), this.point(event));
  }

  press(event) {
    const point = this.point(event);
    this.canvas.setPointerCapture(event.pointerId);
    this.pointers.set(event.pointerId, point);
    const near = Math.abs(point.x - this.wipe * this.canvas.width) < GRIP * devicePixelRatio;
    this.wiping = this.pointers.size === 1 && (near || this.zoom <= 1);
  }

  /** Fingers on a zoomed picture cannot scroll the page, so the controls are brought into reach. */
  release(event) {
    this.pointers.delete(event.pointerId);
    if (event.pointerType === "touch" && this.zoom > 1 && !this.pointers.size) {
      this.part(".tools").scrollIntoView({ block: "nearest" });
    }
  }

  /** The share of the canvas's height that is on the screen. */
  inSight() {
    const { top, bottom, height } = this.canvas.getBoundingClientRect();
    return Math.max(0, Math.min(bottom, innerHeight) - Math.max(top, 0)) / height;
  }

  drag(event) {
    const from = this.pointers.get(event.pointerId);
    if (!from) return;
    const to = this.point(event);
    this.pointers.set(event.pointerId, to);
    const other = [...this.pointers.values()].find((each) => each !== to);
    if (other) {
      const apart = (point) => Math.max(1, Math.hypot(point.x - other.x, point.y - other.y));
      const middle = (point) => ({ x: (point.x + other.x) / 2, y: (point.y + other.y) / 2 });
      this.zoomBy(apart(to) / apart(from), middle(from), middle(to));
    } else if (this.wiping) {
      this.set({ wipe: clamp(to.x / this.canvas.width, 0, 1) });
    } else {
      this.zoomBy(1, from, to);
    }
  }

  shots(side) {
    return this.section.views[side].samples[this.sample];
  }

  /** The side whose frames are stepped through: a model's, where one is shown. */
  result() {
    return this.right < this.section.firstModel ? this.left : this.right;
  }

  /** The times of the result's frames. */
  moments() {
    return this.shots(this.result()).map(([time]) => time).filter((time) => time < this.section.lengths[this.sample]);
  }

  position() {
    return Math.max(0, this.moments().findLastIndex((time) => time <= this.time + INSTANT));
  }

  /** The time and the picture's number that a side shows with the result's current frame. */
  shot(side) {
    const shots = this.shots(side);
    const now = (this.moments()[this.position()] ?? 0) + (side < this.section.firstModel ? ROUNDING : INSTANT);
    return shots.findLast(([time]) => time <= now) ?? shots[0] ?? [];
  }

  /** Where the result's current frame comes from. */
  origin() {
    const [time, number] = this.shot(this.result());
    const sources = this.shots(0);
    if (sources.some(([own]) => Math.abs(own - time) < ROUNDING)) return "source frame";
    return sources.some(([, own]) => own === number) ? "repeated" : "generated";
  }

  step(by) {
    const moments = this.moments();
    this.set({ playing: false, time: moments.at((this.position() + by) % moments.length) });
  }

  advance(seconds) {
    const before = this.position();
    this.time = (this.time + seconds * Number(this.part(".speed").value)) % this.section.lengths[this.sample];
    if (this.position() !== before) this.draw();
  }

  /** Only the pictures of the chosen sample are held, since a decoded one can take a hundred megabytes. */
  load() {
    const views = this.isLoop ? [this.left, this.right] : [...this.section.views.keys()];
    const held = this.images;
    this.images = new Map();
    for (const [, number] of views.flatMap((view) => this.shots(view))) {
      const image = held.get(number) ?? this.images.get(number) ?? new Image();
      if (!image.onload) {
        image.onload = () => this.draw();
        image.src = pictures[number].textContent;
      }
      this.images.set(number, image);
    }
  }

  set(changes) {
    Object.assign(this, changes);
    const [across, down] = [this.canvas.clientWidth, this.canvas.clientHeight].map((side) =>
      Math.round(side * devicePixelRatio));
    if (!across) return;
    if (this.canvas.width !== across || this.canvas.height !== down) Object.assign(this.canvas, { width: across, height: down });
    const { width, height } = this.place();
    const within = (centre, half) => (half < 0.5 ? clamp(centre, half, 1 - half) : 0.5);
    this.centre = { x: within(this.centre.x, across / width / 2), y: within(this.centre.y, down / height / 2) };
    [...this.part(".samples").children].forEach((each, at) => each.setAttribute("aria-pressed", at === this.sample));
    for (const name of ["left", "right", "wipe"]) this.part(`.${name}`).value = this[name];
    this.part(".zoom").value = `${Math.round((100 * width) / this.section.width)}%`;
    this.part(".play").textContent = this.playing ? "Pause" : "Play";
    this.canvas.classList.toggle("zoomed", this.zoom > 1);
    this.load();
    this.draw();
  }

  draw() {
    const images = [this.left, this.right].map((side) => this.images.get(this.shot(side)[1]));
    const loading = images.some((image) => image && !image.complete);
    this.canvas.setAttribute("aria-busy", loading);
    if (loading) return;
    const pen = this.canvas.getContext("2d");
    const { width: across, height: down } = this.canvas;
    const { x, y, width, height } = this.place();
    const edges = [0, Math.round(this.wipe * across), across];
    pen.clearRect(0, 0, across, down);
    images.forEach((image, side) => {
      if (!image) return;
      pen.save();
      pen.beginPath();
      pen.rect(edges[side], 0, edges[side + 1] - edges[side], down);
      pen.clip();
      // Close up, pixels are shown as they are: the browser's own smoothing would pass for the model's.
      pen.imageSmoothingEnabled = width < 2 * image.naturalWidth;
      pen.imageSmoothingQuality = "high";
      pen.drawImage(image, Math.round(x), Math.round(y), Math.round(width), Math.round(height));
      pen.restore();
    });
    if (this.wipe > 0 && this.wipe < 1) {
      for (const [colour, half] of [["#000", 2], ["#fff", 1]]) {
        pen.fillStyle = colour;
        pen.fillRect(edges[1] - half, 0, 2 * half, down);
      }
    }
    if (!this.isLoop) return;
    this.part(".frame").value = `${this.position() + 1} of ${this.moments().length}`;
    this.part(".origin").value = this.part(".origin").dataset.origin = this.origin();
  }
}

function showModel(model) {
  const card = document.getElementById("models").appendChild(fromTemplate("model"));
  card.querySelector("h3").textContent = model.label;
  for (const name of ["facts", "speed", "error"]) card.querySelector(`.${name}`).textContent = model[name] ?? "";
  if (model.error) return card.querySelector(".command").remove();
  const [code, button] = card.querySelector(".command").children;
  code.textContent = model.command;
  button.onclick = async () => {
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(model.command);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Selected"; // The clipboard is closed to pages that come over plain HTTP.
    }
    setTimeout(() => (button.textContent = "Copy"), 1500);
  };
}

document.title = `${data.name} - vstrt compare`;
document.querySelector("h1").textContent = data.name;
document.querySelector("header p").textContent = data.facts;
data.models.forEach(showModel);

const viewers = data.sections.map((section) => new Viewer(section));
let used = viewers[0]; // The one that was last pointed at or used.
for (const viewer of viewers) {
  document.querySelector("main").append(viewer.root);
  viewer.set({});
  for (const kind of ["pointermove", "focusin"]) viewer.root.addEventListener(kind, () => (used = viewer));
}

/** The viewer that gets the keys: the one in use while it is in sight, or else the one that is most so. */
function active() {
  if (used?.inSight() > 0.5) return used;
  return viewers.filter((viewer) => viewer.inSight() > 0).sort((a, b) => b.inSight() - a.inSight())[0];
}

// A control keeps Space and the arrows only if Tab led to it. After a click they go on working the picture.
let tabbed = false;
addEventListener("pointerdown", () => (tabbed = false), true);
addEventListener("change", (event) => tabbed || event.target.blur());
addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  tabbed ||= key === "tab";
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const moves = /^(arrow.*|home|end|page.*)$/.test(key);
  if ((key === " " || moves) && event.target.matches(moves ? "input, select" : "button, select")) {
    if (tabbed) return;
    event.preventDefault();
    event.target.blur();
  }
  const keys = active()?.keys ?? {};
  if (Object.hasOwn(keys, key)) {
    event.preventDefault();
    keys[key]();
  }
});

let lastTick;
function tick(now) {
  const seconds = Math.min(0.1, (now - (lastTick ?? now)) / 1000);
  lastTick = now;
  for (const viewer of viewers) if (viewer.playing) viewer.advance(seconds);
  requestAnimationFrame(tick);
}
if (viewers.some((viewer) => viewer.isLoop)) requestAnimationFrame(tick);
