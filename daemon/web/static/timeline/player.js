// Plays a camera's stored video from any Unix time on, one playlist after another.

import { apiUrl, cameraPath, get, messageOf, withQuery } from "../core/api.js";
import { h } from "../core/dom.js";
import { now } from "../core/status.js";
import { renewable } from "../core/tasks.js";

/** @import Hls from "../vendor/hls.light.min.js" */

/**
 * @typedef {{kind: "loading" | "video"}
 *   | {kind: "gap", reason: string, next: number | null}
 *   | {kind: "failed", reason: string}} PlayerState
 */

const KEYFRAMES_FROM_SPEED = 8;
/** Video this recent may not have been written yet. */
export const PRESENT_S = 6;
const SCRUB_MS = 500;
const RETRY_MS = 2000;
const BUFFER_S = 12;
/** So that the playlist that has just ended is not found again. */
const STEP_S = 0.05;

export class Player {
  video = h("video", { muted: true, playsInline: true, disableRemotePlayback: true });
  /** The last picture, shown behind the video while the next one loads. */
  still = h("canvas");
  camera = "";
  speed = 1;
  isPlaying = true;
  /** @type {PlayerState} */
  state = { kind: "loading" };
  /** @type {Hls | undefined} */
  #hls;
  /** @type {{start: number, end: number} | undefined} The playlist that is attached. */
  #playlist;
  #wanted = 0;
  /** @type {Set<string>} The codecs that this browser has failed to play. */
  #unplayable = new Set();
  /** @type {number | undefined} */
  #loadingFor;
  #nextSignal;
  #onChange;
  #onSkip;

  /**
   * @param {() => void} onChange
   * @param {(seconds: number, reason: string) => void} onSkip Playing has gone on after a gap.
   * @param {AbortSignal} signal
   */
  constructor(onChange, onSkip, signal) {
    this.#onChange = onChange;
    this.#onSkip = onSkip;
    this.#nextSignal = renewable(signal);
    signal.addEventListener("abort", () => this.#detach());
    this.video.ontimeupdate = onChange;
    this.video.onended = () => this.#goOn();
    this.video.oncanplay = () => this.#playlist && this.#setState({ kind: "video" });
  }

  /** The Unix time of the picture. */
  get time() {
    const hasPicture = this.#playlist && this.state.kind === "video";
    return hasPicture ? (this.#playlist?.start ?? 0) + this.video.currentTime : this.#wanted;
  }

  /**
   * @param {number} time
   * @param {string} [camera]
   */
  seek(time, camera = this.camera) {
    const isSameCamera = camera === this.camera;
    const playlist = isSameCamera && this.state.kind === "video" ? this.#playlist : undefined;
    this.camera = camera;
    this.#wanted = time;
    if (playlist && playlist.start <= time && time < playlist.end) {
      this.video.currentTime = time - playlist.start;
    } else if (!(isSameCamera && this.#loadingFor)) {
      this.#load(time);
    }
    if (!isSameCamera) this.still.width = 0;
    this.#onChange();
  }

  /** A drag asks many times a second. Each load gets a moment to show its picture before the next. */
  #catchUp() {
    const isOutdated = this.#loadingFor && this.#loadingFor !== this.#wanted;
    this.#loadingFor = undefined;
    if (isOutdated) this.seek(this.#wanted);
  }

  /** @param {boolean} isPlaying */
  setPlaying(isPlaying) {
    this.isPlaying = isPlaying;
    if (!isPlaying) this.video.pause();
    else if (this.video.ended) this.#goOn();
    else if (this.#playlist) this.#resume();
    this.#onChange();
  }

  /** @param {number} speed */
  setSpeed(speed) {
    const needsOtherFrames = speed >= KEYFRAMES_FROM_SPEED !== this.speed >= KEYFRAMES_FROM_SPEED;
    this.speed = speed;
    this.video.defaultPlaybackRate = this.video.playbackRate = speed;
    if (needsOtherFrames) this.reload();
  }

  /** @param {boolean} hasSound Sound is loaded only on request, since a hole in it stalls the picture. */
  setSound(hasSound) {
    this.video.muted = !hasSound;
    this.reload();
  }

  reload() {
    this.#load(this.time);
  }

  #goOn() {
    if (this.#playlist && this.isPlaying) this.#load(this.#playlist.end + STEP_S, true);
  }

  /**
   * @param {number} time
   * @param {boolean} [skipsGap]
   */
  async #load(time, skipsGap = false) {
    const signal = this.#nextSignal();
    this.#wanted = time;
    this.#playlist = undefined;
    this.#loadingFor = time;
    setTimeout(() => signal.aborted || this.#catchUp(), SCRUB_MS);
    this.#holdPicture();
    this.video.pause();
    this.#setState({ kind: "loading" });
    const query = {
      time,
      sound: Number(!this.video.muted),
      keyframes: Number(this.speed >= KEYFRAMES_FROM_SPEED),
    };
    let playback;
    let library;
    try {
      [playback, library] = await Promise.all([
        get(withQuery(cameraPath(this.camera, "playback"), query), signal),
        import("../vendor/hls.light.min.js"),
      ]);
    } catch (error) {
      if (!signal.aborted) this.#fail(messageOf(error));
      return;
    }
    if (signal.aborted) return;
    if (playback.url) {
      this.#attach(library.default, playback, time, signal);
    } else if (skipsGap && playback.next_video) {
      this.#onSkip(playback.next_video - time, playback.reason);
      this.#load(playback.next_video, true);
    } else {
      const isPresent = !playback.next_video && time > now() - 2 * PRESENT_S;
      if (isPresent) setTimeout(() => signal.aborted || this.#load(time, skipsGap), RETRY_MS);
      if (isPresent && skipsGap) return;
      this.#detach();
      this.#setState({ kind: "gap", reason: playback.reason, next: playback.next_video });
    }
  }

  /**
   * @param {typeof Hls} Library
   * @param {{url: string, start: number, end: number, codec: string}} playback
   * @param {number} time
   * @param {AbortSignal} signal
   */
  #attach(Library, { url, start, end, codec }, time, signal) {
    this.#detach();
    this.#playlist = { start, end };
    const isConverted = url.includes("convert=") || this.#unplayable.has(codec);
    const source = apiUrl(this.#unplayable.has(codec) ? `${url}&convert=1` : url);
    const startPosition = Math.max(time - start, 0);
    /** @param {boolean} isNetworkError */
    const onError = (isNetworkError) => {
      if (signal.aborted) return;
      if (isNetworkError || isConverted) {
        this.#fail(isNetworkError ? "The video could not be loaded." : "The video could not be played.");
      } else {
        this.#unplayable.add(codec);
        this.reload();
      }
    };
    this.video.onerror = () => onError(this.video.error?.code === MediaError.MEDIA_ERR_NETWORK);
    this.video.onloadedmetadata = () => this.video.videoWidth || onError(false);
    if (Library.isSupported()) {
      const maxBufferLength = BUFFER_S * this.speed;
      const buffer = { maxBufferLength, maxMaxBufferLength: maxBufferLength, backBufferLength: 60 };
      this.#hls = new Library({ startPosition, enableWorker: false, ...buffer });
      this.#hls.on(Library.Events.ERROR, (_, { fatal, type }) => {
        if (fatal) onError(type === Library.ErrorTypes.NETWORK_ERROR);
      });
      this.#hls.loadSource(source);
      this.#hls.attachMedia(this.video);
    } else {
      this.video.src = `${source}#t=${startPosition}`; // older iPhones play HLS themselves
    }
    if (this.isPlaying) this.#resume();
  }

  #holdPicture() {
    const { video, still } = this;
    if (video.readyState < video.HAVE_CURRENT_DATA) return;
    still.width = video.videoWidth;
    still.height = video.videoHeight;
    still.getContext("2d")?.drawImage(video, 0, 0, still.width, still.height);
  }

  #resume() {
    this.video.play().catch(({ name }) => name === "NotAllowedError" && this.setPlaying(false));
  }

  /** @param {string} reason */
  #fail(reason) {
    if (!this.#loadingFor) this.#wanted = this.time;
    this.#detach();
    this.#setState({ kind: "failed", reason });
  }

  #detach() {
    this.video.onerror = null;
    this.#hls?.destroy();
    this.#hls = this.#playlist = undefined;
    this.video.removeAttribute("src");
    this.video.load();
  }

  /** @param {PlayerState} state */
  #setState(state) {
    this.state = state;
    if (state.kind !== "loading") this.#catchUp();
    this.#onChange();
  }
}
