// Values that were set on the page and override the config file's.

import { remove, withQuery } from "../core/api.js";
import { confirmIfInUse } from "../core/confirm.js";
import { button } from "../core/controls.js";
import { fill } from "../core/dom.js";

/** @import { Form } from "../core/form.js" */

/** @param {string} key Of a saved change. */
export const revertChange = (key) =>
  confirmIfInUse("something that this takes away", (force) =>
    remove(withQuery("config/changes", { key, force })),
  );

/**
 * Says in `note` that a value overrides the config file's, with a button that goes back.
 * @param {HTMLElement} note
 * @param {string | undefined} key Of the saved change, if there is one.
 * @param {Form} form
 * @param {() => Promise<unknown>} reload
 */
export function markOverride(note, key, form, reload) {
  if (!key) return fill(note);
  const revert = async () => (await revertChange(key)) && reload();
  fill(
    note,
    "Overrides the config file.",
    button("Use the file's", () => form.attempt("Not changed", revert), "text"),
  );
}

/**
 * @param {Form} form
 * @param {string} table Such as "cameras.door".
 * @param {string[]} overrides The keys of the saved changes.
 * @param {() => Promise<unknown>} reload
 */
export function markOverrides(form, table, overrides, reload) {
  for (const { note, key } of form.fields) {
    markOverride(
      note,
      overrides.find((each) => each === `${table}.${key}`),
      form,
      reload,
    );
  }
}
