// The Right and Wrong buttons.

import { messageOf, put } from "../core/api.js";
import { button, enable } from "../core/controls.js";
import { h, toast } from "../core/dom.js";
import { icon } from "../core/icons.js";

/** @import { Mark, TrackedObject } from "../core/types.js" */

/** Answers that were requested before the latest mark was stored may still have the old one. */
export let marksVersion = 0;

/** @type {Map<number, {mark: Mark}>} By object, the latest press that is not stored yet. It shows at once. */
const pending = new Map();
/** Presses are sent one after the other, so that the last one stands. */
let sending = Promise.resolve();

/** @param {TrackedObject} object */
const markOf = (object) => (pending.get(object.id) ?? object).mark;

export class MarkButtons {
  #right = button([icon("check"), "Right"], (event) => this.#press("right", event), "right");
  #wrong = button([icon("cross"), "Wrong"], (event) => this.#press("wrong", event), "wrong");
  element = h("div", { className: "marks admin-only", role: "group" }, this.#right, this.#wrong);
  /** @type {TrackedObject | undefined} */
  #object;
  #onError;

  /** @param {(message: string) => void} [onError] */
  constructor(onError = toast) {
    this.#onError = onError;
  }

  /** @param {TrackedObject} object */
  update(object) {
    this.#object = object;
    this.element.ariaLabel = `Is this a real ${object.label}?`;
    this.#right.ariaPressed = String(markOf(object) === "right");
    this.#wrong.ariaPressed = String(markOf(object) === "wrong");
    this.element.ariaBusy = String(pending.has(object.id));
    for (const each of [this.#right, this.#wrong]) enable(each, object.snapshot && !object.triggered);
  }

  /**
   * Pressing a button again takes the mark away, but a double click is one press.
   * @param {Mark} pressed
   * @param {MouseEvent} event
   */
  #press(pressed, event) {
    const object = this.#object;
    if (!object || event.detail > 1) return;
    const press = { mark: markOf(object) === pressed ? null : pressed };
    pending.set(object.id, press);
    this.update(object);
    sending = sending.then(() => this.#store(object, press));
  }

  /**
   * @param {TrackedObject} object
   * @param {{mark: Mark}} press
   */
  async #store(object, press) {
    try {
      await put(`objects/${object.id}/mark`, press);
      marksVersion++;
      // Without its mark, nothing is left of an expired object.
      Object.assign(this.#object ?? {}, press, object.expired && !press.mark && { snapshot: null });
    } catch (error) {
      this.#onError(`Not marked: ${messageOf(error)}`);
    }
    if (pending.get(object.id) === press) pending.delete(object.id);
    this.update(this.#object ?? object);
  }
}
