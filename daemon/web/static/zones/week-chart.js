// A zone's average visits by weekday and hour.

import { h, setText } from "../core/dom.js";
import { now } from "../core/status.js";
import { hourText } from "../objects/timeline.js";

/** @import { Coverage, Range } from "../views/periods.js" */
/** @import { ZoneRow } from "./view.js" */

/** @typedef {{name: string, visits: number, hours: number}} Cell `hours` counts those that were watched. */

const HOUR_S = 3600;
const MAX_MISSED_S = HOUR_S / 10;
/** 2024 began on a Monday. */
const WEEKDAYS = [1, 2, 3, 4, 5, 6, 7].map((day) =>
  new Date(2024, 0, day).toLocaleDateString([], { weekday: "short" }),
);

/**
 * @param {string} zone
 * @param {ZoneRow[]} rows By hour.
 * @param {Coverage} coverage
 * @param {Range} range
 */
export function weekChart(zone, rows, coverage, range) {
  const grid = sumByWeekdayAndHour(rows, coverage, Math.min(range.query.until, now()));
  const busiest = grid.flat().reduce((best, cell) => (average(cell) > average(best) ? cell : best));
  const summary = average(busiest)
    ? `Busiest: ${describe(busiest)}`
    : "No visits were counted in an hour that was watched.";
  const readout = h("p", "quiet", summary);
  const plot = h("div", { className: "week", role: "img", ariaLabel: summary });
  plot.onmouseleave = () => setText(readout, summary);
  grid.forEach((cells, day) => {
    const squares = cells.map((cell) => {
      const square = h("span", cell.hours ? "cell" : "cell unknown");
      square.style.setProperty("--share", `${(100 * average(cell)) / (average(busiest) || 1)}%`);
      square.onpointerenter = () => setText(readout, describe(cell));
      return square;
    });
    plot.append(h("span", "weekday", WEEKDAYS[day]), ...squares);
  });
  plot.append(h("span"), ...[0, 6, 12, 18].map((hour) => h("span", "hour", hourText(hour))));
  const heading = h("div", "heading", h("h2", {}, zone, h("span", "quiet", " · by weekday and hour")));
  const basis = h(
    "p",
    "quiet",
    `Average visits, ${range.text}.${grid.flat().every(({ hours }) => hours) ? "" : " Hatched hours have no figures."}`,
  );
  return h("section", "panel chart", heading, plot, basis, readout);
}

/**
 * Hours before the first visit are left out, and so are those with much of an outage.
 * @param {ZoneRow[]} rows
 * @param {Coverage} coverage
 * @param {number} until
 * @returns {Cell[][]}
 */
function sumByWeekdayAndHour(rows, coverage, until) {
  const grid = WEEKDAYS.map((day) =>
    Array.from({ length: 24 }, (_, hour) => ({ name: `${day} ${hourText(hour)}`, visits: 0, hours: 0 })),
  );
  const visits = new Map(rows.map((row) => [row.start, row.visits]));
  const missed = new Map(
    coverage.incomplete.map((each) => [each.start, each.offline_seconds + each.overloaded_seconds]),
  );
  for (let start = rows.find((row) => row.visits)?.start ?? until; start < until; start += HOUR_S) {
    if ((missed.get(start) ?? 0) > MAX_MISSED_S) continue;
    const date = new Date(1000 * start);
    const cell = grid[(date.getDay() + 6) % 7][date.getHours()];
    cell.visits += visits.get(start) ?? 0;
    cell.hours++;
  }
  return grid;
}

/** @param {Cell} cell */
const average = ({ visits, hours }) => visits / (hours || 1);

/** @param {Cell} cell */
function describe(cell) {
  const visits = average(cell).toLocaleString([], { maximumFractionDigits: 1 });
  return `${cell.name}, ${cell.hours ? `${visits} on average` : "unknown"}`;
}
