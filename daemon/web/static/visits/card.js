// One visit in a list. Its size never changes, so updates move nothing.

import { messageOf } from "../core/api.js";
import { button } from "../core/controls.js";
import { h, setText, toast } from "../core/dom.js";
import { moment } from "../core/format.js";
import { icon } from "../core/icons.js";
import { Preview } from "./preview.js";
import { storeSeen, visitLength, visitTitle } from "./visit.js";

/** @import { Visit } from "./visit.js" */

export class VisitCard {
  #preview = new Preview();
  #title = h("strong");
  #where = h("span");
  #length = h("span", "length");
  #rules = h("span");
  #alert = h("span", "alert-tag", icon("alerts"), this.#rules);
  #seen = button(
    [icon("eye"), icon("check")],
    ({ detail }) => detail < 2 && this.mark(!this.visit.seen),
    "square seen admin-only",
  );
  #onMarked;

  /**
   * @param {Visit} visit
   * @param {() => void} onOpen
   * @param {() => void} onMarked
   */
  constructor(visit, onOpen, onMarked) {
    this.visit = visit;
    this.#onMarked = onMarked;
    this.#preview.element.append(this.#alert, this.#length);
    this.opener = button(
      [this.#preview.element, h("span", "about", this.#title, this.#where)],
      onOpen,
      "open",
    );
    this.element = h("li", "visit", this.opener, this.#seen);
    this.element.dataset.id = String(visit.first);
    Object.assign(this.#seen, { ariaLabel: "Seen", title: "Seen" });
    this.draw();
  }

  draw() {
    const { visit } = this;
    setText(this.#title, visitTitle(visit));
    setText(this.#where, `${moment(visit.start_time)} · ${visit.camera}`);
    setText(this.#length, visitLength(visit));
    setText(this.#rules, visit.alerts.join(", "));
    this.#alert.hidden = !visit.alerts.length;
    this.#seen.ariaPressed = String(visit.seen);
    this.element.classList.toggle("is-seen", visit.seen);
  }

  get isNearScreen() {
    const { top, bottom } = this.element.getBoundingClientRect();
    return bottom > 0 && top < 1.2 * innerHeight;
  }

  advance() {
    this.draw();
    this.#preview.advance(this.visit);
  }

  /**
   * It shows at once, and is taken back if it can't be stored.
   * @param {boolean} seen
   */
  async mark(seen) {
    const { camera, first, last, seen: before } = this.visit;
    if (seen === before) return;
    this.show(seen);
    try {
      await storeSeen({ camera, first, last }, seen);
    } catch (error) {
      this.show(before);
      toast(`Not marked: ${messageOf(error)}`);
    }
  }

  /** @param {boolean} seen */
  show(seen) {
    this.visit.seen = seen;
    this.draw();
    this.#onMarked();
  }
}
