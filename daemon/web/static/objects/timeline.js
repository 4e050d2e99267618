// A day's activity, one row for each camera. A click on a row chooses that camera and hour.

import { withQuery } from "../core/api.js";
import { timeOn } from "../core/day-picker.js";
import { fill, h, svg } from "../core/dom.js";
import { moment } from "../core/format.js";
import { Loader } from "../core/loader.js";
import { cameraNames, now } from "../core/status.js";

/** @import { Filter } from "./list.js" */

/** @typedef {{objects: number[], alerts: number[]}} Activity Those present in each bin, and those with an alert. */

const BIN_S = 600;
const REFRESH_MS = 20_000;
const AXIS_HOURS = [0, 3, 6, 9, 12, 15, 18, 21];

/** @param {number} hour */
export const hourText = (hour) => `${String(hour).padStart(2, "0")}:00`;

export class Timeline {
  #rows = h("div", { className: "rows", tabIndex: 0, role: "group", ariaLabel: "Activity by camera" });
  #axis = h("div", { className: "axis", ariaHidden: "true" });
  element = h("div", "timeline", this.#rows, this.#axis);
  /** @type {Record<string, Activity> | undefined} By camera. */
  #activity;
  /** @type {string[]} */
  #cameras = [];
  #shown = "";
  #start = 0;
  #end = 0;
  /** @type {number[] | undefined} */
  #selection;
  #loader;
  #onPick;

  /**
   * @param {(camera: string, hour: number) => void} onPick
   * @param {AbortSignal} signal
   */
  constructor(onPick, signal) {
    this.#onPick = onPick;
    /** @param {Record<string, Activity> | undefined} activity */
    const onAnswer = (activity) => {
      this.#activity = activity;
      this.#draw();
    };
    this.#loader = new Loader(onAnswer, REFRESH_MS, signal);
  }

  /**
   * @param {string} day
   * @param {Filter} filter
   * @param {number[]} [selection] The span of time to highlight.
   */
  show(day, filter, selection) {
    const shown = JSON.stringify([day, filter, selection]);
    if (shown === this.#shown) return;
    this.#shown = shown;
    // A day has 23 or 25 hours when summer time starts or ends.
    this.#start = timeOn(day);
    this.#end = timeOn(day, "24:00");
    this.#selection = selection;
    this.#cameras = filter.camera ? [String(filter.camera)] : cameraNames();
    this.#loader.load(
      withQuery("timeline", { ...filter, since: this.#start, until: this.#end, bin_s: BIN_S }),
    );
    const ticks = AXIS_HOURS.map((hour) => {
      const tick = h("span", {}, hourText(hour));
      tick.style.left = `${100 * this.#fraction(timeOn(day, hourText(hour)))}%`;
      return tick;
    });
    fill(this.#axis, ...ticks, this.#loader.element);
    this.#draw();
  }

  /** @param {number} time */
  #fraction(time) {
    return Math.min(Math.max((time - this.#start) / (this.#end - this.#start), 0), 1);
  }

  #draw() {
    const activity = new Map(Object.entries(this.#activity ?? {}));
    const rows = [...new Set([...this.#cameras, ...activity.keys()])].map((camera) => {
      const track = this.#track(camera, activity.get(camera) ?? { objects: [], alerts: [] });
      return h("div", "row", h("span", "name", camera), track);
    });
    fill(this.#rows, ...rows);
  }

  /**
   * @param {string} camera
   * @param {Activity} activity
   */
  #track(camera, { objects: counts, alerts }) {
    const peak = Math.max(...counts, 0);
    const bars = counts.map((count, index) => {
      // A single visitor stays visible beside a crowd.
      const height = 0.25 + 0.7 * (count / peak);
      const width = 1 / counts.length;
      return count ? `M${index * width} 1v${-height}h${0.8 * width}V1Z` : "";
    });
    const busiest = moment(this.#start + counts.indexOf(peak) * BIN_S);
    const idle = this.#activity ? "nothing seen" : "not loaded";
    const label = `${camera}: ${peak ? `busiest at ${busiest}` : idle}`;
    const track = svg(
      "svg",
      { viewBox: "0 0 1 1", preserveAspectRatio: "none", role: "img", "aria-label": label },
      this.#band("future", now(), this.#end),
      this.#selection && this.#band("selection", this.#selection[0], this.#selection[1]),
      svg("path", { class: "bars", d: bars.join("") }),
      svg("path", { class: "bars alerted", d: bars.filter((_, index) => alerts[index]).join("") }),
    );
    track.onclick = ({ clientX }) => {
      const { left, width } = track.getBoundingClientRect();
      const time = this.#start + Math.min((clientX - left) / width, 0.999) * (this.#end - this.#start);
      const hour = new Date(1000 * time);
      if (hour.setMinutes(0, 0, 0) <= 1000 * now()) this.#onPick(camera, hour.getHours());
    };
    return track;
  }

  /**
   * @param {string} className
   * @param {number} from
   * @param {number} to
   */
  #band(className, from, to) {
    const x = this.#fraction(from);
    return svg("rect", { class: className, x, width: Math.max(this.#fraction(to) - x, 0), height: 1 });
  }
}
