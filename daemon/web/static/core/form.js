// A form: it sends its fields' values, and shows a refusal at the field that caused it.

import { ApiError, messageOf } from "./api.js";
import { enable } from "./controls.js";
import { h, setText } from "./dom.js";
import { listed } from "./format.js";

/** @import { Child } from "./dom.js" */
/** @import { Field } from "./fields.js" */

/** @typedef {Record<string, any>} Values */

/**
 * @param {unknown} a
 * @param {unknown} b
 */
const areEqual = (a, b) => JSON.stringify(a) === JSON.stringify(b);

export class Form {
  element = h("form", "form");
  #state = h("p", { role: "status" });
  /** @type {Values} What the fields held when they were last loaded. */
  #loaded = {};
  #isBusy = false;
  #submit;

  /**
   * @param {Field[]} fields
   * @param {string} action The label of the button that submits.
   * @param {() => Promise<unknown>} onSubmit
   * @param {string} [failure] Goes before the reason why it failed.
   */
  constructor(fields, action, onSubmit, failure = "Not saved") {
    this.fields = fields;
    this.#submit = h("button", { className: "primary", type: "submit" }, action);
    this.element.onsubmit = (event) => {
      event.preventDefault();
      this.attempt(failure, onSubmit);
    };
    this.element.addEventListener("input", () => this.#isBusy || this.say("", ""));
  }

  /** @param {Child[]} otherButtons */
  footer(...otherButtons) {
    return h("div", "form-footer", this.#state, h("div", "form-buttons", this.#submit, ...otherButtons));
  }

  /** @returns {Values} */
  get values() {
    return Object.fromEntries(this.fields.map((field) => [field.key, field.read()]));
  }

  /** @returns {Values} Those that the user has edited. */
  get changes() {
    return Object.fromEntries(
      Object.entries(this.values).filter(([key, value]) => !areEqual(value, this.#loaded[key])),
    );
  }

  /** @param {Values} values */
  load(values) {
    for (const field of this.fields) field.write(values[field.key] ?? null);
    this.#loaded = this.values;
  }

  /**
   * Load newer values, and keep the user's edits over them.
   * @param {Values} values
   * @returns {Field[]} Those whose stored value has changed.
   */
  rebase(values) {
    const { changes } = this;
    const old = this.#loaded;
    this.load(values);
    for (const field of this.fields.filter(({ key }) => key in changes)) field.write(changes[field.key]);
    return this.fields.filter(({ key }) => !areEqual(old[key], this.#loaded[key]));
  }

  /**
   * After a save was refused because someone else had saved first.
   * @param {Values} values
   */
  showClash(values) {
    const { changes } = this;
    const changed = this.rebase(values);
    for (const field of changed.filter(({ key }) => key in changes)) {
      const theirs = [this.#loaded[field.key] ?? []].flat().map((each) => each.name ?? each);
      field.showError(`Someone else has set this to ${theirs.join(", ") || "nothing"}.`);
    }
    const what = changed.length ? listed(changed.map(({ label }) => `“${label}”`)) : "this";
    this.say(
      "warning",
      `Not saved: someone else has changed ${what}. Your edits are kept; check, and save again.`,
    );
  }

  /**
   * @param {string} level
   * @param {string} text
   */
  say(level, text) {
    this.#state.className = level;
    setText(this.#state, text);
  }

  /**
   * Runs one action at a time.
   * @param {string} failure
   * @param {() => Promise<unknown>} action
   */
  async attempt(failure, action) {
    if (this.#isBusy) return;
    this.#isBusy = true;
    enable(this.#submit, false);
    for (const field of this.fields) field.showError("");
    const waiting = "Waiting for sightd…";
    this.say("quiet", waiting);
    try {
      await action();
      if (this.#state.textContent === waiting) this.say("", "");
    } catch (error) {
      const field = this.fieldOf(error);
      this.say("error", `${failure}: ${field ? `check “${field.label}”.` : messageOf(error)}`);
      field?.showError(reasonOf(error));
      field?.focus();
    }
    this.#isBusy = false;
    enable(this.#submit, true);
  }

  /** @param {unknown} error */
  fieldOf(error) {
    const path = error instanceof ApiError ? (error.field?.split(".") ?? []) : [];
    const shown = this.fields.filter(({ element }) => element.isConnected && !element.closest("[hidden]"));
    return path.map((part) => shown.find(({ key }) => key === part)).findLast(Boolean);
  }
}

/**
 * An error's message as a sentence, without the key that it starts with.
 * @param {unknown} error
 */
export function reasonOf(error) {
  const prefix = error instanceof ApiError ? `${error.field}: ` : "";
  const message = messageOf(error);
  const reason = message.startsWith(prefix) ? message.slice(prefix.length) : message;
  return reason.charAt(0).toUpperCase() + reason.slice(1);
}

/**
 * @param {string} heading
 * @param {(Field | Child)[]} parts
 */
export const formSection = (heading, ...parts) =>
  h("section", "panel", h("h2", {}, heading), ...parts.map(elementOf));

/**
 * Side by side, where there is room.
 * @param {Field[]} fields
 */
export const fieldRow = (...fields) => h("div", "field-row", ...fields.map(elementOf));

/** @param {Field | Child} part */
const elementOf = (part) => (part && typeof part === "object" && "element" in part ? part.element : part);
