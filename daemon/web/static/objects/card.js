// One object in a list. Its size never changes, so updates move nothing.

import { button } from "../core/controls.js";
import { h, setText } from "../core/dom.js";
import { duration, moment } from "../core/format.js";
import { icon } from "../core/icons.js";
import { openObject } from "./dialog.js";
import { MarkButtons } from "./marks.js";
import { isEndUnknown, isInView, secondsPresent } from "./presence.js";
import { StoredImageView } from "./stored-image.js";

/** @import { TrackedObject } from "../core/types.js" */

export class Card {
  #image = new StoredImageView("thumbnail");
  #badge = h("span", { className: "badge", role: "img", ariaLabel: "Alerted" }, icon("alerts"));
  #name = h("strong");
  #stay = h("span");
  #time = h("span");
  #where = h("span");
  #marks = new MarkButtons();

  /**
   * @param {TrackedObject} object
   * @param {{withMarks: boolean}} options
   */
  constructor(object, { withMarks }) {
    this.object = object;
    const text = h("span", "about", h("span", {}, this.#name, this.#stay), this.#time, this.#where);
    this.opener = button([this.#image.element, this.#badge, text], () => openObject(object.id), "open");
    this.element = h("li", "object", this.opener, withMarks && this.#marks.element);
    this.element.dataset.id = String(object.id);
    this.update();
  }

  /** @param {TrackedObject} [object] */
  update(object = this.object) {
    this.object = object;
    this.#image.update(object.snapshot);
    this.#marks.update(object);
    this.#badge.hidden = !object.alerts.length;
    setText(this.#name, object.identity ?? object.label);
    setText(this.#time, moment(object.start_time, true));
    setText(this.#where, [object.camera, ...Object.keys(object.dwell)].join(" · "));
    const stay = `${isEndUnknown(object) ? "≥ " : ""}${duration(secondsPresent(object))}`;
    setText(this.#stay, isInView(object) ? "now" : stay);
    this.#stay.className = isInView(object) ? "present" : "";
  }
}
