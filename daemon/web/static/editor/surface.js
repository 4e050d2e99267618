// The layer over the image on which shapes are drawn, and its keyboard controls.

import { fill, h, place, setText, toast } from "../core/dom.js";
import { drawShapes, shapeName } from "../live/overlay.js";
import { minCorners } from "./draft.js";
import { rounded } from "./editing.js";
import { handlesOf, PointerInput } from "./pointer.js";

/** @import { Point } from "../core/types.js" */
/** @import { Editing } from "./editing.js" */

/** @type {Record<string, Point>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const STEP = 0.005;
const LARGE_STEP = 0.05;

export class Surface {
  #outlines = h("div", { className: "layer", ariaHidden: "true" });
  #handles = h("div", "layer");
  #crosshair = h("div", "crosshair");
  #announcement = h("span", { className: "offscreen", ariaLive: "polite" });
  element = h("div", { className: "surface", tabIndex: 0, role: "application", ariaLabel: "Drawing area" });
  /** @type {Point} Where Space puts the next corner. */
  #cursor = [0.5, 0.5];
  #editing;

  /**
   * @param {Editing} editing
   * @param {AbortSignal} signal
   */
  constructor(editing, signal) {
    this.#editing = editing;
    this.element.append(this.#outlines, this.#handles, this.#crosshair, this.#announcement);
    this.element.setAttribute("aria-describedby", "editor-hint editor-keys");
    this.element.onkeydown = (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      const action = editing.draft.open ? this.#drawingAction(event) : this.#editingAction(event);
      if (!action) return;
      event.preventDefault();
      action();
      this.#announce();
    };
    new PointerInput(this.element, editing, (point) => editing.draft.open && this.#drawOutlines(point));
    const size = new ResizeObserver(() => this.draw());
    size.observe(this.element);
    signal.addEventListener("abort", () => size.disconnect());
  }

  draw() {
    const editing = this.#editing;
    const handles = handlesOf(editing).map(({ shape, corner, isEdge, point }) => {
      const handle = place(h("span", `handle ${editing.draft.shapes[shape].kind}`), point);
      handle.classList.toggle("minor", isEdge || shape !== editing.index);
      handle.classList.toggle("selected", !isEdge && shape === editing.index && corner === editing.corner);
      return handle;
    });
    fill(this.#handles, ...handles);
    place(this.#crosshair, this.#cursor);
    this.element.classList.toggle("drawing", Boolean(editing.draft.open));
    this.#drawOutlines();
  }

  /** @param {Point} [next] Where the next corner would go. */
  #drawOutlines(next) {
    const shapes = this.#editing.draft.shapes.map((shape) =>
      shape.open && next ? { ...shape, points: [...shape.points, next] } : shape,
    );
    drawShapes(this.#outlines, shapes, shapes[this.#editing.index]);
  }

  /** @param {KeyboardEvent} event */
  #drawingAction(event) {
    const editing = this.#editing;
    if (event.key in ARROWS) {
      return () => {
        this.#cursor = moved(this.#cursor, event);
        place(this.#crosshair, this.#cursor);
        this.#drawOutlines(this.#cursor);
      };
    }
    const isOnCorner = editing.shape?.points.some((point) => String(point) === String(this.#cursor));
    return {
      " ": () => isOnCorner || editing.addCorner(this.#cursor),
      Enter: () => editing.finish(),
      Backspace: () => editing.edit(({ points }) => points.pop()),
      Escape: () => editing.remove(),
    }[event.key];
  }

  /** @param {KeyboardEvent} event */
  #editingAction(event) {
    const editing = this.#editing;
    const { shape, index, corner } = editing;
    if (!shape) return undefined;
    if (event.key in ARROWS && corner >= 0) {
      const point = moved(shape.points[corner], event);
      return () => editing.edit(({ points }) => points.splice(corner, 1, point), `move ${index} ${corner}`);
    }
    const remove = () => {
      if (corner < 0) editing.remove();
      else if (editing.canRemoveCorner) editing.removeCorner();
      else toast(`A ${shape.kind} needs ${minCorners(shape)} corners. The Delete button removes all of it.`);
    };
    return {
      " ": () => editing.select(index, (corner + 1) % shape.points.length),
      "+": () => corner >= 0 && shape.kind !== "line" && editing.splitEdge(corner),
      Delete: remove,
      Backspace: remove,
      Escape: () => editing.select(-1),
    }[event.key];
  }

  #announce() {
    const { shape, corner, draft } = this.#editing;
    const point = shape?.open ? this.#cursor : shape?.points[corner];
    const parts = [
      shape && `${shapeName(shape, draft.shapes)}, ${shape.points.length} corners`,
      point &&
        `at ${(100 * point[0]).toFixed(1)}% from the left, ${(100 * point[1]).toFixed(1)}% from the top`,
    ];
    setText(this.#announcement, parts.filter(Boolean).join(", "));
  }
}

/**
 * @param {Point} point
 * @param {KeyboardEvent} event An arrow key.
 */
function moved([x, y], { key, shiftKey }) {
  const [dx, dy] = ARROWS[key];
  const step = shiftKey ? LARGE_STEP : STEP;
  return rounded([x + dx * step, y + dy * step]);
}
