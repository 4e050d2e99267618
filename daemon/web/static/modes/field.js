// The field in which a rule or a camera is given its modes.

import { button } from "../core/controls.js";
import { h } from "../core/dom.js";
import { announceInput, ChipsField } from "../core/fields.js";
import { status } from "../core/status.js";
import { modeTitle } from "./switch.js";

/** @param {string} hint */
export function modesField(hint) {
  const options = (status.mode?.modes ?? []).map((mode) => [mode, modeTitle(mode)]);
  const field = new ChipsField("modes", "Only in mode", options, { hint });
  const name = h("input", { ariaLabel: "Another mode", placeholder: "Another mode", maxLength: 32 });

  function add() {
    const mode = name.value.trim().toLowerCase();
    if (!mode) return;
    field.write([...new Set([...field.read(), mode])]);
    name.value = "";
    announceInput(field.element);
  }

  name.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    add();
  };
  field.element.querySelector(".chips")?.after(h("div", "new-mode", name, button("Add", add)));
  return field;
}
