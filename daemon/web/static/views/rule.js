// Writing or changing one alert rule. The daemon reads the draft back as a sentence, and can test it unsaved.

import { ApiError, get, hasCode, post, put, remove, rulePath } from "../core/api.js";
import { confirm } from "../core/confirm.js";
import { backHeading, button, title } from "../core/controls.js";
import { h, setText, toast } from "../core/dom.js";
import { editorView } from "../core/editor-view.js";
import { ChipsField, textField } from "../core/fields.js";
import { Form, formSection, reasonOf } from "../core/form.js";
import { icon } from "../core/icons.js";
import { href } from "../core/router.js";
import { renewable } from "../core/tasks.js";
import { CONDITIONS, toValues } from "../rules/conditions.js";
import { targetsField, testOutcome } from "../rules/targets.js";
import { markOverride } from "../settings/overrides.js";

/** @import { Values } from "../core/form.js" */
/** @import { Rule } from "../core/types.js" */

const TYPING_PAUSE_MS = 250;

export const ruleView = editorView("rule", async (name, signal) => {
  const editor = new RuleEditor(name ? await get(rulePath(name), signal) : undefined, signal);
  return [backHeading(title(name ?? "New alert rule"), href("alerts")), editor.element];
});

/** @param {unknown} value */
const isSet = (value) => (Array.isArray(value) ? value.length > 0 : (value ?? null) !== null);

class RuleEditor {
  #name = textField("name", "Name", { required: true, maxLength: 64, placeholder: "Porch at night" });
  #targets = targetsField();
  #conditions = CONDITIONS.map((condition) => {
    const field = condition.create();
    const adder = button([icon("plus"), field.label], () => {
      this.#opened.add(field.key);
      this.#draw();
      field.focus();
    });
    return { ...condition, field, adder };
  });
  /** @type {Set<string>} The keys of the optional conditions that are shown. */
  #opened = new Set();
  #form = new Form([this.#name, ...this.#conditions.map(({ field }) => field), this.#targets], "Save", () =>
    this.#save(),
  );
  #override = h("div", "remark");
  #sentence = h("p");
  #warnings = h("p", "warning");
  element = this.#form.element;
  #rule;
  #signal;
  #nextSignal;

  /**
   * @param {Rule | undefined} rule Undefined for a new one.
   * @param {AbortSignal} signal
   */
  constructor(rule, signal) {
    this.#rule = rule;
    this.#signal = signal;
    this.#nextSignal = renewable(signal);
    const form = this.#form;
    const test = () => this.element.reportValidity() && form.attempt("Not sent", () => this.#test());
    const remover = button("Delete", () => form.attempt("Not deleted", () => this.#delete()), "danger");
    this.element.append(
      h(
        "div",
        { className: "sentence", role: "status" },
        icon("alerts"),
        h("div", {}, this.#sentence, this.#warnings),
      ),
      this.#override,
      formSection("What", !rule && this.#name, ...this.#section("what")),
      formSection("When", ...this.#section("when")),
      formSection("Message", this.#targets, ...this.#section("message")),
      form.footer(button("Send a test", test), rule && remover),
    );
    this.element.addEventListener("input", () => this.#draw());
    form.load(this.#storedValues());
    this.#draw();
  }

  /** @param {string} name */
  #section(name) {
    const members = this.#conditions.filter(({ section }) => section === name);
    return [...members.map(({ field }) => field), h("div", "chips", ...members.map(({ adder }) => adder))];
  }

  #storedValues() {
    return { ...toValues(this.#rule?.settings ?? {}), name: this.#rule?.name };
  }

  #draw() {
    const { values } = this.#form;
    for (const { field, adder, isOptional, applies, options } of this.#conditions) {
      if (isSet(values[field.key])) this.#opened.add(field.key);
      const isShown = !isOptional || this.#opened.has(field.key);
      const doesApply = !applies || applies(values);
      field.element.hidden = !doesApply || !isShown;
      adder.hidden = !doesApply || isShown;
      // The browser would refuse to submit for a hidden field's sake.
      for (const input of field.element.querySelectorAll("input")) input.disabled = !doesApply;
      if (options && field instanceof ChipsField) field.offer([...new Set(options(values))]);
    }
    markOverride(this.#override, this.#rule?.overrides[0], this.#form, () => this.#reload(false));
    const signal = this.#nextSignal();
    setTimeout(() => signal.aborted || this.#describe(signal), TYPING_PAUSE_MS);
  }

  /** @returns {Values} Keys that this editor doesn't know stay as they are. */
  #settings() {
    const { values } = this.#form;
    if (!values.cause.length) throw new ApiError({ message: "tick at least one.", field: "cause" });
    /** @type {Values} */
    const settings = { ...this.#rule?.settings };
    for (const { field, applies } of this.#conditions) {
      if (isSet(values[field.key]) && (!applies || applies(values))) settings[field.key] = values[field.key];
      else delete settings[field.key];
    }
    delete settings.cause;
    settings.tamper = values.cause.includes("tamper") || undefined;
    settings.targets = values.targets.map((/** @type {Values} */ { id, kind, url }) =>
      id ? { id } : { kind, url },
    );
    const missing = values.cause.find(
      (/** @type {string} */ each) => !toValues(settings).cause.includes(each),
    );
    if (missing === "objects")
      throw new ApiError({ message: "tick which objects to alert for.", field: "labels" });
    if (missing) throw new ApiError({ message: "say for how long.", field: "offline_minutes" });
    return settings;
  }

  /**
   * @param {Values} settings
   * @param {boolean} send
   * @param {AbortSignal} [signal]
   */
  #tryOut(settings, send, signal) {
    return post("rule-drafts", { name: this.#name.read() ?? "new rule", settings, send }, { signal });
  }

  /** @param {AbortSignal} signal */
  async #describe(signal) {
    try {
      // Without the targets, which may be half typed.
      const { description, warnings } = await this.#tryOut(
        { ...this.#settings(), targets: [] },
        false,
        signal,
      );
      setText(this.#sentence, description);
      setText(this.#warnings, warnings.join("\n"));
    } catch (error) {
      if (signal.aborted) return;
      const label = this.#form.fieldOf(error)?.label;
      setText(this.#sentence, "");
      setText(this.#warnings, `${label ? `${label}: ` : ""}${reasonOf(error)}`);
    }
  }

  async #test() {
    const settings = this.#settings();
    if (!settings.targets.length)
      throw new ApiError({ message: "add somewhere to send to.", field: "targets" });
    const { level, text } = testOutcome((await this.#tryOut(settings, true)).results);
    this.#form.say(level, text);
  }

  async #save() {
    try {
      await put(rulePath(this.#name.read()), this.#settings(), { version: this.#rule?.version ?? null });
    } catch (error) {
      if (!hasCode(error, "changed") && !hasCode(error, "exists")) throw error;
      if (!this.#rule) throw new ApiError({ message: "another rule has this name.", field: "name" });
      return this.#reload(true);
    }
    this.#leave("Saved, and in effect now.");
  }

  /** @param {boolean} isClash */
  async #reload(isClash) {
    this.#rule = await get(rulePath(this.#name.read()));
    if (isClash) this.#form.showClash(this.#storedValues());
    else this.#form.rebase(this.#storedValues());
    this.#draw();
  }

  async #delete() {
    const name = this.#name.read();
    if (
      !(await confirm(
        `Delete ${name}?`,
        "It sends no more alerts. To pause it, disarm it instead.",
        "Delete",
      ))
    )
      return;
    await remove(rulePath(name));
    this.#leave(`${name} is deleted.`);
  }

  /** @param {string} outcome */
  #leave(outcome) {
    toast(outcome);
    if (!this.#signal.aborted) location.replace(href("alerts"));
  }
}
