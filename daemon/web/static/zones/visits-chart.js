// One zone's visits as a bar chart, over a table of their dwell and its peak occupancy.

import { h } from "../core/dom.js";
import { barChart, gapReasons } from "../views/bar-chart.js";

/** @import { Period } from "../views/periods.js" */
/** @import { ZoneRow } from "./view.js" */

/**
 * @param {string} zone
 * @param {(Period & {rows: ZoneRow[]})[]} periods Each has at most one row.
 */
export function visitsChart(zone, periods) {
  const values = periods.map(({ rows }) => rows[0]?.visits ?? 0);
  const chart = barChart([zone], "visits", periods, [{ name: "visits", style: "zone-visits", values }]);
  const listed = periods.flatMap((period) => period.rows.map((row) => tableRow(period, row)));
  const headings = ["Period", "Visits", "Median dwell", "Longest", "Most at once"].map((text) =>
    h("th", {}, text),
  );
  const table = h("table", {}, h("thead", {}, h("tr", {}, ...headings)), h("tbody", {}, ...listed));
  if (listed.length) chart.append(h("div", { className: "zone-table", tabIndex: 0 }, table));
  return chart;
}

/**
 * @param {Period} period
 * @param {ZoneRow} row
 */
function tableRow({ name, gap }, row) {
  /** @param {number} value */
  const figure = (value) => (gap && !value ? "?" : `${value.toLocaleString()}${gap ? "+" : ""}`);
  const cells = [
    figure(row.visits),
    dwellText(row.median_dwell),
    dwellText(row.longest_dwell),
    figure(row.peak_occupancy),
  ];
  const properties = gap ? { className: "warning", title: gapReasons([gap]) } : {};
  return h("tr", properties, h("th", { scope: "row" }, name), ...cells.map((text) => h("td", {}, text)));
}

/** @param {number | null} dwell In seconds. */
function dwellText(dwell) {
  if (dwell === null) return "–";
  const seconds = Math.round(dwell);
  const minutes = Math.floor(seconds / 60);
  if (seconds < 120) return `${seconds} s`;
  return minutes < 60
    ? `${minutes} min ${seconds % 60} s`
    : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}
