// A link that is shown to be copied.

import { button } from "./controls.js";
import { h, setText } from "./dom.js";

/** @param {string} link */
export function linkBox(link) {
  const input = h("input", { value: link, readOnly: true, ariaLabel: "Link", onfocus: () => input.select() });
  const copy = button(
    "Copy",
    async () => setText(copy, (await copyFrom(input)) ? "Copied" : "Not copied"),
    "primary",
  );
  return h("div", "link-box", input, copy);
}

/** @param {HTMLInputElement} input */
async function copyFrom(input) {
  try {
    await navigator.clipboard.writeText(input.value);
    return true;
  } catch {
    // Over plain HTTP, browsers offer the Clipboard API only on loopback.
    input.select();
    return document.execCommand("copy");
  }
}
