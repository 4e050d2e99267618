// Settings: all that was set on the page, which lies over the config file.

import { messageOf } from "../core/api.js";
import { confirm } from "../core/confirm.js";
import { button, title } from "../core/controls.js";
import { fill, h, toast, whenChanged } from "../core/dom.js";
import { Loader } from "../core/loader.js";
import { revertChange } from "../settings/overrides.js";

/** @import { View } from "../core/types.js" */

/** @typedef {{key: string, text: string, set_aside: string | null}} Change */

const REFRESH_MS = 5000;
const INTRODUCTION =
  "What you set on this page is saved apart from the config file, and overrides it. sightd never writes the file.";

/**
 * @param {AbortSignal} signal
 * @returns {View}
 */
export function changesView(signal) {
  const list = h("ul", "rows-list");
  const draw = whenChanged((/** @type {{changes: Change[]} | undefined} */ config) => {
    const none = config?.changes.length === 0 && h("li", "quiet", "Nothing has been set on the page.");
    fill(list, ...(config?.changes ?? []).map(itemOf), none);
  });
  const loader = new Loader(draw, REFRESH_MS, signal);

  /** @param {Change} change */
  function itemOf({ key, text, set_aside: setAside }) {
    const undo = Object.assign(
      button("Undo", () => revert(key)),
      { ariaLabel: `Undo ${key}` },
    );
    return h(
      "li",
      {},
      h(
        "div",
        {},
        h("code", {}, text.replaceAll("; ", "\n")),
        setAside && h("p", "warning", `Not in effect: ${setAside}`),
      ),
      undo,
    );
  }

  /** @param {string} key */
  async function revert(key) {
    const consequence =
      "It goes back to what the config file says. If the file doesn't have it, it is removed.";
    if (!(await confirm("Undo this change?", consequence, "Undo"))) return;
    await revertChange(key).catch((error) => toast(`Not undone: ${messageOf(error)}`));
    await loader.refresh();
  }

  loader.load("config");
  const panel = h("section", "panel", h("p", "quiet", INTRODUCTION), loader.element, list);
  return { element: h("div", "narrow", h("div", "view-heading", title("Changes")), panel), update() {} };
}
