// Settings: who has a link to this page, or a token for the API, and the address for links in alerts.

import { get, getAll, messageOf, patch, post, remove } from "../core/api.js";
import { confirm } from "../core/confirm.js";
import { button, title } from "../core/controls.js";
import { fill, h, toast, whenChanged } from "../core/dom.js";
import { choiceField, textField } from "../core/fields.js";
import { Form, fieldRow, formSection } from "../core/form.js";
import { moment } from "../core/format.js";
import { linkBox } from "../core/link-box.js";
import { Loader } from "../core/loader.js";

/** @import { View } from "../core/types.js" */

/** @typedef {{name: string, role: string, created: number}} Token */

const REFRESH_MS = 5000;
const ROLES =
  "A viewer sees video, objects and counts, and changes nothing. An admin can do all that you can.";
const OWN_LINK = "The link that sightd prints is an admin's, and is not listed. To replace it, run ";

/**
 * @param {AbortSignal} signal
 * @returns {View}
 */
export function accessView(signal) {
  const list = h("ul", "rows-list");
  const created = h("div", { className: "note", hidden: true, tabIndex: -1 });
  const name = textField("name", "For whom", { required: true, maxLength: 64, placeholder: "Shop staff" });
  const role = choiceField("role", "Role", [
    ["viewer", "Viewer"],
    ["admin", "Admin"],
  ]);
  const form = new Form([name, role], "Make a link", add, "Not made");

  const draw = whenChanged((/** @type {Token[] | undefined} */ tokens) => {
    fill(
      list,
      ...(tokens ?? []).map(itemOf),
      tokens?.length === 0 && h("li", "quiet", "Nobody else has a link."),
    );
  });
  const loader = new Loader(draw, REFRESH_MS, signal, getAll);

  /** @param {Token} token */
  function itemOf(token) {
    const revoker = Object.assign(
      button("Revoke", () => revoke(token.name), "danger"),
      { ariaLabel: `Revoke ${token.name}` },
    );
    const about = h("p", "quiet", `${token.role}, since ${moment(token.created)}`);
    return h("li", {}, h("div", {}, h("strong", {}, token.name), about), revoker);
  }

  async function add() {
    const token = await post("tokens", form.values);
    form.load({});
    const link = new URL(`../${token.path}`, location.href).href;
    const advice = "It is shown only this once. For a program, the token is the link's last part.";
    fill(created, h("strong", {}, `The link for ${token.name}`), linkBox(link), advice);
    Object.assign(created, { hidden: false, title: token.name }).focus();
    await loader.refresh();
  }

  /** @param {string} holder */
  async function revoke(holder) {
    if (
      !(await confirm(
        `Revoke the link for ${holder}?`,
        "It stops working at once, also where it is open.",
        "Revoke",
      ))
    )
      return;
    try {
      await remove(`tokens/${encodeURIComponent(holder)}`);
      if (created.title === holder) created.hidden = true;
    } catch (error) {
      toast(`Not revoked: ${messageOf(error)}`);
    }
    await loader.refresh();
  }

  const address = textField("public_url", "The page's address", {
    placeholder: location.origin,
    hint: "As your phone reaches it, without the token. Each alert then has a link to its clip, for a day.",
  });
  const addressForm = new Form([address], "Save", async () => {
    addressForm.load(await patch("settings", addressForm.values));
    toast("Saved, and in effect now.");
  });
  get("settings", signal).then(
    (settings) => {
      addressForm.load(settings);
      addressForm.element.append(formSection("Links in alerts", address, addressForm.footer()));
    },
    (error) => fill(addressForm.element, h("p", "error", `Not loaded: ${messageOf(error)}`)),
  );

  loader.load("tokens");
  form.element.append(
    formSection("Give someone a link", h("p", "quiet", ROLES), fieldRow(name, role), form.footer(), created),
  );
  const ownLink = h("p", "hint", OWN_LINK, h("code", {}, "sightd page --new-token"), ".");
  const links = formSection("Links", loader.element, list, ownLink);
  return {
    element: h(
      "div",
      "narrow",
      h("div", "view-heading", title("Access")),
      form.element,
      links,
      addressForm.element,
    ),
    update() {},
  };
}
