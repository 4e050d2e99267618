// Buttons, menus and headings that several views use.

import { fill, h, setText, whenChanged } from "./dom.js";
import { icon } from "./icons.js";

/** @import { Child } from "./dom.js" */

/**
 * @param {Child | Child[]} content
 * @param {(event: MouseEvent) => unknown} action
 * @param {string} [className]
 */
export function button(content, action, className = "") {
  const element = h("button", { className, type: "button" }, ...[content].flat());
  element.onclick = (event) => {
    if (element.ariaDisabled !== "true") action(event);
  };
  return element;
}

/**
 * @param {Child | Child[]} content
 * @param {string} href
 * @param {string} [className]
 */
export const linkButton = (content, href, className = "") =>
  h("a", { className: `button ${className}`, href }, ...[content].flat());

/**
 * The heading of a view that lies under another.
 * @param {HTMLElement} heading
 * @param {string} parent The other's address.
 * @param {Child[]} controls
 */
export function backHeading(heading, parent, ...controls) {
  const back = Object.assign(linkButton(icon("left"), parent, "square"), { ariaLabel: "Back" });
  return h("div", "view-heading with-back", back, heading, ...controls);
}

/**
 * Unlike the `disabled` attribute, this leaves the focus on the button.
 * @param {HTMLElement} element
 * @param {unknown} enabled
 */
export function enable(element, enabled) {
  element.ariaDisabled = String(!enabled);
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 */
export const field = (label, control) => h("label", "field", h("span", {}, label), control);

/**
 * @param {string} label
 * @param {HTMLInputElement} input
 */
export function toggle(label, input) {
  Object.assign(input, { type: "checkbox", role: "switch" });
  return h("label", "switch", input, label);
}

/**
 * A switch for something that the daemon holds. It moves at once, and its label names its state.
 * @param {string} onText
 * @param {string} offText
 * @param {(isOn: boolean) => Promise<unknown>} store Ends when `update` has had the new state, if any.
 */
export function stateToggle(onText, offText, store) {
  const input = h("input", { type: "checkbox", role: "switch" });
  const text = h("span");
  let stored = false;
  let storing = 0;
  const draw = () => {
    if (!storing) input.checked = stored;
    setText(text, input.checked ? onText : offText);
  };
  input.onchange = async () => {
    storing++;
    draw();
    await store(input.checked);
    storing--;
    draw();
  };
  return {
    element: h("label", "switch", text, input),
    /** @param {boolean} isOn */
    update(isOn) {
      stored = isOn;
      draw();
    },
  };
}

/**
 * A view's heading. It takes the focus when the link that led to the view is gone.
 * @param {string} text
 */
export const title = (text) => h("h1", { tabIndex: -1 }, text);

/**
 * @param {string} heading
 * @param {Child[]} explanation
 */
export const emptyState = (heading, ...explanation) =>
  h("div", "empty", h("h2", {}, heading), h("p", {}, ...explanation));

/** A labelled drop-down menu. */
export class Menu {
  select = h("select");

  /**
   * @param {string} label
   * @param {(value: string) => void} onChange
   */
  constructor(label, onChange) {
    this.select.onchange = () => onChange(this.select.value);
    this.select.ariaLabel = label;
    this.element = field(label, this.select);
  }

  /**
   * A value that is no longer among the options, as from an old bookmark, is still shown.
   * @param {(string | string[])[]} options Each is a value, or a value and its text.
   * @param {string} [value]
   */
  update(options, value = "") {
    const pairs = options.map((option) => (typeof option === "string" ? [option, option] : option));
    if (!pairs.some(([each]) => each === value)) pairs.push([value, value]);
    this.#draw({ pairs, value });
  }

  #draw = whenChanged((/** @type {{pairs: string[][], value: string}} */ { pairs, value }) => {
    fill(this.select, ...pairs.map(([each, text]) => h("option", { value: each }, text)));
    this.select.value = value;
  });
}
