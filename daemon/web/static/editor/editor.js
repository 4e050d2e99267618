// The editor of one camera's zones, lines and masks.

import { button, enable } from "../core/controls.js";
import { h, setText } from "../core/dom.js";
import { icon } from "../core/icons.js";
import { cameraNamed, onStatus } from "../core/status.js";
import { LiveImage } from "../live/live-image.js";
import { Draft } from "./draft.js";
import { Editing } from "./editing.js";
import { Saving } from "./saving.js";
import { ShapeList } from "./shape-list.js";
import { Surface } from "./surface.js";

/** @import { CameraStatus, Shape } from "../core/types.js" */

const HINTS = {
  zone: "Mark each corner, then press Finish. An object is in a zone when its feet are.",
  line: "Mark the two ends. Feet that cross the line are counted as in or out.",
  mask: "Mark each corner, then press Finish. Nothing is detected inside a mask.",
  selected: "Drag a corner to move it, or a dot on an edge to add one.",
  idle: "A zone names a place, a line counts crossings, and a mask hides an area.",
};
const KEYS = {
  drawing:
    "Arrow keys move the cross, faster with Shift. Space adds a corner, Enter finishes, Escape cancels.",
  selected: "Space picks the next corner, and arrow keys move it. + adds a corner, Delete removes one.",
  idle: "Add a shape, or choose one from the list.",
};

/**
 * @param {CameraStatus} camera
 * @param {AbortSignal} signal
 */
export function editor({ id, name, shapes }, signal) {
  const draft = new Draft(id, shapes, signal);
  const editing = new Editing(draft);
  const image = new LiveImage(name, signal);
  const surface = new Surface(editing, signal);
  const list = new ShapeList(editing);
  const saving = new Saving(name, editing);

  /**
   * @param {Shape["kind"]} kind
   * @param {string} label
   */
  function addButton(kind, label) {
    const begin = () => {
      editing.begin(kind);
      surface.element.focus({ preventScroll: true });
    };
    return Object.assign(button([icon("plus"), label], begin, kind), { ariaLabel: `Add ${kind}` });
  }

  // Every button keeps its place, so that a double click never reaches a second one.
  const finish = button("Finish", () => editing.finish(), "primary");
  const undo = button("Undo", () => draft.undo());
  const redo = button("Redo", () => draft.redo());
  const remove = button("Delete", () => editing.remove());
  const adders = [addButton("zone", "Zone"), addButton("line", "Line"), addButton("mask", "Mask")];
  const toolbar = h("div", "toolbar", ...adders, finish, undo, redo, remove, saving.saveButton);
  const hint = h("p", { id: "editor-hint", ariaLive: "polite" });
  const keys = h("p", { id: "editor-keys" });

  function drawPanel() {
    enable(finish, editing.canFinish);
    enable(undo, draft.canUndo);
    enable(redo, draft.canRedo);
    enable(remove, editing.shape);
    const mode = editing.shape ? "selected" : "idle";
    setText(hint, HINTS[draft.open?.kind ?? mode]);
    setText(keys, KEYS[draft.open ? "drawing" : mode]);
    list.draw(cameraNamed(name)?.labels ?? []);
    saving.draw();
  }

  draft.addEventListener("change", () => {
    surface.draw();
    drawPanel();
  });
  onStatus(() => {
    saving.takeStatus();
    drawPanel();
  }, signal);
  addEventListener("keydown", (event) => onUndoKey(event, draft), { signal });

  image.frame.append(surface.element, keys);
  const panel = h("div", "panel", toolbar, saving.state, saving.clashes, hint, list.element, saving.element);
  return h("div", "editor", image.element, panel);
}

/**
 * @param {KeyboardEvent} event
 * @param {Draft} draft
 */
function onUndoKey(event, draft) {
  const key = event.key.toLowerCase();
  if (!(event.ctrlKey || event.metaKey) || !["y", "z"].includes(key)) return;
  event.preventDefault();
  if (key === "y" || event.shiftKey) draft.redo();
  else draft.undo();
}
