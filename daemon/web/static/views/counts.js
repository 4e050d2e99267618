// Counts: each line's crossings as a bar chart, by hour, day or week.

import { apiUrl, withQuery } from "../core/api.js";
import { emptyState, Menu, title } from "../core/controls.js";
import { DayPicker, dayOrToday } from "../core/day-picker.js";
import { fill, h, setText, whenChanged } from "../core/dom.js";
import { icon } from "../core/icons.js";
import { Loader } from "../core/loader.js";
import { href, navigate } from "../core/router.js";
import { cameraNames, isAdmin, status } from "../core/status.js";
import { barChart } from "./bar-chart.js";
import { coverageOf, fetchFigures, fillPeriods, PERIOD_OPTIONS, periodKind, rangeOf } from "./periods.js";

/** @import { View } from "../core/types.js" */
/** @import { Figures, Period } from "./periods.js" */

/**
 * @typedef {object} Count
 * @property {number} start Of its period.
 * @property {string} camera
 * @property {string} line
 * @property {string} label
 * @property {"in" | "out"} direction
 * @property {number} count
 */

/** @typedef {Figures<Count>} Counts */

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
  /** @type {{camera?: string, periods: Period[]}} */
  let selection;

  const draw = whenChanged((/** @type {{answer?: Counts, periods: Period[]}} */ { answer, periods }) => {
    fill(charts, ...(answer ? chartsOf(answer, periods, selection.camera) : []));
  });
  /** @type {Loader<Counts>} */
  const loader = new Loader(
    (answer) => draw({ answer, periods: selection.periods }),
    REFRESH_MS,
    signal,
    fetchFigures,
  );

  const filters = h("div", "filters", cameras.element, labels.element, periods.element, csv);
  return {
    element: h(
      "div",
      "counts",
      h("div", "view-heading", title("Lines"), days.element),
      filters,
      range,
      loader.element,
      charts,
    ),
    update(params) {
      const by = periodKind(params.by);
      const day = dayOrToday(params.day);
      const known = status.cameras.flatMap((each) => each.labels);
      cameras.update([["", "All"], ...cameraNames()], params.camera);
      labels.update([["", "All"], ...new Set(known)], params.label);
      periods.update(PERIOD_OPTIONS, by);
      const shown = rangeOf(by, day);
      days.update(day, shown.days);
      setText(range, shown.text);
      selection = { camera: params.camera, periods: shown.periods };
      const query = { camera: params.camera, label: params.label, ...shown.query };
      Object.assign(csv, {
        href: apiUrl(withQuery("counts.csv", query)),
        download: `counts-${shown.fileName}.csv`,
      });
      loader.load(withQuery("counts", query));
    },
  };
}

/**
 * A chart for each line that exists now or was crossed in this time.
 * @param {Counts} answer
 * @param {Period[]} emptyPeriods
 * @param {string | undefined} chosenCamera
 */
function chartsOf(answer, emptyPeriods, chosenCamera) {
  const rows = answer.rows.filter(({ count }) => count);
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
    const own = rows.filter((each) => each.camera === camera && each.line === line);
    const periods = fillPeriods(emptyPeriods, own, coverageOf(answer, camera));
    const series = ["in", "out"].map((way) => ({
      name: way,
      style: way,
      values: periods.map((period) =>
        period.rows.reduce((sum, { direction, count }) => sum + (direction === way ? count : 0), 0),
      ),
    }));
    return barChart([line, h("span", "quiet", ` · ${camera}`)], "crossings", periods, series);
  });
}
