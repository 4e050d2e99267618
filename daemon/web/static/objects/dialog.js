// One object in full: its scene, its clip, its facts and its mark. The address says which is open.

import { get, getAll, messageOf } from "../core/api.js";
import { button } from "../core/controls.js";
import { arrange, fill, h, setText, whenChanged } from "../core/dom.js";
import { duration, percent } from "../core/format.js";
import { icon } from "../core/icons.js";
import { modal } from "../core/modal.js";
import { href, idFrom, leaveDialog, openDialog } from "../core/router.js";
import { isConnected, onStatus, status } from "../core/status.js";
import { renewable, repeat } from "../core/tasks.js";
import { ClipPlayer } from "./clip-player.js";
import { KeepButton } from "./keep.js";
import { MarkButtons, marksVersion } from "./marks.js";
import { isEndUnknown, isInView, secondsInZone, secondsPresent } from "./presence.js";
import { shareButton } from "./sharing.js";
import { StoredImageView } from "./stored-image.js";

/** @import { TrackedObject } from "../core/types.js" */

const REFRESH_MS = 1500;

/** @param {number} id */
export const openObject = (id) => openDialog({ object: String(id) });

export class ObjectDialog {
  element = modal("Object");
  /** @type {string | undefined} */
  #id;
  #nextSignal = renewable();

  constructor() {
    this.element.onclose = () => {
      if (this.#id === undefined || this.element.open) return;
      this.show(undefined);
      leaveDialog("object");
    };
  }

  /** @param {string | undefined} id */
  show(id) {
    if (id === this.#id) return;
    this.#id = id;
    const signal = this.#nextSignal();
    if (id === undefined) {
      this.element.close();
      fill(this.element);
    } else {
      fill(this.element, new Details(id, signal, () => this.element.close()).element);
      this.element.showModal();
    }
  }
}

class Details {
  #heading = h("h2", {}, "Object");
  #problem = h("p", { className: "error", role: "alert" });
  #scene = new StoredImageView("whole");
  #media = h("div", "media");
  #enlarge = button([], () => this.#toggleEnlarged(), "scene");
  #facts = h("dl", "facts");
  #actions = h("div", "actions");
  #markError = h("p", { className: "error", role: "alert" });
  #marks = new MarkButtons((message) => setText(this.#markError, message));
  #keep = new KeepButton((message) => setText(this.#markError, message));
  #timeline = h("a", "button", icon("timeline"), "Timeline");
  #noClip = "";
  /** @type {ClipPlayer | undefined} */
  #player;
  /** @type {TrackedObject | undefined} */
  #object;
  #share;
  #signal;

  /**
   * @param {string} id
   * @param {AbortSignal} signal
   * @param {() => void} close
   */
  constructor(id, signal, close) {
    this.#signal = signal;
    this.#share = shareButton(id);
    Object.assign(this.#enlarge, { ariaLabel: "Enlarge the scene", ariaPressed: "false" });
    const closer = Object.assign(button(icon("cross"), close, "square"), { ariaLabel: "Close" });
    const side = h("div", "side", this.#actions, this.#markError, this.#facts);
    const heading = h("div", "heading", this.#heading, closer);
    this.element = h("div", "details", heading, this.#problem, this.#media, side);
    this.#marks.element.addEventListener("click", () => setText(this.#markError, ""));
    if (idFrom(id)) repeat(() => this.#refresh(id), REFRESH_MS, signal);
    else setText(this.#problem, "This address names no object.");
    onStatus(() => this.#draw(), signal);
  }

  /** @param {string} id */
  async #refresh(id) {
    const version = marksVersion;
    try {
      /** @type {TrackedObject[]} */
      const [object] = await getAll(`objects?ids=${id}`, this.#signal);
      setText(this.#problem, object ? "" : "This object is no longer stored.");
      if (object && version === marksVersion) this.#object = object;
      if (object && !this.#player) await this.#lookForClip(object.id);
      this.#draw();
    } catch (error) {
      setText(this.#problem, messageOf(error));
    }
  }

  /** @param {number} id */
  async #lookForClip(id) {
    const { exists, reason } = await get(`objects/${id}/clip`, this.#signal);
    this.#noClip = reason && status.clips ? `None: ${reason}` : "";
    if (exists) this.#player = new ClipPlayer(`objects/${id}`, this.#signal);
  }

  /** The scene and the clip swap places. */
  #toggleEnlarged() {
    this.#enlarge.ariaPressed = String(this.#media.classList.toggle("scene-first"));
  }

  #draw() {
    const object = this.#object;
    if (!object) return;
    const name = `${object.identity ?? object.label} at ${object.camera}`;
    setText(this.#heading, name);
    this.#scene.update(object.scene ?? object.snapshot, {
      description: name,
      isScene: object.scene !== null,
    });
    this.#marks.update(object);
    this.#keep.update(object);
    this.#timeline.href = href("timeline", { camera: object.camera, time: String(object.start_time - 2) });
    this.#drawFacts([...factsOf(object), ...(this.#noClip ? [["Video", this.#noClip]] : [])]);
    const player = this.#player;
    if (player) arrange(this.#enlarge, [this.#scene.element]);
    arrange(this.#media, player ? [player.element, this.#enlarge] : [this.#scene.element]);
    arrange(this.#actions, [
      this.#marks.element,
      this.#keep.element,
      this.#share,
      ...(player ? [player.download, this.#timeline] : []),
    ]);
  }

  #drawFacts = whenChanged((/** @type {string[][]} */ facts) => {
    fill(this.#facts, ...facts.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));
  });
}

/** @param {TrackedObject} object */
function factsOf(object) {
  const zones = Object.keys(object.dwell).map((zone) => {
    const bound = isEndUnknown(object) && object.zones.includes(zone) ? "at least " : "";
    return `${zone} (${bound}${duration(secondsInZone(object, zone))})`;
  });
  const facts = [
    ["Appeared", new Date(1000 * object.start_time).toLocaleString([], { hourCycle: "h23" })],
    ["Stayed", stay(object)],
    ["Zones", zones.join(", ")],
    ["Alerts", object.alerts.join(", ")],
    ["Label", object.stationary ? `${object.label}, stationary` : object.label],
    object.triggered ? ["Cause", "A trigger"] : ["Top score", percent(object.top_score)],
    ["Id", String(object.id)],
    ["Stored", object.expired ? "Only as a mark; its events have expired" : ""],
  ];
  return facts.filter(([, value]) => value);
}

/** @param {TrackedObject} object */
function stay(object) {
  const time = duration(secondsPresent(object));
  if (isInView(object)) return `${time}, still in view`;
  if (object.cut_short) return `at least ${time}; sightd stopped meanwhile`;
  if (object.end_time !== null) return time;
  return isConnected() ? `at least ${time}` : `at least ${time}; no connection`;
}
