// Getting a draft out of the editor: Save and Copy TOML. The daemon checks it by the config's own rules.

import { cameraPath, messageOf, post } from "../core/api.js";
import { button, enable } from "../core/controls.js";
import { h, setText, toast } from "../core/dom.js";
import { cameraNamed, isConnected, refreshStatus } from "../core/status.js";
import { shapeName } from "../live/overlay.js";
import { missingFrom } from "./draft.js";

/** @import { Editing } from "./editing.js" */

export class Publishing {
  saveButton = button("Save", () => this.#attempt("Not saved", () => this.#save()), "primary");
  /** Says whether the draft is saved, or why not. */
  state = h("p", { className: "save-state", role: "status" });
  #discard = button("Discard changes", () => this.#editing.draft.reset());
  #copy = button("Copy TOML", () => this.#attempt("Not copied", () => this.#copyToml()));
  #toml = h("textarea", { ariaLabel: "TOML", rows: 7, readOnly: true, spellcheck: false });
  #copied = h("p", { role: "status" });
  #export = h("div", { className: "export", hidden: true }, this.#copied, this.#toml);
  #useConfig = button("Use the config's", () => this.#attempt("Not changed", () => this.#revert()));
  #overrideText = h("p");
  #override = h("div", "note", this.#overrideText, this.#useConfig);
  element = h(
    "div",
    "publishing",
    h("div", "buttons", this.#discard, this.#copy),
    this.#export,
    this.#override,
  );
  /** What went wrong last. It stands until the draft or the connection changes. */
  #error = "";
  #isBusy = false;
  #context = "";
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

  draw() {
    const { draft } = this.#editing;
    const context = JSON.stringify([draft.shapes, isConnected()]);
    if (context !== this.#context) {
      this.#context = context;
      this.#error = "";
      this.#export.hidden = true;
    }
    const [level, text] = this.#describeState();
    this.state.className = `save-state ${level}`;
    setText(this.state, text);
    enable(this.saveButton, draft.isChanged && !this.#isBusy);
    enable(this.#discard, draft.isChanged);
    this.#override.hidden = !cameraNamed(this.#camera)?.overridden_shapes;
    setText(
      this.#overrideText,
      `Shapes saved from this page override those in the config. ${this.#leftOut()}`,
    );
  }

  #describeState() {
    if (this.#isBusy) return ["quiet", "Waiting for sightd…"];
    if (this.#error) return ["error", this.#error];
    if (!isConnected()) return ["error", "No connection to sightd. Your draft is kept in this browser."];
    if (this.#editing.draft.isChanged)
      return ["warning", "Not saved yet. Your draft is kept in this browser."];
    return ["good", this.#editing.draft.shapes.length ? "These shapes are in effect." : "No shapes yet."];
  }

  /** A sentence that names the config's shapes that the draft doesn't have, if there are any. */
  #leftOut() {
    const camera = cameraNamed(this.#camera);
    const configured = camera?.overridden_shapes ?? camera?.shapes ?? [];
    const missing = missingFrom(this.#editing.draft.shapes, configured);
    const names = missing.map(
      (shape) => `${shape.kind === "mask" ? "its" : shape.kind} ${shapeName(shape, configured)}`,
    );
    return names.length ? `Left out of the config's shapes: ${names.join(", ")}.` : "";
  }

  /**
   * @param {string} failure
   * @param {() => Promise<void>} action
   */
  async #attempt(failure, action) {
    let error = "";
    this.#isBusy = true;
    this.draw();
    try {
      await action();
    } catch (cause) {
      error = `${failure}: ${messageOf(cause)}`;
    }
    this.#isBusy = false;
    this.draw();
    this.#error = error;
    this.draw();
  }

  /** The whole draft, with whatever the config has gained by now. */
  async #completeShapes() {
    await refreshStatus();
    this.#editing.finish();
    const { shapes, open } = this.#editing.draft;
    if (open) throw new Error(`${shapeName(open, shapes)} is unfinished. Add its corners, or delete it.`);
    return shapes;
  }

  async #save() {
    await post(cameraPath(this.#camera, "shapes"), { shapes: await this.#completeShapes() });
    await refreshStatus();
    toast("Saved, and in effect now.");
  }

  async #revert() {
    const configured = cameraNamed(this.#camera)?.overridden_shapes ?? [];
    await post(cameraPath(this.#camera, "shapes"), { shapes: null });
    this.#editing.draft.reset(configured);
    this.saveButton.focus();
    await refreshStatus();
    toast("The config's shapes are in effect again.");
  }

  async #copyToml() {
    const { toml } = await post(cameraPath(this.#camera, "toml"), { shapes: await this.#completeShapes() });
    this.#toml.value = toml;
    this.#export.hidden = false;
    const outcome = (await this.#toClipboard()) ? "Copied." : "Copy the selected text.";
    const advice = "In the config, it replaces the camera's header line and its old shapes.";
    setText(this.#copied, [outcome, this.#leftOut(), advice].filter(Boolean).join(" "));
    this.#export.scrollIntoView({ block: "nearest" });
  }

  async #toClipboard() {
    try {
      await navigator.clipboard.writeText(this.#toml.value);
      return true;
    } catch {
      // Over plain HTTP, browsers offer the Clipboard API only on loopback.
      this.#toml.select();
      return document.execCommand("copy");
    }
  }
}
