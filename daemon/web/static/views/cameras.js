// Settings: every camera, also those that are off.

import { apiUrl, cameraPath, getAll, messageOf, patch } from "../core/api.js";
import { emptyState, linkButton, stateToggle, title } from "../core/controls.js";
import { fill, h, KeyedList, setText, toast, whenChanged } from "../core/dom.js";
import { listed, moment } from "../core/format.js";
import { icon } from "../core/icons.js";
import { Loader } from "../core/loader.js";
import { href } from "../core/router.js";
import { cameraNamed, isConnected } from "../core/status.js";

/** @import { CameraSettings, View } from "../core/types.js" */

const REFRESH_MS = 3000;

/**
 * @param {AbortSignal} signal
 * @returns {View}
 */
export function camerasView(signal) {
  const empty = emptyState("No cameras yet", "Add one, and sightd starts to watch it at once.");
  const list = new KeyedList(
    h("div", "camera-list"),
    (name) => new CameraPanel(name, () => loader.refresh()),
    empty,
  );
  /** @type {Loader<CameraSettings[]>} */
  const loader = new Loader((cameras) => list.draw(cameras), REFRESH_MS, signal, getAll);
  loader.load("cameras");
  const add = linkButton([icon("plus"), "Add a camera"], href("add-camera"), "primary");
  return {
    element: h(
      "div",
      "narrow",
      h("div", "view-heading", title("Cameras"), add),
      loader.element,
      list.element,
    ),
    update() {
      for (const panel of list.parts) panel.drawState();
    },
  };
}

class CameraPanel {
  #picture = h("div", "thumbnail");
  #state = h("p");
  #about = h("p", "quiet");
  #enabled = stateToggle("On", "Off", (enabled) => this.#switch(enabled));
  #isEnabled = true;
  #zones;
  #name;
  #refresh;

  /**
   * @param {string} name
   * @param {() => Promise<void>} refresh
   */
  constructor(name, refresh) {
    this.#name = name;
    this.#refresh = refresh;
    this.#zones = linkButton([icon("setup"), "Zones"], href("setup", { camera: name }));
    const edit = linkButton([icon("settings"), "Edit"], href("camera", { camera: name }));
    this.element = h(
      "section",
      { className: "panel camera-settings", ariaLabel: name },
      this.#picture,
      h("div", "heading", h("h2", {}, name), this.#enabled.element),
      h("div", "summary", this.#state, this.#about),
      h("div", "buttons", edit, this.#zones),
    );
  }

  /** @param {CameraSettings} camera */
  update({ enabled, models, source }) {
    this.#isEnabled = enabled;
    this.#enabled.update(enabled);
    this.#zones.hidden = !enabled;
    setText(this.#about, `Looks for ${listed(models.map((model) => model.replace(/.*\//, "")))}\n${source}`);
    this.drawState();
  }

  drawState() {
    const camera = isConnected() ? cameraNamed(this.#name) : undefined;
    const state = camera?.state ?? (this.#isEnabled ? "unknown" : "disabled");
    const outage = camera?.state === "offline" ? ` since ${moment(camera.since)}: ${camera.reason}` : "";
    this.#state.className = `state ${state}`;
    setText(this.#state, state + outage);
    this.#drawPicture(state === "online");
  }

  #drawPicture = whenChanged((/** @type {boolean} */ isOnline) => {
    const none = () => fill(this.#picture, icon("live"));
    if (!isOnline) return none();
    fill(
      this.#picture,
      h("img", { src: apiUrl(cameraPath(this.#name, "picture.jpg")), alt: "", onerror: none }),
    );
  });

  /** @param {boolean} enabled */
  async #switch(enabled) {
    await patch(cameraPath(this.#name), { enabled }).catch((error) =>
      toast(`Not changed: ${messageOf(error)}`),
    );
    await this.#refresh();
  }
}
