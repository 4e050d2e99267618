// One camera: its live picture and its figures.

import { Stream } from "./daemon.js";
import { byId, make, whenChanged } from "./dom.js";
import * as overlay from "./overlay.js";

export class CameraView {
  aspect = 16 / 9;
  #onScreen = false;
  #canvas = make("canvas", { role: "img" });
  #regions = make("div.layer");
  #shapes = make("div.layer.shapes");
  #boxes = make("div.layer");
  #notice = make("p.notice");
  #state = make("span.state");
  #figures = make("dl.figures");
  #drawShapes = whenChanged((both) => this.#shapes.replaceChildren(...overlay.shapes(...both)));
  #watcher = new IntersectionObserver((entries) => {
    this.#onScreen = entries.at(-1).isIntersecting;
    this.keepStream();
  });

  constructor(name, onDraw) {
    this.name = name;
    this.#canvas.ariaLabel = `Live picture of ${name}`;
    const href = `#${encodeURIComponent(name)}`;
    const layers = [this.#canvas, this.#notice, this.#regions, this.#shapes, this.#boxes];
    this.picture = make("div.picture", {}, ...layers);
    const title = make("h2", {}, make("a", { href }, name));
    const draw = make("button.draw", { onclick: onDraw, title: "Draw zones, lines and masks" }, "Draw");
    const heading = make("div.heading", {}, title, this.#state, this.#figures, draw);
    this.element = make("article.camera", {}, make("div.stage", {}, this.picture), heading);
    this.stream = new Stream(name, () => this.#wish(), (...picture) => this.#show(...picture));
    this.#watcher.observe(this.picture);
  }

  update(status) {
    const { state, reason, fps, latency_ms: latency, objects, frames, lag_seconds: lag } = (this.status = status);
    this.element.dataset.state = this.#state.textContent = state;
    this.#notice.textContent = state === "online" ? "" : (reason ?? state);
    const lost = frames.dropped + frames.failed;
    const figures = [
      ["in view", objects, "Objects that are being tracked"],
      ["fps", Math.round(fps), "Frames looked at each second; a still scene needs few"],
      ["latency", milliseconds(latency.p50), "From decoded frame to event: the median of 10 seconds"],
      ["p99", milliseconds(latency.p99), "The 99th percentile of the latency"],
      lost && ["dropped", lost.toLocaleString(), "Frames lost since the start"],
      lag > 1 && ["behind", `${lag.toFixed(1)} s`, "How far decoding is behind the stream"],
    ];
    this.#figures.replaceChildren(...(state === "online" ? figures.filter(Boolean).map(figure) : []));
    if (state !== "online") this.#clear();
    this.#drawShapes([status.shapes, this.aspect]);
    this.keepStream();
  }

  keepStream() {
    this.stream.keep(this.#onScreen && !document.hidden && this.status.state === "online");
  }

  close() {
    this.#watcher.disconnect();
    this.stream.keep(false);
  }

  #wish() {
    const width = Math.ceil(this.picture.clientWidth * Math.min(devicePixelRatio, 2)) || 1;
    return { width, regions: byId("regions").checked };
  }

  #show(picture, legend) {
    this.aspect = legend.width / legend.height;
    this.element.style.setProperty("--aspect", this.aspect);
    Object.assign(this.#canvas, { width: picture.width, height: picture.height });
    this.#canvas.getContext("bitmaprenderer").transferFromImageBitmap(picture);
    this.#regions.replaceChildren(overlay.regions(legend));
    this.#boxes.replaceChildren(...overlay.boxes(legend));
  }

  /** An old picture must not pass for a live one. */
  #clear() {
    this.#canvas.getContext("bitmaprenderer").transferFromImageBitmap(null);
    this.#regions.replaceChildren();
    this.#boxes.replaceChildren();
  }
}

const milliseconds = (value) => (value === null ? "–" : `${value.toFixed(value < 10 ? 1 : 0)} ms`);

const figure = ([name, value, title]) =>
  make("div", { title }, make("dt", {}, name), make("dd", {}, String(value)));
