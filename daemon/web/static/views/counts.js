// Counts: each line's crossings as a bar chart, by hour or by day.

import { apiUrl, get, getAll, withQuery } from "../core/api.js";
import { emptyState, Menu, title } from "../core/controls.js";
import { addDays, DayPicker, dayOrToday, timeOn } from "../core/day-picker.js";
import { fill, h, setText, whenChanged } from "../core/dom.js";
import { icon } from "../core/icons.js";
import { Loader } from "../core/loader.js";
import { href, navigate } from "../core/router.js";
import { cameraNames, isAdmin, now, status } from "../core/status.js";
import { hourText } from "../objects/timeline.js";
import { crossingsChart } from "./crossings-chart.js";

/** @import { View } from "../core/types.js" */
/** @import { Period } from "./crossings-chart.js" */

/**
 * @typedef {object} Count
 * @property {number} start Of its period.
 * @property {string} camera
 * @property {string} line
 * @property {string} label
 * @property {"in" | "out"} direction
 * @property {number} count
 */

/**
 * @typedef {object} Coverage
 * @property {number} first_watched
 * @property {{start: number, offline_seconds: number, overloaded_seconds: number}[]} incomplete
 */

/** @typedef {{rows: Count[], coverage: Map<string, Coverage>}} Counts */

/** @typedef {{camera?: string, label?: string, by: "hour" | "day", day: string}} Selection `day` is the last that is shown. */

const DAYS_SHOWN = 28;
const REFRESH_MS = 5000;

/**
 * @param {AbortSignal} signal
 * @returns {View}
 */
export function countsView(signal) {
  const cameras = new Menu("Camera", (camera) => navigate({ camera }));
  const labels = new Menu("Label", (label) => navigate({ label }));
  const periods = new Menu("Period", (by) => navigate({ by }));
  const days = new DayPicker((day) => navigate({ day }));
  const csv = h("a", "button", icon("download"), "CSV");
  const range = h("p", "quiet range");
  const charts = h("div", "charts");
  /** @type {Selection} */
  let selection;

  const draw = whenChanged((/** @type {{answer?: Counts, periods: Period[]}} */ { answer, periods }) => {
    fill(charts, ...(answer ? chartsOf(answer, periods, selection.camera) : []));
  });
  /** @type {Loader<Counts>} */
  const loader = new Loader(
    (answer) => draw({ answer, periods: periodsOf(selection) }),
    REFRESH_MS,
    signal,
    fetchCounts,
  );

  function load() {
    const { camera, label, by, day } = selection;
    const first = by === "hour" ? day : addDays(day, 1 - DAYS_SHOWN);
    const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
    const query = { camera, label, by, since: timeOn(first), until: timeOn(day, "24:00"), time_zone: zone };
    const days = by === "hour" ? day : `${first}-to-${day}`;
    Object.assign(csv, {
      href: apiUrl(withQuery("counts.csv", query)),
      download: `counts-by-${by}-${days}.csv`,
    });
    const dates = new Intl.DateTimeFormat([], { dateStyle: by === "hour" ? "full" : "medium" });
    const text = dates.formatRange(1000 * timeOn(first), 1000 * timeOn(day));
    setText(range, by === "hour" ? text : `${text}, ${DAYS_SHOWN} days`);
    loader.load(withQuery("counts", query));
  }

  const filters = h("div", "filters", cameras.element, labels.element, periods.element, csv);
  return {
    element: h(
      "div",
      "counts",
      h("div", "view-heading", title("Counts"), days.element),
      filters,
      range,
      loader.element,
      charts,
    ),
    update(params) {
      const by = params.by === "day" ? "day" : "hour";
      const day = dayOrToday(params.day);
      const known = status.cameras.flatMap((each) => each.labels);
      cameras.update([["", "All"], ...cameraNames()], params.camera);
      labels.update([["", "All"], ...new Set(known)], params.label);
      periods.update(
        [
          ["hour", "By hour"],
          ["day", "By day"],
        ],
        by,
      );
      days.update(day, by === "hour" ? 1 : DAYS_SHOWN);
      selection = { camera: params.camera, label: params.label, by, day };
      load();
    },
  };
}

/**
 * @param {string} path
 * @param {AbortSignal} signal
 * @returns {Promise<Counts>}
 */
async function fetchCounts(path, signal) {
  const [rows, coverage] = await Promise.all([
    getAll(path, signal),
    get(path.replace("counts", "coverage"), signal),
  ]);
  return { rows, coverage: new Map(Object.entries(coverage)) };
}

/**
 * A chart for each line that exists now or was crossed in this time.
 * @param {Counts} answer
 * @param {Period[]} emptyPeriods
 * @param {string | undefined} chosenCamera
 */
function chartsOf({ rows, coverage }, emptyPeriods, chosenCamera) {
  const drawn = status.cameras
    .filter(({ name }) => !chosenCamera || name === chosenCamera)
    .flatMap(({ name: camera, shapes }) =>
      shapes.filter(({ kind }) => kind === "line").map(({ name: line }) => ({ camera, line })),
    );
  const lines = new Map(
    [...drawn, ...rows.filter(({ count }) => count)].map(({ camera, line }) => [
      `${camera}/${line}`,
      { camera, line },
    ]),
  );
  if (!lines.size) {
    const link = h("a", { className: "link", href: href("setup", { camera: chosenCamera }) }, "Draw a line");
    return [
      emptyState(
        "Nothing is counted yet",
        isAdmin() ? link : "The owner can draw a line",
        " across a door or a path to count who crosses it.",
      ),
    ];
  }
  return [...lines.values()].map(({ camera, line }) => {
    const periods = structuredClone(emptyPeriods);
    /** @param {number} time */
    const periodAt = (time) => periods.findLast(({ start }) => start <= time) ?? periods[0];
    for (const row of rows.filter((each) => each.camera === camera && each.line === line)) {
      periodAt(row.start)[row.direction] += row.count;
    }
    const { first_watched: firstWatched = Infinity, incomplete = [] } = coverage.get(camera) ?? {};
    for (const { start, offline_seconds: offline, overloaded_seconds: overloaded } of incomplete) {
      periodAt(start).gap = { offline, overloaded };
    }
    for (const period of periods) {
      if (period.end <= firstWatched && !period.in && !period.out) period.blank ??= "not watched yet";
    }
    return crossingsChart(line, camera, periods);
  });
}

/**
 * @param {Selection} selection
 * @returns {Period[]}
 */
function periodsOf({ by, day }) {
  /** @param {number} index */
  const startOf = (index) =>
    by === "hour" ? timeOn(day, hourText(index)) : timeOn(addDays(day, index + 1 - DAYS_SHOWN));
  return Array.from({ length: by === "hour" ? 24 : DAYS_SHOWN }, (_, index) => {
    const start = startOf(index);
    const date = new Date(1000 * start).toLocaleDateString([], { month: "short", day: "numeric" });
    const name = by === "hour" ? hourText(index) : date;
    return {
      start,
      end: startOf(index + 1),
      name,
      blank: start > now() ? "still to come" : undefined,
      in: 0,
      out: 0,
    };
  });
}
