// Asking before something is deleted.

import { hasCode } from "./api.js";
import { button } from "./controls.js";
import { h } from "./dom.js";
import { listed } from "./format.js";
import { modal, showOnce } from "./modal.js";

/**
 * Resolves to whether the user agreed.
 * @param {string} question
 * @param {string} consequence
 * @param {string} action The label of the button that agrees.
 * @returns {Promise<boolean>}
 */
export async function confirm(question, consequence, action) {
  const dialog = modal(question, "small");
  const cancel = button("Cancel", () => dialog.close());
  // The second click of a double click on what opened the dialog is no answer.
  const agree = button(action, ({ detail }) => detail < 2 && dialog.close("agreed"), "danger");
  const buttons = h("div", "buttons", cancel, agree);
  return (await showOnce(dialog, h("h2", {}, question), h("p", {}, consequence), buttons)) === "agreed";
}

/**
 * Sends a change. If alert rules name something that it deletes, the user is asked, and it is sent again with force.
 * Resolves to whether it was done.
 * @param {string} subject Such as "camera door".
 * @param {(force?: "true") => Promise<unknown>} send
 */
export async function confirmIfInUse(subject, send) {
  try {
    await send();
  } catch (error) {
    if (!hasCode(error, "in_use")) throw error;
    const rules = error.rules.length > 1 ? `rules ${listed(error.rules)} use` : `rule ${error.rules[0]} uses`;
    const consequence =
      "It will be taken out of every rule. A rule that watched nothing else is deleted too.";
    if (!(await confirm(`The alert ${rules} ${subject}`, consequence, "Go ahead"))) return false;
    await send("true");
  }
  return true;
}
