// Zones: drawing a camera's zones, lines and masks.

import { backHeading, emptyState, Menu, title } from "../core/controls.js";
import { fill, h, whenChanged } from "../core/dom.js";
import { href, navigate } from "../core/router.js";
import { cameraNamed, cameraNames } from "../core/status.js";
import { renewable } from "../core/tasks.js";
import { editor } from "../editor/editor.js";

/** @import { View } from "../core/types.js" */

/**
 * @param {AbortSignal} signal
 * @returns {View}
 */
export function setupView(signal) {
  const menu = new Menu("Camera", (camera) => navigate({ camera }));
  const content = h("div");
  const nextSignal = renewable(signal);

  const drawEditor = whenChanged((/** @type {string | undefined} */ name) => {
    const camera = cameraNamed(name);
    const editorSignal = nextSignal();
    fill(
      content,
      camera
        ? editor(camera, editorSignal)
        : emptyState("No such camera", "Choose one above. A camera that is off has no picture to draw on."),
    );
  });

  return {
    element: h("div", "setup", backHeading(title("Zones"), href("cameras"), menu.element), content),
    update({ camera = cameraNames()[0] }) {
      menu.update(cameraNames(), camera);
      drawEditor(cameraNamed(camera)?.name);
    },
  };
}
