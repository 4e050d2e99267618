// The mode, in the header. It shows only once a rule or a camera belongs to a mode.

import { messageOf, put } from "../core/api.js";
import { button } from "../core/controls.js";
import { fill, h, toast } from "../core/dom.js";
import { isAdmin, onStatus, refreshStatus, status } from "../core/status.js";

/** @param {string} mode */
export const modeTitle = (mode) => mode.charAt(0).toUpperCase() + mode.slice(1);

/** @param {HTMLElement} element */
export function showModeSwitch(element) {
  /** @type {string | undefined} Shown at once, until the daemon has answered. */
  let wanted;
  /** @type {Map<string, HTMLElement>} */
  let buttons = new Map();
  const menu = h("select", { ariaLabel: "Mode", onchange: () => choose(menu.value) });

  /** @param {string} mode */
  async function choose(mode) {
    wanted = mode;
    draw();
    const problem = await put("mode", { mode }).then(
      ({ warning }) => warning,
      (error) => `Not switched: ${messageOf(error)}`,
    );
    if (problem) toast(problem);
    await refreshStatus();
    if (wanted === mode) wanted = undefined;
    draw();
  }

  function draw() {
    const { mode, modes = [], in_use: isInUse } = status.mode ?? {};
    element.hidden = !isInUse;
    if (!isAdmin()) return fill(element, h("span", "quiet", modeTitle(mode ?? "")));
    if (modes.join("\n") !== [...buttons.keys()].join("\n")) {
      buttons = new Map(modes.map((each) => [each, button(modeTitle(each), () => choose(each))]));
      fill(menu, ...modes.map((each) => h("option", { value: each }, modeTitle(each))));
      // The style sheet shows the menu where the buttons don't fit.
      element.dataset.letters = modes.join("").length > 24 ? "many" : modes.length > 2 ? "some" : "few";
      fill(element, ...buttons.values(), menu);
    }
    const shown = wanted ?? mode ?? "";
    for (const [each, control] of buttons) control.ariaPressed = String(each === shown);
    if (menu.value !== shown) menu.value = shown;
  }

  onStatus(draw);
}
