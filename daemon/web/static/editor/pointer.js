// Drawing with a mouse or a finger. What a press means is decided by distance, not by the element under it:
// handles large enough for a finger would cover a small shape.

import { edgeMiddle, rounded } from "./editing.js";

/** @import { Point } from "../core/types.js" */
/** @import { Editing } from "./editing.js" */

/** @typedef {{shape: number, corner: number, isEdge: boolean, point: Point}} Handle */
/** @typedef {{start: PointerEvent, handle: Handle | undefined, isDrag: boolean}} Press */

const MOUSE_REACH_PX = 10;
const FINGER_REACH_PX = 24;
/** A press that moves further is a drag, and a click this near a corner is on it. */
const SLOP_PX = 6;
/** Points this near a border snap to it: a finger can't hit the very edge. */
const SNAP_FRACTION = 0.012;

export class PointerInput {
  /** @type {Press | undefined} */
  #press;
  #surface;
  #editing;

  /**
   * @param {HTMLElement} surface Covers the image.
   * @param {Editing} editing
   * @param {(point: Point | undefined) => void} onHover
   */
  constructor(surface, editing, onHover) {
    this.#surface = surface;
    this.#editing = editing;
    surface.onpointerdown = (event) => {
      if (!event.isPrimary || event.button !== 0) return;
      surface.setPointerCapture(event.pointerId);
      this.#press = { start: event, handle: this.#handleNear(event), isDrag: false };
    };
    surface.onpointermove = (event) => {
      if (this.#press?.start.pointerId === event.pointerId) this.#drag(this.#press, event);
      else if (event.pointerType === "mouse") onHover(this.#pointOf(event));
    };
    surface.onpointerup = (event) => {
      const press = this.#press;
      if (press?.start.pointerId !== event.pointerId) return;
      this.#press = undefined;
      if (!press.isDrag) this.#click(event, press.handle);
    };
    surface.onpointercancel = () => {
      this.#press = undefined;
    };
    surface.onpointerleave = () => onHover(undefined);
  }

  /**
   * @param {Press} press
   * @param {PointerEvent} event
   */
  #drag(press, event) {
    const { start, handle } = press;
    const editing = this.#editing;
    const moved = Math.hypot(event.clientX - start.clientX, event.clientY - start.clientY);
    if (!handle || (!press.isDrag && moved < SLOP_PX)) return;
    if (!press.isDrag) {
      press.isDrag = true;
      editing.select(handle.shape, handle.corner);
      if (handle.isEdge) editing.splitEdge(handle.corner, press);
    }
    const { corner } = editing;
    if (corner >= 0) editing.edit(({ points }) => points.splice(corner, 1, this.#pointOf(event)), press);
  }

  /**
   * @param {PointerEvent} event
   * @param {Handle | undefined} handle
   */
  #click(event, handle) {
    const editing = this.#editing;
    const { open } = editing.draft;
    if (open) {
      const ends = [...open.points.slice(0, 1), ...open.points.slice(-1)];
      const point = this.#pointOf(event);
      // Near a border, the corner has snapped away from where the click was.
      const reach = this.#closingReach(open.points, event);
      const isOnEnd = ends.some((end) => this.#distance(end, event) < reach || String(end) === String(point));
      if (isOnEnd) editing.finish();
      else editing.addCorner(point);
    } else if (handle) {
      editing.select(handle.shape, handle.isEdge ? -1 : handle.corner);
    } else {
      editing.select(this.#shapeUnder(event));
    }
  }

  /**
   * How near to an end a click must be to close a shape. Less in a small one, whose corners are that near.
   * @param {Point[]} points
   * @param {PointerEvent} event
   */
  #closingReach(points, event) {
    if (!this.#editing.canFinish) return SLOP_PX;
    const { width, height } = this.#surface.getBoundingClientRect();
    const edges = points
      .slice(1)
      .map(([x, y], index) => Math.hypot((x - points[index][0]) * width, (y - points[index][1]) * height));
    return Math.max(Math.min(reachOf(event), Math.min(...edges) / 2), SLOP_PX);
  }

  /** @param {PointerEvent} event */
  #shapeUnder(event) {
    const point = new DOMPoint(...this.#pointOf(event));
    const outlines = /** @type {SVGGeometryElement[]} */ ([...this.#surface.querySelectorAll("svg > *")]);
    return outlines.findLastIndex((outline) => outline.isPointInFill(point));
  }

  /**
   * The nearest handle within reach. Where shapes share a corner, the selected one wins.
   * @param {PointerEvent} event
   */
  #handleNear(event) {
    const reach = reachOf(event);
    /** @param {Handle} handle */
    const cost = ({ point, shape }) =>
      this.#distance(point, event) + (shape === this.#editing.index ? 0 : SLOP_PX);
    return handlesOf(this.#editing)
      .filter(({ point }) => this.#distance(point, event) <= reach)
      .sort((a, b) => cost(a) - cost(b))
      .at(0);
  }

  /**
   * @param {Point} point
   * @param {PointerEvent} event
   */
  #distance([x, y], { clientX, clientY }) {
    const { left, top, width, height } = this.#surface.getBoundingClientRect();
    return Math.hypot(left + x * width - clientX, top + y * height - clientY);
  }

  /** @param {PointerEvent} event */
  #pointOf({ clientX, clientY }) {
    const { left, top, width, height } = this.#surface.getBoundingClientRect();
    return rounded([(clientX - left) / width, (clientY - top) / height].map(snapped));
  }
}

/** @param {PointerEvent} event */
const reachOf = ({ pointerType }) => (pointerType === "mouse" ? MOUSE_REACH_PX : FINGER_REACH_PX);

/** @param {number} fraction */
function snapped(fraction) {
  if (fraction < SNAP_FRACTION) return 0;
  return fraction > 1 - SNAP_FRACTION ? 1 : fraction;
}

/**
 * What can be dragged: every corner, and the middle of each edge of the selected shape.
 * While a shape is being drawn, only its own corners.
 * @param {Editing} editing
 * @returns {Handle[]}
 */
export function handlesOf({ draft, index }) {
  return draft.shapes.flatMap(({ kind, points, open }, shape) => {
    if (draft.open && !open) return [];
    const hasEdges = shape === index && !open && kind !== "line";
    return points.flatMap((point, corner) => [
      { shape, corner, isEdge: false, point },
      ...(hasEdges ? [{ shape, corner, isEdge: true, point: edgeMiddle(points, corner) }] : []),
    ]);
  });
}
