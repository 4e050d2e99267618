// A camera's shapes as they are being edited, with undo and redo. The browser keeps it across reloads, and
// shares it between its tabs.

import { contentOf, identified, merge } from "./merge.js";

/** @import { Shape } from "../core/types.js" */

const MAX_UNDO_STEPS = 100;

/** @param {Shape} shape */
export const minCorners = (shape) => (shape.kind === "line" ? 2 : 3);

/**
 * @param {Shape[]} a
 * @param {Shape[]} b
 */
const areEqual = (a, b) => a.map(contentOf).sort().join() === b.map(contentOf).sort().join();

export class Draft extends EventTarget {
  /** @type {Shape[]} Never changed in place: use `edit`. */
  shapes = [];
  /** @type {string[]} Where someone else's changes met this draft's, since it was last saved. */
  clashes = [];
  /** @type {Shape[]} The shapes in effect, as last seen. */
  #base = [];
  /** @type {Shape[][]} */
  #past = [];
  /** @type {Shape[][]} */
  #future = [];
  /** @type {unknown} */
  #lastGroup;
  #storageKey;

  /**
   * @param {string} cameraId
   * @param {Shape[]} inEffect
   * @param {AbortSignal} signal
   */
  constructor(cameraId, inEffect, signal) {
    super();
    this.#storageKey = `sightd draft ${cameraId}`;
    this.#base = identified(inEffect, []);
    this.shapes = this.#base;
    this.#load();
    /** @param {StorageEvent} event */
    const onOtherTab = ({ key }) => {
      if (key !== this.#storageKey) return;
      this.#load();
      this.dispatchEvent(new Event("change"));
    };
    addEventListener("storage", onOtherTab, { signal });
  }

  /** The shape that is being drawn. */
  get open() {
    return this.shapes.find(({ open }) => open);
  }

  get isChanged() {
    return !areEqual(this.shapes, this.#base);
  }

  get canUndo() {
    return this.#past.length > 0;
  }

  get canRedo() {
    return this.#future.length > 0;
  }

  /**
   * @param {(shapes: Shape[]) => unknown} change Gets a copy to change in place.
   * @param {unknown} [group] Consecutive edits of one group, such as a drag, are undone together.
   */
  edit(change, group) {
    const shapes = structuredClone(this.shapes);
    change(shapes);
    if (JSON.stringify(shapes) === JSON.stringify(this.shapes)) return;
    if (group === undefined || group !== this.#lastGroup) {
      this.#past = [...this.#past, this.shapes].slice(-MAX_UNDO_STEPS);
    }
    this.#future = [];
    this.#set(shapes, group);
  }

  /** @param {Shape[]} [replacement] By default the shapes in effect. */
  reset(replacement = this.#base) {
    this.clashes = [];
    this.edit((shapes) => shapes.splice(0, Infinity, ...identified(replacement, this.#base)));
  }

  /** @param {Shape} shape */
  nameInEffect(shape) {
    return this.#base.find(({ id }) => id === shape.id)?.name;
  }

  /** @param {Shape[]} shapes What the daemon has just accepted of this draft. */
  markSaved(shapes) {
    this.#base = shapes;
    this.clashes = [];
    this.#set(this.shapes);
  }

  undo() {
    this.#step(this.#past, this.#future);
  }

  redo() {
    this.#step(this.#future, this.#past);
  }

  /**
   * Take over what a reload or another browser has changed. Every undo step gets it too, so that Undo takes
   * back only what was done here.
   * @param {Shape[]} inEffect
   */
  rebase(inEffect) {
    const old = this.#base;
    if (areEqual(old, inEffect)) return;
    this.#base = identified(inEffect, old);
    /** @param {Shape[]} step */
    const rebased = (step) => merge(old, step, this.#base).shapes;
    this.#past = this.#past.map(rebased);
    this.#future = this.#future.map(rebased);
    const { shapes, clashes } = merge(old, this.shapes, this.#base);
    this.clashes = [...this.clashes, ...clashes];
    this.#set(shapes);
  }

  /**
   * @param {Shape[][]} from
   * @param {Shape[][]} to
   */
  #step(from, to) {
    const shapes = from.pop();
    if (!shapes) return;
    to.push(this.shapes);
    this.#set(shapes);
  }

  /**
   * @param {Shape[]} shapes
   * @param {unknown} [group]
   */
  #set(shapes, group) {
    this.shapes = shapes;
    this.#lastGroup = group;
    const stored = {
      shapes,
      clashes: this.clashes,
      base: this.#base,
      past: this.#past,
      future: this.#future,
    };
    try {
      localStorage.setItem(this.#storageKey, JSON.stringify(stored));
    } catch {
      // Storage is full or forbidden. The draft then lasts as long as the editor is open.
    }
    this.dispatchEvent(new Event("change"));
  }

  #load() {
    let stored;
    try {
      stored = JSON.parse(localStorage.getItem(this.#storageKey) ?? "null");
    } catch {
      // Storage is forbidden.
    }
    if (!stored) return;
    // The first release's drafts have no ids.
    /** @param {Shape[]} shapes */
    const withIds = (shapes) => (shapes.every(({ id }) => id) ? shapes : identified(shapes, this.#base));
    this.#base = withIds(stored.base);
    this.shapes = withIds(stored.shapes);
    this.#past = stored.past.map(withIds);
    this.#future = stored.future.map(withIds);
    this.clashes = stored.clashes ?? [];
    this.#lastGroup = undefined;
  }
}
