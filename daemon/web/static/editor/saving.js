// Putting a draft into effect, and saying how it stands to what is in effect.

import { cameraPath, get, hasCode, messageOf, put, withQuery } from "../core/api.js";
import { confirmIfInUse } from "../core/confirm.js";
import { button, enable } from "../core/controls.js";
import { h, setText, toast, whenChanged } from "../core/dom.js";
import { cameraNamed, isConnected, refreshStatus } from "../core/status.js";
import { shapeName } from "../live/overlay.js";

/** @import { Shape } from "../core/types.js" */
/** @import { Editing } from "./editing.js" */

export class Saving {
  saveButton = button("Save", () => this.#save(), "primary");
  /** Says whether the draft is saved, or why not. */
  state = h("p", { className: "save-state", role: "status" });
  clashes = h("p", { className: "note clash", role: "alert" });
  #discard = button("Discard changes", () => this.#editing.draft.reset());
  #useFile = button("Use the config file's", () => this.#revert());
  #override = h(
    "div",
    { className: "note", hidden: true },
    "These shapes override the config file's.",
    this.#useFile,
  );
  element = h("div", "saving", this.#discard, this.#override);
  /** @type {Shape[] | null} The config file's, if those in effect differ. */
  #fileShapes = null;
  /** Of the shapes on which the draft is based. */
  #version = "";
  /** What went wrong last. It stands until the draft or the connection changes. */
  #error = "";
  #context = "";
  #isSaving = false;
  #camera;
  #editing;

  /**
   * @param {string} camera
   * @param {Editing} editing
   */
  constructor(camera, editing) {
    this.#camera = camera;
    this.#editing = editing;
  }

  /** Not while saving, when the status may be from before or after. */
  takeStatus() {
    const camera = cameraNamed(this.#camera);
    if (!camera || !isConnected() || this.#isSaving) return;
    this.#version = camera.shapes_version;
    this.#editing.draft.rebase(camera.shapes);
    this.#loadFileShapes(this.#version);
  }

  #loadFileShapes = whenChanged(async (/** @type {string} */ version) => {
    const answer = await get(cameraPath(this.#camera, "shapes")).catch(() => null);
    if (version === this.#version) this.#fileShapes = answer?.file_shapes;
    this.draw();
  });

  draw() {
    const { draft } = this.#editing;
    const context = JSON.stringify([draft.shapes, isConnected()]);
    if (context !== this.#context) this.#error = "";
    this.#context = context;
    const [level, text] = this.#describeState();
    this.state.className = `save-state ${level}`;
    setText(this.state, text);
    setText(this.clashes, draft.clashes.join(" "));
    enable(this.saveButton, draft.isChanged && !this.#isSaving);
    enable(this.#discard, draft.isChanged);
    this.#override.hidden = !this.#fileShapes?.length;
  }

  #describeState() {
    const { draft } = this.#editing;
    if (this.#isSaving) return ["quiet", "Saving…"];
    if (this.#error) return ["error", this.#error];
    if (!isConnected()) return ["error", "No connection to sightd. Your draft is kept in this browser."];
    if (draft.isChanged) return ["warning", "Not saved yet. Your draft is kept in this browser."];
    return ["good", draft.shapes.length ? "These shapes are in effect." : "No shapes yet."];
  }

  async #save() {
    this.#editing.finish();
    this.#isSaving = true;
    this.draw();
    let problem = "";
    try {
      if (await this.#send()) toast("Saved, and in effect now.");
    } catch (error) {
      problem = hasCode(error, "changed")
        ? "someone else has just saved. Check the shapes, and save again."
        : messageOf(error);
    }
    await refreshStatus();
    this.#isSaving = false;
    this.takeStatus();
    this.draw();
    this.#error = problem && `Not saved: ${problem}`;
    this.draw();
  }

  /** Returns whether it was saved. */
  async #send() {
    const { draft } = this.#editing;
    const { shapes, open } = draft;
    if (open) throw new Error(`${shapeName(open, shapes)} is unfinished. Add its corners, or delete it.`);
    const body = shapes.map((shape) => {
      const { kind, name, points, dwell, labels } = shape;
      const oldName = draft.nameInEffect(shape);
      return { kind, name, points, dwell, labels, renamed_from: oldName === name ? undefined : oldName };
    });
    const version = this.#version;
    const isSaved = await confirmIfInUse("a zone or line that you deleted", (force) =>
      put(withQuery(cameraPath(this.#camera, "shapes"), { force }), { shapes: body }, { version }),
    );
    if (isSaved) draft.markSaved(shapes);
    return isSaved;
  }

  #revert() {
    this.#editing.draft.reset(this.#fileShapes ?? []);
    this.saveButton.focus();
    this.#save();
  }
}
