// The fields of a form. Each reads and writes one key of the API, where null means "not set".

import { button } from "./controls.js";
import { fill, h, setText } from "./dom.js";
import { icon } from "./icons.js";

/** @typedef {string | string[]} Option A value, or a value and its text. */

/** @param {Option} option */
const pairOf = (option) => (typeof option === "string" ? [option, option] : option);

/** @param {HTMLElement} element */
export const announceInput = (element) => element.dispatchEvent(new Event("input", { bubbles: true }));

let count = 0;

export class Field {
  #error = h("p", { className: "error", role: "alert" });
  /** For a remark about the value, such as where it comes from. */
  note = h("div", "remark");
  #control;

  /**
   * @param {string} key
   * @param {string} label
   * @param {HTMLElement} control An input or a menu, or else a group of controls.
   * @param {{read: () => any, write: (value: any) => void, hint?: string}} access
   */
  constructor(key, label, control, { read, write, hint = "" }) {
    this.key = key;
    this.label = label;
    this.read = read;
    this.write = write;
    this.#control = control;
    control.id = `field-${++count}`;
    this.#error.id = `${control.id}-error`;
    control.setAttribute("aria-describedby", `${control.id}-hint ${this.#error.id}`);
    const isGroup = !control.matches("input, select");
    if (isGroup) Object.assign(control, { role: "group", ariaLabel: label });
    const caption = isGroup
      ? h("span", "caption", label)
      : h("label", { className: "caption", htmlFor: control.id }, label);
    const help = h("p", { className: "hint", id: `${control.id}-hint` }, hint);
    this.element = h("div", "form-field", caption, control, help, this.note, this.#error);
    this.element.addEventListener("input", () => this.showError(""));
  }

  /** @param {string} message */
  showError(message) {
    setText(this.#error, message);
    if (this.#control.matches("input, select")) this.#control.ariaInvalid = message ? "true" : null;
  }

  focus() {
    const details = this.element.closest("details");
    if (details) details.open = true;
    /** @type {HTMLElement | null} */ (this.element.querySelector("input, select, button"))?.focus();
  }
}

/**
 * @param {string} key
 * @param {string} label
 * @param {Partial<HTMLInputElement> & {hint?: string}} [options]
 */
export function textField(key, label, { hint, ...properties } = {}) {
  const input = h("input", { autocomplete: "off", autocapitalize: "off", spellcheck: false, ...properties });
  return new Field(key, label, input, {
    read: () => (input.type === "password" ? input.value : input.value.trim()) || null,
    write: (value) => Object.assign(input, { value: value ?? "" }),
    hint,
  });
}

/**
 * It starts empty whatever is stored, and browsers are asked not to fill it in.
 * @param {string} key
 * @param {string} label
 * @param {Partial<HTMLInputElement> & {hint?: string}} [options]
 */
export const secretField = (key, label, options) =>
  textField(key, label, { type: "password", autocomplete: "new-password", ...options });

/**
 * @param {string} key
 * @param {string} label
 * @param {Partial<HTMLInputElement> & {hint?: string}} [options]
 */
export function numberField(key, label, { hint, ...properties } = {}) {
  const input = h("input", { type: "number", step: "any", min: "0", inputMode: "decimal", ...properties });
  return new Field(key, label, input, {
    read: () => (input.value ? input.valueAsNumber : null),
    write: (value) => Object.assign(input, { value: value ?? "" }),
    hint,
  });
}

/**
 * @param {string} key
 * @param {string} label
 * @param {[unknown, string][]} options Values and their texts. The first stands for a value that is not set.
 * @param {string} [hint]
 */
export function choiceField(key, label, options, hint) {
  const select = h("select", {}, ...options.map(([, text]) => h("option", {}, text)));
  return new Field(key, label, select, {
    read: () => options[select.selectedIndex][0],
    write(value) {
      select.selectedIndex = Math.max(
        options.findIndex(([each]) => each === value),
        0,
      );
    },
    hint,
  });
}

/** A list of names, to tick. A name that is ticked stays on offer even if it is not among the options. */
export class ChipsField extends Field {
  /** @type {string[][]} */
  #options = [];
  /** @type {string[]} */
  #more = [];
  #group;

  /**
   * @param {string} key
   * @param {string} label
   * @param {Option[]} options
   * @param {{hint?: string, ifNone?: string}} [texts] `ifNone` is shown while there is nothing to tick.
   */
  constructor(key, label, options, { hint, ifNone = "" } = {}) {
    const group = h("div", "chips");
    const read = () =>
      [...group.querySelectorAll("input")].flatMap(({ checked, value }) => (checked ? value : []));
    super(key, label, group, { read, write: (value) => this.#draw(value ?? []), hint });
    this.#group = group;
    group.dataset.ifNone = ifNone;
    this.offer(options);
  }

  /**
   * @param {Option[]} options
   * @param {string[]} [more] Rarer ones, which are offered in a menu.
   */
  offer(options, more = []) {
    const pairs = options.map(pairOf);
    if (JSON.stringify([pairs, more]) === JSON.stringify([this.#options, this.#more])) return;
    this.#options = pairs;
    this.#more = more;
    this.#draw(this.read());
  }

  /** @param {string[]} ticked */
  #draw(ticked) {
    const extra = ticked.filter((name) => !this.#options.some(([value]) => value === name));
    const chips = [...this.#options, ...extra.map(pairOf)].map(([value, text]) =>
      h("label", "chip", h("input", { type: "checkbox", value, checked: ticked.includes(value) }), text),
    );
    const others = this.#more.filter((name) => !ticked.includes(name));
    const menu = h(
      "select",
      { ariaLabel: "More" },
      ...["More…", ...others].map((name) => h("option", {}, name)),
    );
    menu.onchange = () => {
      this.#draw([...this.read(), menu.value]);
      [...this.#group.querySelectorAll("input")].at(-1)?.focus();
      announceInput(this.#group);
    };
    fill(this.#group, ...chips, others.length > 0 && menu);
  }
}

/**
 * A list of periods such as "22:00-06:00".
 * @param {string} key
 * @param {string} label
 * @param {string} hint
 */
export function hoursField(key, label, hint) {
  const rows = h("div", "periods");

  /** @param {string} period */
  function addRow(period) {
    const [from, to] = period.replace("24:00", "00:00").split("-");
    const remove = button(
      icon("cross"),
      () => {
        row.remove();
        add.focus();
        announceInput(rows);
      },
      "square",
    );
    remove.ariaLabel = "Remove this period";
    const start = h("input", { type: "time", required: true, ariaLabel: "From", value: from });
    const end = h("input", { type: "time", required: true, ariaLabel: "Until", value: to });
    const row = h("div", "period", start, "to", end, remove);
    rows.append(row);
  }

  const add = button([icon("plus"), "Period"], () => {
    addRow(rows.children.length ? "12:00-14:00" : "22:00-06:00");
    announceInput(rows);
  });
  add.ariaLabel = "Add a period";
  return new Field(key, label, h("div", "hours", rows, add), {
    read: () =>
      [...rows.children].map((row) => [...row.querySelectorAll("input")].map(({ value }) => value).join("-")),
    write(periods) {
      fill(rows);
      for (const period of periods ?? []) addRow(period);
    },
    hint,
  });
}

/**
 * A list of names, typed with commas between them.
 * @param {string} key
 * @param {string} label
 * @param {string} hint
 */
export function namesField(key, label, hint) {
  const input = h("input", { autocomplete: "off" });
  return new Field(key, label, input, {
    read: () => input.value.split(",").flatMap((name) => name.trim() || []),
    write: (names) => Object.assign(input, { value: names?.join(", ") ?? "" }),
    hint,
  });
}
