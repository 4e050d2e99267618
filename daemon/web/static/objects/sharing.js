// Making a link that shows one object to someone who has no other access.

import { post } from "../core/api.js";
import { button } from "../core/controls.js";
import { fill, h } from "../core/dom.js";
import { choiceField } from "../core/fields.js";
import { Form } from "../core/form.js";
import { moment } from "../core/format.js";
import { icon } from "../core/icons.js";
import { linkBox } from "../core/link-box.js";
import { modal, showOnce } from "../core/modal.js";

const SCOPE =
  "Anyone with the link who can reach sightd sees this object's picture and clip, and nothing else.";

/** @param {string} objectId */
export const shareButton = (objectId) =>
  button([icon("share"), "Share"], () => share(objectId), "admin-only");

/** @param {string} objectId */
function share(objectId) {
  const dialog = modal("Share", "small");
  const hours = choiceField("hours", "The link works for", [
    [24, "A day"],
    [1, "An hour"],
    [7 * 24, "A week"],
    [30 * 24, "30 days"],
  ]);
  const form = new Form([hours], "Make a link", make, "Not made");

  async function make() {
    const { url, expires } = await post(`objects/${objectId}/share`, form.values);
    const done = button("Done", () => dialog.close());
    fill(form.element, linkBox(url), h("p", "quiet", `It works until ${moment(expires)}.`), done);
    form.element.querySelector("button")?.focus();
  }

  form.element.append(hours.element, form.footer(button("Cancel", () => dialog.close())));
  showOnce(dialog, h("h2", {}, "Share"), h("p", "quiet", SCOPE), form.element);
}
