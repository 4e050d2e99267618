// Where objects stood, in colour over the camera's picture.

import { apiUrl, cameraPath, withQuery } from "../core/api.js";
import { h, setText } from "../core/dom.js";
import { duration } from "../core/format.js";
import { Loader } from "../core/loader.js";
import { cameraNamed } from "../core/status.js";

const REFRESH_MS = 30_000;
/** Weights by which a cell is spread over its neighbours, since feet jitter by about a cell. */
const BLUR = [1, 4, 6, 4, 1];
const PIXELS_PER_CELL = 8;

export class HeatMap {
  #picture = h("img", { alt: "" });
  #canvas = h("canvas", { role: "img", ariaLabel: "Heat map" });
  #caption = h("p", "quiet");
  #noPicture = h("p", { className: "quiet", hidden: true }, "The camera has no picture just now.");
  #loader;
  #shown = "";

  /** @param {AbortSignal} signal */
  constructor(signal) {
    this.#loader = new Loader((answer) => this.#draw(answer?.seconds), REFRESH_MS, signal);
    this.#picture.onload = () => this.#showPicture(true);
    this.#picture.onerror = () => this.#showPicture(false);
    this.element = h(
      "section",
      "panel heat",
      h("div", "heading", h("h2", {}, "Where they stood")),
      h("div", "heat-frame", this.#picture, this.#canvas),
      this.#loader.element,
      this.#caption,
      this.#noPicture,
    );
  }

  /**
   * @param {string} camera
   * @param {string} label
   * @param {{since: number, until: number}} period
   */
  update(camera, label, { since, until }) {
    this.element.hidden = !camera;
    this.#loader.load(camera ? withQuery(cameraPath(camera, "heat"), { label, since, until }) : undefined);
    const isOnline = cameraNamed(camera)?.state === "online";
    const source = isOnline ? apiUrl(cameraPath(camera, "picture.jpg")) : "";
    if (source && source !== this.#shown) this.#picture.src = source;
    if (!source) this.#showPicture(false);
    this.#shown = source;
  }

  /** @param {boolean} isShown */
  #showPicture(isShown) {
    this.#picture.hidden = !isShown;
    this.#noPicture.hidden = isShown;
  }

  /** @param {number[][] | undefined} seconds */
  #draw(seconds) {
    const total = seconds?.flat().reduce((sum, each) => sum + each, 0);
    this.#canvas.hidden = !total;
    const text = total
      ? `${duration(total)} in all, by where the feet were. Red is the most.`
      : "None was seen.";
    setText(this.#caption, seconds ? text : "");
    if (!seconds || !total) return;
    const smooth = blurColumns(blurColumns(seconds));
    const most = Math.max(...smooth.flat());
    Object.assign(this.#canvas, {
      width: PIXELS_PER_CELL * smooth[0].length,
      height: PIXELS_PER_CELL * smooth.length,
    });
    const context = /** @type {CanvasRenderingContext2D} */ (this.#canvas.getContext("2d"));
    smooth.forEach((row, y) => {
      row.forEach((value, x) => {
        // By the square root, a path that people only walk along still shows beside a till.
        const level = Math.sqrt(value / most);
        context.fillStyle = `hsl(${240 * (1 - level)} 100% 50% / ${Math.min(3 * level, 0.75)})`;
        context.fillRect(x * PIXELS_PER_CELL, y * PIXELS_PER_CELL, PIXELS_PER_CELL, PIXELS_PER_CELL);
      });
    });
  }
}

/**
 * The result is transposed, so twice blurs both ways.
 * @param {number[][]} grid
 */
function blurColumns(grid) {
  const reach = (BLUR.length - 1) / 2;
  return grid[0].map((_, x) =>
    grid.map((_, y) =>
      BLUR.reduce((sum, weight, index) => sum + weight * (grid[y + index - reach]?.[x] ?? 0), 0),
    ),
  );
}
