// The list of a draft's shapes, and the properties of the selected one.

import { button, enable, field } from "../core/controls.js";
import { arrange, fill, h, whenChanged } from "../core/dom.js";
import { shapeName } from "../live/overlay.js";

/** @import { Editing } from "./editing.js" */

export class ShapeList {
  #list = h("div", { className: "shape-list", role: "group", ariaLabel: "Shapes" });
  /** @type {HTMLButtonElement[]} Reused, so that they keep the focus. */
  #buttons = [];
  #name = h("input", { maxLength: 64, autocomplete: "off" });
  #dwell = h("input", { type: "number", min: "0", step: "any", inputMode: "decimal" });
  #nameField = field("Name", this.#name);
  #dwellField = field("Minimum stay (seconds)", this.#dwell);
  #labels = h("fieldset", "labels");
  #flip = button("Swap in and out", () => this.#editing.edit(({ points }) => points.reverse()));
  #removeCorner = button("Remove corner", () => this.#editing.removeCorner());
  #properties = h("div", "properties");
  element = h("div", "shapes-panel", this.#list, this.#properties);
  #editing;

  /** @param {Editing} editing */
  constructor(editing) {
    this.#editing = editing;
    this.#properties.append(this.#nameField, this.#dwellField, this.#labels, this.#flip, this.#removeCorner);
    this.#name.oninput = () => {
      editing.edit(
        (shape) => Object.assign(shape, { name: this.#name.value.trim() }),
        `name ${editing.index}`,
      );
    };
    this.#dwell.oninput = () => {
      const dwell = Math.max(Number(this.#dwell.value), 0);
      editing.edit((shape) => Object.assign(shape, { dwell }), `dwell ${editing.index}`);
    };
    this.#labels.onchange = () => {
      const labels = this.#checkboxes().flatMap(({ checked, value }) => (checked ? [value] : []));
      editing.edit((shape) => Object.assign(shape, { labels }));
    };
  }

  /** @param {string[]} cameraLabels */
  draw(cameraLabels) {
    const { draft, index: selected, shape } = this.#editing;
    const buttons = draft.shapes.map((each, index) => {
      this.#buttons[index] ??= button("", () => this.#select(index));
      return Object.assign(this.#buttons[index], {
        className: each.kind,
        textContent: shapeName(each, draft.shapes) || `Unnamed ${each.kind}`,
        ariaPressed: String(index === selected),
      });
    });
    arrange(this.#list, buttons);
    this.#properties.hidden = !shape;
    if (!shape) return;

    // Text that is being typed is left alone as long as it means the same.
    if (this.#name.value.trim() !== shape.name) this.#name.value = shape.name;
    if (Number(this.#dwell.value) !== shape.dwell || document.activeElement !== this.#dwell) {
      this.#dwell.value = String(shape.dwell);
    }
    const choices = [...new Set([...cameraLabels, ...draft.shapes.flatMap(({ labels }) => labels)])];
    this.#drawLabels(choices);
    for (const checkbox of this.#checkboxes()) checkbox.checked = shape.labels.includes(checkbox.value);
    this.#nameField.hidden = shape.kind === "mask";
    this.#dwellField.hidden = shape.kind !== "zone";
    this.#labels.hidden = shape.kind === "mask" || choices.length < 2;
    this.#flip.hidden = shape.kind !== "line";
    this.#removeCorner.hidden = shape.kind === "line";
    enable(this.#removeCorner, this.#editing.canRemoveCorner);
  }

  /** @param {number} index */
  #select(index) {
    this.#editing.finish();
    this.#editing.select(index);
  }

  #checkboxes() {
    return [...this.#labels.querySelectorAll("input")];
  }

  #drawLabels = whenChanged((/** @type {string[]} */ choices) => {
    const boxes = choices.map((value) => h("label", {}, h("input", { type: "checkbox", value }), value));
    fill(this.#labels, h("legend", {}, "Only for (all, if none is ticked)"), ...boxes);
  });
}
