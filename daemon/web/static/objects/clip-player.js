// An object's clip. One that the browser can't play is converted on request.

import { apiUrl, get, messageOf } from "../core/api.js";
import { button } from "../core/controls.js";
import { fill, h } from "../core/dom.js";
import { fileTime } from "../core/format.js";
import { icon } from "../core/icons.js";

/** @import { Child } from "../core/dom.js" */

/** @typedef {{url: string, camera: string, start_time: number, offset: number}} Clip */

const LEAD_IN_S = 2;
const EXPORT_TIMEOUT_MS = 3_600_000;

export class ClipPlayer {
  element = h("div", { className: "clip", tabIndex: -1 });
  download = h("a", { className: "button", hidden: true }, icon("download"), "Download clip");
  #objectId;
  #signal;

  /**
   * @param {number} objectId
   * @param {AbortSignal} signal
   */
  constructor(objectId, signal) {
    this.#objectId = objectId;
    this.#signal = signal;
    signal.addEventListener("abort", () => this.element.querySelector("video")?.pause());
    this.#load(false);
  }

  /** @param {boolean} convert */
  async #load(convert) {
    this.#say(
      convert ? "Converting the clip…" : "Loading the clip…",
      h("progress", { ariaLabel: "Progress" }),
    );
    /** @type {Clip} */
    let clip;
    try {
      clip = await get(`objects/${this.#objectId}/clip/export?convert=${convert}`, this.#signal, EXPORT_TIMEOUT_MS);
      clip.url = apiUrl(clip.url);
    } catch (error) {
      this.#offer(messageOf(error), "Try again", convert);
      return;
    }
    const name = `${clip.camera} ${fileTime(clip.start_time)}.mp4`;
    if (!convert) Object.assign(this.download, { href: clip.url, download: name, hidden: false });
    this.#play(clip, convert);
  }

  /**
   * @param {Clip} clip
   * @param {boolean} isConverted
   */
  #play({ url, offset }, isConverted) {
    const video = h("video", { controls: true, autoplay: true, muted: true, playsInline: true });
    const onUnplayable = () =>
      this.#offer("This browser cannot play the camera's video format.", "Convert", true);
    video.onerror = () => {
      if (isConverted || video.error?.code === MediaError.MEDIA_ERR_NETWORK) {
        this.#offer("The clip could not be played.", "Try again", isConverted);
      } else {
        onUnplayable();
      }
    };
    // With a sound track that it knows, a browser plays that alone and reports no error.
    video.onloadedmetadata = () => video.videoWidth || onUnplayable();
    video.src = `${url}#t=${Math.max(offset - LEAD_IN_S, 0).toFixed(1)}`;
    this.#replace(video);
  }

  /**
   * @param {string} text
   * @param {string} action
   * @param {boolean} convert
   */
  #offer(text, action, convert) {
    this.#say(
      text,
      button(action, () => this.#load(convert), "primary"),
    );
  }

  /**
   * @param {string} text
   * @param {Child} control
   */
  #say(text, control) {
    this.#replace(h("div", { className: "notice", role: "status" }, h("p", {}, text), control));
  }

  /** @param {HTMLElement} content */
  #replace(content) {
    if (this.element.contains(document.activeElement)) this.element.focus();
    fill(this.element, content);
  }
}
