// The button that exempts an object from retention.

import { messageOf, put } from "../core/api.js";
import { button, enable } from "../core/controls.js";
import { h, setText, toast } from "../core/dom.js";
import { icon } from "../core/icons.js";

/** @typedef {{id: number, kept: boolean, expired: boolean}} Keepable */

const SETTLE_MS = 3000;

export class KeepButton {
  #text = h("span");
  element = button([icon("keep"), this.#text], (event) => this.#press(event), "keep admin-only");
  /** @type {Keepable | undefined} */
  #object;
  /** @type {{kept: boolean} | undefined} The latest press. It shows at once, and outranks older answers. */
  #pending;
  #sending = Promise.resolve();
  #onError;

  /** @param {(message: string) => void} [onError] */
  constructor(onError = toast) {
    this.#onError = onError;
    this.element.title = "A kept object's events, pictures and video never expire";
  }

  /** @param {Keepable} object */
  update(object) {
    this.#object = object;
    const { kept } = this.#pending ?? object;
    this.element.classList.toggle("primary", kept);
    setText(this.#text, kept ? "Kept" : "Keep");
    enable(this.element, !object.expired);
  }

  /** @param {MouseEvent} event */
  #press(event) {
    const object = this.#object;
    if (!object || event.detail > 1) return;
    const press = { kept: !(this.#pending ?? object).kept };
    this.#pending = press;
    this.update(object);
    const settle = () => {
      if (this.#pending === press) this.#pending = undefined;
      this.update(this.#object ?? object);
    };
    this.#sending = this.#sending.then(() =>
      put(`objects/${object.id}/kept`, press).then(
        () => void setTimeout(settle, SETTLE_MS),
        (error) => {
          this.#onError(`Not changed: ${messageOf(error)}`);
          settle();
        },
      ),
    );
  }
}
