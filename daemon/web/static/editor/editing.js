// The editor's commands and its selection, whether they come from a pointer, a key or a button.

import { minCorners } from "./draft.js";
import { freeName, newId } from "./merge.js";

/** @import { Point, Shape } from "../core/types.js" */
/** @import { Draft } from "./draft.js" */

export class Editing {
  /** @type {string | undefined} */
  #id;
  #corner = -1;

  /** @param {Draft} draft */
  constructor(draft) {
    this.draft = draft;
  }

  /** Of the selected shape, or -1. A shape that is being drawn is always the selected one. */
  get index() {
    const { shapes, open } = this.draft;
    if (open) return shapes.indexOf(open);
    return shapes.findIndex(({ id }) => id === this.#id);
  }

  /** @returns {Shape | undefined} */
  get shape() {
    return this.draft.shapes[this.index];
  }

  /** The index of the selected corner of the selected shape, or -1. */
  get corner() {
    return this.#corner < (this.shape?.points.length ?? 0) ? this.#corner : -1;
  }

  get canFinish() {
    const { open } = this.draft;
    return open !== undefined && open.points.length >= minCorners(open);
  }

  get canRemoveCorner() {
    const { shape } = this;
    return shape !== undefined && this.corner >= 0 && (shape.open || shape.points.length > minCorners(shape));
  }

  /**
   * @param {number} index
   * @param {number} [corner]
   */
  select(index, corner = -1) {
    this.#id = this.draft.shapes[index]?.id;
    this.#corner = corner;
    this.draft.dispatchEvent(new Event("change"));
  }

  /**
   * Change the selected shape.
   * @param {(shape: Shape) => unknown} change
   * @param {unknown} [group] See `Draft.edit`.
   */
  edit(change, group) {
    const { index } = this;
    if (index >= 0) this.draft.edit((shapes) => change(shapes[index]), group);
  }

  /**
   * Start a shape. One that is being drawn is finished, or dropped if it has too few corners.
   * @param {Shape["kind"]} kind
   */
  begin(kind) {
    this.finish();
    if (this.draft.open) this.remove();
    const name = kind === "mask" ? "" : freeName(kind, this.draft.shapes);
    this.#corner = -1;
    this.draft.edit((shapes) =>
      shapes.push({ id: newId(), kind, name, points: [], dwell: 0, labels: [], open: true }),
    );
  }

  /** @param {Point} point */
  addCorner(point) {
    this.#id = this.shape?.id;
    this.edit((shape) => {
      shape.points.push(point);
      if (shape.kind === "line" && shape.points.length === 2) delete shape.open;
    });
  }

  finish() {
    if (!this.canFinish) return;
    this.#id = this.shape?.id;
    this.edit((shape) => delete shape.open);
  }

  /**
   * Add a corner in the middle of the edge that starts at a corner, and select it.
   * @param {number} corner
   * @param {unknown} [group]
   */
  splitEdge(corner, group) {
    this.#corner = corner + 1;
    this.edit(({ points }) => points.splice(corner + 1, 0, edgeMiddle(points, corner)), group);
  }

  /** The corner before it is selected next, so that a second Delete doesn't remove the whole shape. */
  removeCorner() {
    const { corner } = this;
    if (!this.canRemoveCorner) return;
    this.#corner = Math.max(corner - 1, 0);
    this.edit(({ points }) => points.splice(corner, 1));
  }

  /** Nothing is selected afterwards, so a double click removes one shape. */
  remove() {
    const { index } = this;
    this.#id = undefined;
    if (index >= 0) this.draft.edit((shapes) => shapes.splice(index, 1));
  }
}

/**
 * Within the image, and as precise as is useful in a config.
 * @param {number[]} point
 * @returns {Point}
 */
export function rounded(point) {
  const [x, y] = point.map((value) => Math.round(1000 * Math.min(Math.max(value, 0), 1)) / 1000);
  return [x, y];
}

/**
 * @param {Point[]} points
 * @param {number} corner Where the edge starts.
 */
export function edgeMiddle(points, corner) {
  const [x1, y1] = points[corner];
  const [x2, y2] = points[(corner + 1) % points.length];
  return rounded([(x1 + x2) / 2, (y1 + y2) / 2]);
}
