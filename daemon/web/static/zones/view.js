// Zones: how many visit each zone and for how long, when in the week, and where in the picture they stand.

import { apiUrl, withQuery } from "../core/api.js";
import { emptyState, Menu, title } from "../core/controls.js";
import { DayPicker, dayOrToday } from "../core/day-picker.js";
import { fill, h, setText, whenChanged } from "../core/dom.js";
import { icon } from "../core/icons.js";
import { Loader } from "../core/loader.js";
import { href, navigate } from "../core/router.js";
import { cameraNamed, cameraNames, isAdmin } from "../core/status.js";
import {
  coverageOf,
  fetchFigures,
  fillPeriods,
  PERIOD_OPTIONS,
  periodKind,
  rangeOf,
} from "../views/periods.js";
import { HeatMap } from "./heat-map.js";
import { visitsChart } from "./visits-chart.js";
import { weekChart } from "./week-chart.js";

/** @import { View } from "../core/types.js" */
/** @import { Figures, Range } from "../views/periods.js" */

/**
 * @typedef {object} ZoneRow
 * @property {number} start Of its period.
 * @property {string} zone
 * @property {number} visits
 * @property {number | null} median_dwell
 * @property {number | null} longest_dwell
 * @property {number} peak_occupancy
 */

const REFRESH_MS = 10_000;
const WEEK_REFRESH_MS = 60_000;

/**
 * @param {AbortSignal} signal
 * @returns {View}
 */
export function zonesView(signal) {
  const cameras = new Menu("Camera", (camera) => navigate({ camera, label: undefined }));
  const labels = new Menu("Label", (label) => navigate({ label }));
  const periods = new Menu("Period", (by) => navigate({ by }));
  const days = new DayPicker((day) => navigate({ day }));
  const csv = h("a", "button", icon("download"), "CSV");
  const rangeText = h("p", "quiet range");
  const heat = new HeatMap(signal);
  const charts = h("div", "zone-charts");
  /** @type {{camera: string, range: Range, weeks: Range}} */
  let selection;
  /** @type {{rows?: Figures<ZoneRow>, hours?: Figures<ZoneRow>}} */
  const answers = {};

  const draw = whenChanged((/** @type {typeof selection & typeof answers} */ { rows, hours, ...chosen }) => {
    fill(charts, ...(rows ? chartsOf(rows, hours, chosen) : []));
  });
  /** @param {keyof typeof answers} key */
  const drawWith = (key) => (/** @type {Figures<ZoneRow> | undefined} */ answer) => {
    answers[key] = answer;
    draw({ ...selection, ...answers });
  };
  const rowLoader = new Loader(drawWith("rows"), REFRESH_MS, signal, fetchFigures);
  const hourLoader = new Loader(drawWith("hours"), WEEK_REFRESH_MS, signal, fetchFigures);

  return {
    element: h(
      "div",
      "zones",
      h("div", "view-heading", title("Zones"), days.element),
      h("div", "filters", cameras.element, labels.element, periods.element, csv),
      rangeText,
      rowLoader.element,
      hourLoader.element,
      charts,
      heat.element,
    ),
    update(params) {
      const names = cameraNames();
      const camera = params.camera ?? names.find((name) => zonesOf(name).length) ?? names[0] ?? "";
      const known = cameraNamed(camera)?.labels ?? [];
      const label = params.label ?? (known.includes("person") ? "person" : (known[0] ?? "person"));
      const by = periodKind(params.by);
      const day = dayOrToday(params.day);
      const range = rangeOf(by, day);
      selection = { camera, range, weeks: rangeOf("day", day) };
      cameras.update(names, camera);
      labels.update(known, label);
      periods.update(PERIOD_OPTIONS, by);
      days.update(day, range.days);
      setText(rangeText, range.text);
      const query = { camera, label, ...range.query };
      Object.assign(csv, {
        href: apiUrl(withQuery("zones.csv", query)),
        download: `zones-${range.fileName}.csv`,
      });
      rowLoader.load(withQuery("zones", query));
      hourLoader.load(withQuery("zones", { camera, label, ...selection.weeks.query, by: "hour" }));
      heat.update(camera, label, range.query);
    },
  };
}

/** @param {string} camera */
const zonesOf = (camera) => cameraNamed(camera)?.shapes.filter(({ kind }) => kind === "zone") ?? [];

/**
 * Two charts for each zone that exists now or was visited in this time.
 * @param {Figures<ZoneRow>} figures
 * @param {Figures<ZoneRow> | undefined} hours Those of the last four weeks.
 * @param {{camera: string, range: Range, weeks: Range}} selection
 */
function chartsOf(figures, hours, { camera, range, weeks }) {
  const visited = figures.rows.filter((row) => row.peak_occupancy);
  const zones = new Set([...zonesOf(camera).map(({ name }) => name), ...visited.map(({ zone }) => zone)]);
  if (!zones.size) {
    const link = h("a", { className: "link", href: href("setup", { camera }) }, "Draw a zone");
    const advice = " where people stand or wait, to see how many do and for how long.";
    return [emptyState("No zones yet", isAdmin() ? link : "The owner can draw a zone", advice)];
  }
  return [...zones].flatMap((zone) => {
    /** @param {ZoneRow} row */
    const isOfZone = (row) => row.zone === zone;
    const periods = fillPeriods(range.periods, visited.filter(isOfZone), coverageOf(figures, camera));
    const pattern = hours
      ? [weekChart(zone, hours.rows.filter(isOfZone), coverageOf(hours, camera), weeks)]
      : [];
    return [visitsChart(zone, periods), ...pattern];
  });
}
