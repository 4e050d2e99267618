// The hours, days or weeks that a chart shows, by the browser's clock.

import { get, getAll } from "../core/api.js";
import { addDays, timeOn } from "../core/day-picker.js";
import { now } from "../core/status.js";
import { hourText } from "../objects/timeline.js";

/** @typedef {"hour" | "day" | "week"} PeriodKind */
/** @typedef {{offline: number, overloaded: number}} Gap In seconds. */

/**
 * @typedef {object} Period
 * @property {number} start
 * @property {number} end
 * @property {string} name
 * @property {string} [blank] Why it has no figures at all.
 * @property {Gap} [gap] Why its figures may be too low.
 */

/**
 * @typedef {object} Coverage
 * @property {number} first_watched
 * @property {{start: number, offline_seconds: number, overloaded_seconds: number}[]} incomplete
 */

/**
 * @template Row
 * @typedef {{rows: Row[], coverage: [string, Coverage][]}} Figures `coverage` is by camera.
 */

/**
 * @typedef {object} Range
 * @property {Period[]} periods
 * @property {number} days How many it spans.
 * @property {string} text
 * @property {string} fileName
 * @property {{by: PeriodKind, since: number, until: number, time_zone: string}} query
 */

export const PERIOD_OPTIONS = [
  ["hour", "By hour"],
  ["day", "By day"],
  ["week", "By week"],
];

const SHOWN = { hour: 24, day: 28, week: 24 };

/**
 * @param {string | undefined} name From the address.
 * @returns {PeriodKind}
 */
export const periodKind = (name) => (name === "day" || name === "week" ? name : "hour");

/**
 * @param {PeriodKind} by
 * @param {string} day The last that is shown, or one in the last week.
 * @returns {Range}
 */
export function rangeOf(by, day) {
  const daysEach = by === "week" ? 7 : 1;
  const days = by === "hour" ? 1 : SHOWN[by] * daysEach;
  const last = by === "week" ? addDays(day, (7 - new Date(`${day}T12:00`).getDay()) % 7) : day;
  const first = addDays(last, 1 - days);
  /** @param {number} index */
  const startOf = (index) =>
    by === "hour" ? timeOn(day, hourText(index)) : timeOn(addDays(first, index * daysEach));
  const periods = Array.from({ length: SHOWN[by] }, (_, index) => {
    const start = startOf(index);
    const date = new Date(1000 * start).toLocaleDateString([], { month: "short", day: "numeric" });
    const name = by === "hour" ? hourText(index) : date;
    return { start, end: startOf(index + 1), name, blank: start > now() ? "still to come" : undefined };
  });
  const format = new Intl.DateTimeFormat([], { dateStyle: by === "hour" ? "full" : "medium" });
  const dates = format.formatRange(1000 * timeOn(first), 1000 * timeOn(last));
  return {
    periods,
    days,
    text: by === "hour" ? dates : `${dates}, ${SHOWN[by]} ${by}s`,
    fileName: `by-${by}-${by === "hour" ? day : `${first}-to-${last}`}`,
    query: {
      by,
      since: timeOn(first),
      until: timeOn(last, "24:00"),
      time_zone: format.resolvedOptions().timeZone,
    },
  };
}

/**
 * @param {string} path Of a list of figures, with a range's query.
 * @param {AbortSignal} signal
 * @returns {Promise<Figures<any>>}
 */
export async function fetchFigures(path, signal) {
  const [rows, coverage] = await Promise.all([
    getAll(path, signal),
    get(path.replace(/^\w+/, "coverage"), signal),
  ]);
  return { rows, coverage: Object.entries(coverage) };
}

/**
 * @param {Figures<unknown>} figures
 * @param {string} camera
 * @returns {Coverage}
 */
export const coverageOf = ({ coverage }, camera) =>
  new Map(coverage).get(camera) ?? { first_watched: Infinity, incomplete: [] };

/**
 * Each period with its rows, and marked if the camera was not fully watched in it.
 * @template {{start: number}} Row
 * @param {Period[]} periods
 * @param {Row[]} rows
 * @param {Coverage} coverage
 * @returns {(Period & {rows: Row[]})[]}
 */
export function fillPeriods(periods, rows, coverage) {
  return periods.map((period) => {
    /** @param {{start: number}} row */
    const isInside = ({ start }) => period.start <= start && start < period.end;
    const own = rows.filter(isInside);
    const outage = coverage.incomplete.find(isInside);
    const isBeforeFirst = period.end <= coverage.first_watched && !own.length;
    return {
      ...period,
      rows: own,
      blank: period.blank ?? (isBeforeFirst ? "not watched yet" : undefined),
      gap: outage && { offline: outage.offline_seconds, overloaded: outage.overloaded_seconds },
    };
  });
}
