// The clip of an object, an alert or a visit. One that the browser can't play is converted on request.

import { apiUrl, cameraPath, get, messageOf, withQuery } from "../core/api.js";
import { button } from "../core/controls.js";
import { fill, h, setText } from "../core/dom.js";
import { fileTime } from "../core/format.js";
import { icon } from "../core/icons.js";
import { repeat } from "../core/tasks.js";

/** @import { Child } from "../core/dom.js" */

/**
 * @typedef {object} Clip
 * @property {string} url
 * @property {string} camera
 * @property {number} start_time
 * @property {number} offset Where `start_time` is in the file.
 * @property {boolean} is_partial
 */
/** @typedef {{camera: string, since: number, until?: number | null}} Visit */

const LEAD_IN_S = 2;
const REFRESH_MS = 2000;
export const EXPORT_TIMEOUT_MS = 3_600_000;

/**
 * The properties of a link that saves a clip.
 * @param {Clip} clip
 */
export const downloadOf = ({ url, camera, start_time: time, is_partial: isPartial }) => ({
  href: apiUrl(url),
  download: `${camera} ${fileTime(time)}${isPartial ? " partial" : ""}.mp4`,
});

export class ClipPlayer {
  element = h("div", { className: "clip", tabIndex: -1 });
  #downloadText = h("span");
  download = h("a", { className: "button", hidden: true }, icon("download"), this.#downloadText);
  #partial = h("p", { className: "partial", role: "status" });
  /** @type {{clip: Clip, video: HTMLVideoElement, isConverted: boolean} | undefined} */
  #shown;
  /** @type {Clip | undefined} */
  #latest;
  #path;
  #signal;
  #onEnded;

  /**
   * @param {string | Visit} subject The path of an object or an alert, or a visit.
   * @param {AbortSignal} signal
   * @param {{onEnded?: () => void}} [options] `onEnded` is called when all of the clip has been played.
   */
  constructor(subject, signal, { onEnded } = {}) {
    /** @type {(resource: string, convert: boolean) => string} */
    this.#path = (resource, convert) => {
      const query = { convert: convert ? 1 : undefined };
      if (typeof subject === "string") return withQuery(`${subject}/${resource}`, query);
      const period = { since: subject.since, until: subject.until ?? undefined, margins: 1 };
      return withQuery(cameraPath(subject.camera, resource), { ...period, ...query });
    };
    this.#signal = signal;
    this.#onEnded = onEnded;
    signal.addEventListener("abort", () => this.#shown?.video.pause());
    this.#load(false);
    repeat(() => this.#follow(), REFRESH_MS, signal);
  }

  /**
   * @param {boolean} convert
   * @param {number} [position] To go on from there, leaving the picture up meanwhile.
   */
  async #load(convert, position) {
    this.#shown = undefined;
    if (position === undefined) {
      const text = convert ? "Converting the clip…" : "Loading the clip…";
      this.#say(text, h("progress", { ariaLabel: "Progress" }));
    }
    /** @type {Clip} */
    let clip;
    try {
      clip = await get(this.#path("clip/export", convert), this.#signal, EXPORT_TIMEOUT_MS);
    } catch (error) {
      this.#offer(messageOf(error), "Try again", convert, position);
      return;
    }
    if (!convert) this.#offerDownload(clip);
    this.#play(clip, convert, position ?? Math.max(clip.offset - LEAD_IN_S, 0));
  }

  /** While more is being recorded the download grows, and so does the video once it reaches its end. */
  async #follow() {
    if (!this.#latest?.is_partial) return;
    const clip = await get(this.#path("clip", false), this.#signal).catch(() => undefined);
    if (clip?.exists) this.#offerDownload(clip);
    if (this.#shown?.video.ended) this.#goOn();
  }

  #goOn() {
    if (!this.#shown || !this.#latest) return;
    const { clip, video, isConverted } = this.#shown;
    if (endOf(this.#latest) > endOf(clip)) this.#load(isConverted, video.currentTime);
    else if (!this.#latest.is_partial) this.#onEnded?.();
  }

  /** @param {Clip} clip */
  #offerDownload(clip) {
    this.#latest = clip;
    Object.assign(this.download, downloadOf(clip), { hidden: false });
    setText(this.#downloadText, clip.is_partial ? "Download so far" : "Download clip");
    setText(this.#partial, clip.is_partial ? "Still recording" : "");
  }

  /**
   * @param {Clip} clip
   * @param {boolean} isConverted
   * @param {number} position
   */
  #play(clip, isConverted, position) {
    const video = h("video", { controls: true, autoplay: true, muted: true, playsInline: true });
    video.muted = this.element.querySelector("video")?.muted ?? true;
    const onUnplayable = () =>
      this.#offer("This browser cannot play the camera's video format.", "Convert", true);
    video.onerror = () => {
      if (isConverted || video.videoWidth || video.error?.code === MediaError.MEDIA_ERR_NETWORK) {
        this.#offer("The clip could not be played.", "Try again", isConverted, video.currentTime);
      } else {
        onUnplayable();
      }
    };
    // With a sound track that it knows, a browser plays that alone and reports no error.
    video.onloadedmetadata = () => video.videoWidth || onUnplayable();
    video.onended = () => this.#goOn();
    video.src = `${apiUrl(clip.url)}#t=${position.toFixed(1)}`;
    this.#shown = { clip, video, isConverted };
    this.#replace(video, this.#partial);
  }

  /**
   * @param {string} text
   * @param {string} action
   * @param {boolean} convert
   * @param {number} [position]
   */
  #offer(text, action, convert, position) {
    this.#say(
      text,
      button(action, () => this.#load(convert, position), "primary"),
    );
  }

  /**
   * @param {string} text
   * @param {Child} control
   */
  #say(text, control) {
    this.#replace(h("div", { className: "notice", role: "status" }, h("p", {}, text), control));
  }

  /** @param {HTMLElement[]} content */
  #replace(...content) {
    if (this.element.contains(document.activeElement)) this.element.focus();
    fill(this.element, ...content);
  }
}

/** @param {Clip} clip */
const endOf = ({ url }) => Number(new URLSearchParams(url.split("?")[1]).get("until"));
