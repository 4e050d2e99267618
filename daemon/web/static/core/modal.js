// What every dialog shares.

import { h } from "./dom.js";

/**
 * A dialog that a click beside it closes.
 * @param {string} label
 * @param {string} [className]
 */
export function modal(label, className = "") {
  const dialog = h("dialog", { ariaLabel: label, className });
  let isPressOutside = false;
  dialog.onpointerdown = ({ target }) => {
    isPressOutside = target === dialog;
  };
  dialog.onclick = ({ target, detail }) => {
    // The second click of a double click on what opened it lands on the backdrop.
    if (target === dialog && isPressOutside && detail < 2) dialog.close();
  };
  return dialog;
}

/**
 * Show a dialog that is thrown away when it closes. Resolves to its return value.
 * @param {HTMLDialogElement} dialog
 * @param {HTMLElement[]} content
 * @returns {Promise<string>}
 */
export function showOnce(dialog, ...content) {
  dialog.append(h("div", "panel", ...content));
  document.body.append(dialog);
  dialog.showModal();
  addEventListener("popstate", () => dialog.close(), { once: true });
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue);
    };
  });
}

/** When the first click of a double click closes a dialog, the second must not reach what lay beneath. */
export function absorbDoubleClicks() {
  /** @type {HTMLDialogElement | null} */
  let clicked = null;
  /** @param {MouseEvent} event */
  const onClick = (event) => {
    if (event.detail > 1 && clicked && !clicked.open) {
      event.preventDefault();
      event.stopPropagation();
    } else {
      clicked = event.target instanceof Element ? event.target.closest("dialog") : null;
    }
  };
  addEventListener("click", onClick, { capture: true });
}
