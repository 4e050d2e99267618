// A strip of time with its video, gaps, objects and alerts. It is a slider for pointer and keyboard.

import { h } from "../core/dom.js";
import { now } from "../core/status.js";

/**
 * @typedef {object} CameraTimeline
 * @property {number[][]} video
 * @property {{start: number, end: number, reason: string, text: string}[]} gaps
 * @property {{id: number, label: string, start: number, end: number | null, kept: boolean}[]} objects
 * @property {number[]} alerts
 * @property {number | null} previous_object
 * @property {number | null} next_object
 */
/** @typedef {{move: (time: number) => void, hold: (isHeld: boolean) => void}} Scrubber */

/** @type {Record<string, string>} */
export const REASONS = {
  offline: "Camera offline",
  stopped: "sightd stopped",
  not_recorded: "Not recorded",
  expired: "Expired",
  failed: "Could not be stored",
  clock: "Clock jumped",
  deleted: "Files deleted",
  unknown: "Unknown",
};
const TICK_STEPS_S = [10, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600];
const MIN_TICK_PX = 64;
const TAP_PX = 5;
const MARKS_PX = 14;
const LABELS_PX = 18;
/** @type {Record<string, number>} In fractions of the strip. */
const KEY_STEPS = { ArrowLeft: -1 / 96, ArrowRight: 1 / 96, PageDown: -1 / 8, PageUp: 1 / 8 };

/**
 * @param {number} time
 * @param {boolean} [withSeconds]
 */
export const clockText = (time, withSeconds = true) =>
  new Date(1000 * time).toLocaleTimeString("en-GB", { timeStyle: withSeconds ? "medium" : "short" });

export class Track {
  element = h("canvas", { className: "track", role: "slider", tabIndex: 0 });
  #span = [0, 1];
  #time = 0;

  /**
   * @param {string} label
   * @param {boolean} slides Whether a drag moves the strip under the playhead, rather than the playhead.
   * @param {Scrubber} scrubber
   */
  constructor(label, slides, { move, hold }) {
    const element = this.element;
    element.ariaLabel = label;
    element.classList.toggle("slides", slides);
    element.onpointerdown = (down) => {
      const { left, width } = element.getBoundingClientRect();
      const [[since, until], grabbed] = [this.#span, this.#time];
      /** @param {number} x */
      const timeAt = (x) => since + Math.min(Math.max((x - left) / width, 0), 1 - 1e-6) * (until - since);
      let isTap = true;
      element.setPointerCapture(down.pointerId);
      hold(true);
      if (!slides) move(timeAt(down.clientX));
      element.onpointermove = ({ clientX }) => {
        isTap &&= Math.abs(clientX - down.clientX) < TAP_PX;
        if (isTap) return;
        move(slides ? grabbed - ((clientX - down.clientX) / width) * (until - since) : timeAt(clientX));
      };
      element.onpointerup = element.onpointercancel = ({ type }) => {
        element.onpointermove = element.onpointerup = element.onpointercancel = null;
        if (slides && isTap && type === "pointerup") move(timeAt(down.clientX));
        hold(false);
      };
    };
    element.onkeydown = (event) => {
      if (!(event.key in KEY_STEPS) || event.altKey) return;
      event.preventDefault();
      move(this.#time + KEY_STEPS[event.key] * (this.#span[1] - this.#span[0]));
    };
  }

  /**
   * @param {CameraTimeline | undefined} timeline
   * @param {number[]} span
   * @param {number} time
   * @param {number[]} [selection]
   */
  draw(timeline, [since, until], time, selection) {
    this.#span = [since, until];
    this.#time = time;
    const element = this.element;
    element.ariaValueMin = String(Math.floor(since));
    element.ariaValueMax = String(Math.ceil(until));
    element.ariaValueNow = String(Math.floor(time));
    element.ariaValueText = clockText(time);
    const { clientWidth: width, clientHeight: height } = element;
    element.width = width * devicePixelRatio;
    element.height = height * devicePixelRatio;
    const context = element.getContext("2d");
    if (!context || !width) return;
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = "11px system-ui, sans-serif";
    context.textAlign = "center";
    const style = getComputedStyle(element);
    /** @param {number} moment */
    const x = (moment) => Math.min(Math.max(((moment - since) / (until - since)) * width, -9), width + 9);
    /** @param {string} name */
    const use = (name) => {
      context.fillStyle = style.getPropertyValue(`--${name}`);
    };
    /** @type {(start: number, end: number, top: number, size: number, least?: number) => void} */
    const bar = (start, end, top, size, least = 1) => {
      if (end >= since && start <= until)
        context.fillRect(x(start), top, Math.max(x(end) - x(start), least), size);
    };

    const band = height - MARKS_PX - LABELS_PX;
    use("panel");
    bar(since, until, MARKS_PX, band);
    for (const { start, end, reason } of timeline?.gaps ?? []) {
      if (end < since || start > until) continue;
      use(`gap-${reason}`);
      bar(start, end, MARKS_PX, band);
      use("text");
      const fits = context.measureText(REASONS[reason]).width + 24 < x(end) - x(start);
      if (fits) context.fillText(REASONS[reason], (x(start) + x(end)) / 2, MARKS_PX + band / 2 + 4);
    }
    use("video");
    for (const [start, end] of timeline?.video ?? []) bar(start, end, MARKS_PX, band);
    use("blue");
    for (const { start, end } of timeline?.objects ?? []) bar(start, end ?? now(), MARKS_PX - 7, 5, 3);
    use("warning");
    for (const moment of timeline?.alerts ?? []) bar(moment, moment, 0, MARKS_PX - 2, 3);
    use("selection");
    if (selection) bar(selection[0], selection[1], 0, height - LABELS_PX, 2);
    use("quiet");
    const step = TICK_STEPS_S.find((each) => (each / (until - since)) * width >= MIN_TICK_PX) ?? 21_600;
    for (const tick of ticks(since, until, step)) {
      bar(tick, tick, height - LABELS_PX, 4);
      const text = clockText(tick, step < 60);
      if (x(tick) > 24 && x(tick) < width - 24) context.fillText(text, x(tick), height - 3);
    }
    use("text");
    context.fillRect(x(time) - 1, 0, 2, height - LABELS_PX + 4);
  }
}

/**
 * Round times of the local day.
 * @param {number} since
 * @param {number} until
 * @param {number} step
 */
function* ticks(since, until, step) {
  const offset = 60 * new Date(1000 * since).getTimezoneOffset();
  for (let tick = Math.ceil((since - offset) / step) * step + offset; tick <= until; tick += step) yield tick;
}
