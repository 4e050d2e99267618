// Values that were set on the page and override the config file's.

import { remove, withQuery } from "../core/api.js";
import { button } from "../core/controls.js";
import { fill } from "../core/dom.js";

/** @import { Form } from "../core/form.js" */

/** @param {string} key Dotted, as in the config file. */
export const revertChange = (key) => remove(withQuery("config/changes", { key }));

/** @param {string[]} parts */
const dotted = (parts) =>
  parts.map((part) => (/^[\w-]+$/.test(part) ? part : JSON.stringify(part))).join(".");

/**
 * Marks the fields whose values override the config file's, each with a button that goes back.
 * @param {Form} form
 * @param {string[]} table Such as `["cameras", "door"]`.
 * @param {string[]} overrides Keys of that table.
 * @param {() => Promise<unknown>} reload
 */
export function markOverrides(form, table, overrides, reload) {
  for (const field of form.fields) {
    const revert = async () => {
      await revertChange(dotted([...table, field.key]));
      await reload();
      field.focus();
    };
    const back = button("Use the file's", () => form.attempt("Not changed", revert), "text");
    fill(field.note, ...(overrides.includes(field.key) ? ["Overrides the config file.", back] : []));
  }
}
