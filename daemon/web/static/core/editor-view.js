// A view that loads something once and then edits it, so that nothing changes under the user's hands.

import { messageOf } from "./api.js";
import { button, emptyState } from "./controls.js";
import { fill, h, whenChanged } from "./dom.js";
import { renewable } from "./tasks.js";

/** @import { View } from "./types.js" */

/**
 * @param {string} param The parameter of the address that names what is edited.
 * @param {(name: string | undefined, signal: AbortSignal) => Promise<HTMLElement[]>} build
 * @returns {(signal: AbortSignal) => View}
 */
export function editorView(param, build) {
  return (viewSignal) => {
    const element = h("div", "narrow");
    const nextSignal = renewable(viewSignal);

    /** @param {string | undefined} name */
    async function load(name) {
      const signal = nextSignal();
      fill(element, h("p", "quiet", "Loading…"));
      const content = await build(name, signal).catch((error) => {
        const failure = emptyState("Not loaded", messageOf(error));
        failure.append(button("Try again", () => load(name)));
        return [failure];
      });
      if (!signal.aborted) fill(element, ...content);
    }

    const show = whenChanged(load);
    return { element, update: (params) => show(params[param]) };
  };
}
