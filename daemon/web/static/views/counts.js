// Counts: each line's crossings as a bar chart, by hour or by day.

import { apiUrl, getAll, withQuery } from "../core/api.js";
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
 * @property {boolean | null} incomplete
 * @property {number} offline_seconds
 * @property {number} overloaded_seconds
 */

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

  const draw = whenChanged((/** @type {{answer?: Count[], periods: Period[]}} */ { answer, periods }) => {
    fill(charts, ...(answer ? chartsOf(answer, periods, selection.camera) : []));
  });
  /** @type {Loader<Count[]>} */
  const loader = new Loader(
    (answer) => draw({ answer, periods: periodsOf(selection) }),
    REFRESH_MS,
    signal,
    getAll,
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
 * A chart for each line that exists now or was crossed in this time.
 * @param {Count[]} rows
 * @param {Period[]} emptyPeriods
 * @param {string | undefined} chosenCamera
 */
function chartsOf(rows, emptyPeriods, chosenCamera) {
  const drawn = status.cameras
    .filter(({ name }) => !chosenCamera || name === chosenCamera)
    .flatMap(({ name: camera, shapes }) =>
      shapes.filter(({ kind }) => kind === "line").map(({ name: line }) => ({ camera, line })),
    );
  const lines = new Map(
    [...drawn, ...rows].map(({ camera, line }) => [`${camera}/${line}`, { camera, line }]),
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
    for (const row of rows.filter((each) => each.camera === camera && each.line === line)) {
      const period = periods.findLast(({ start }) => start <= row.start) ?? periods[0];
      if (row.count) period[row.direction] += row.count;
      if (row.incomplete) period.gap = { offline: row.offline_seconds, overloaded: row.overloaded_seconds };
    }
    return crossingsChart(line, camera, periods);
  });
}

/**
 * @param {Selection} selection
 * @returns {Period[]}
 */
function periodsOf({ by, day }) {
  return Array.from({ length: by === "hour" ? 24 : DAYS_SHOWN }, (_, index) => {
    const start = by === "hour" ? timeOn(day, hourText(index)) : timeOn(addDays(day, index + 1 - DAYS_SHOWN));
    const date = new Date(1000 * start).toLocaleDateString([], { month: "short", day: "numeric" });
    const name = by === "hour" ? hourText(index) : date;
    return { start, name, isFuture: start > now(), in: 0, out: 0 };
  });
}
