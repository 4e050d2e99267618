// A bar chart of one line's crossings.

import { h, setText } from "../core/dom.js";
import { duration } from "../core/format.js";

/**
 * @typedef {object} Period
 * @property {number} start
 * @property {number} end
 * @property {string} name
 * @property {string} [blank] Why it has no figures at all.
 * @property {number} in
 * @property {number} out
 * @property {Gap} [gap] Why crossings may be missing.
 */

/** @typedef {{offline: number, overloaded: number}} Gap In seconds. */

const DIRECTIONS = /** @type {const} */ (["in", "out"]);
const AXIS_LABELS = 4;

/**
 * @param {string} line
 * @param {string} camera
 * @param {Period[]} periods
 */
export function crossingsChart(line, camera, periods) {
  const top = axisTop(Math.max(...periods.flatMap((period) => [period.in, period.out])));
  const busiest = periods.reduce((best, each) => (each.in + each.out > best.in + best.out ? each : best));
  const gaps = periods.flatMap((period) => period.gap ?? []);
  const isBlank = periods.every(({ blank }) => blank);
  const idle = isBlank ? `No figures: ${periods[0].blank}.` : "No crossings were counted.";
  const summary = busiest.in + busiest.out ? `Busiest: ${describe(busiest)}` : idle;
  const readout = h("p", "quiet", summary);

  const columns = periods.map((period, index) => {
    const bars = DIRECTIONS.map((direction) => {
      const bar = h("span", `bar ${direction}`);
      bar.style.height = `${(100 * period[direction]) / top}%`;
      return bar;
    });
    const hasLabel = index % (periods.length / AXIS_LABELS) === 0;
    const column = h("div", "column", ...bars, hasLabel && h("span", "tick", period.name));
    column.classList.toggle("gap", Boolean(period.gap));
    column.classList.toggle("blank", Boolean(period.blank));
    column.onpointerenter = () => setText(readout, describe(period));
    return column;
  });
  const scale = h("div", "scale", ...[top, top / 2, 0].map((value) => h("span", {}, value.toLocaleString())));
  const description = periods.filter((period) => period.in + period.out || period.gap).map(describe);
  const plot = h("div", { className: "plot", role: "img", ariaLabel: description.join("; ") || summary });
  plot.append(scale, h("div", "columns", ...columns));
  plot.onmouseleave = () => setText(readout, summary);

  const totals = DIRECTIONS.map((direction) => {
    const total = periods.reduce((sum, period) => sum + period[direction], 0);
    const isUnknown = isBlank || (!total && gaps.length > 0);
    const figure = h("strong", {}, isUnknown ? "–" : total.toLocaleString());
    return h("p", `total ${direction}`, total > 0 && gaps.length > 0 && "at least ", figure, ` ${direction}`);
  });
  const heading = h("div", "heading", h("h2", {}, line, h("span", "quiet", ` · ${camera}`)), ...totals);
  const key = gaps.length > 0 && h("p", "quiet gap-key", `Crossings may be missing: ${gapReasons(gaps)}.`);
  return h("section", "panel chart", heading, plot, key, readout);
}

/** @param {Period} period */
function describe(period) {
  if (period.blank) return `${period.name}, ${period.blank}`;
  const counts = `${period.in.toLocaleString()} in and ${period.out.toLocaleString()} out`;
  if (!period.gap) return `${period.name}, ${counts}`;
  return `${period.name}, ${period.in + period.out ? `at least ${counts}` : "unknown"} (${gapReasons([period.gap])})`;
}

/** @param {Gap[]} gaps */
function gapReasons(gaps) {
  const offline = gaps.reduce((sum, gap) => sum + gap.offline, 0);
  const overloaded = gaps.reduce((sum, gap) => sum + gap.overloaded, 0);
  const reasons = [
    offline && `not watched for ${duration(offline)}`,
    overloaded && `frames dropped for ${duration(overloaded)}`,
  ];
  return reasons.filter(Boolean).join(", and ");
}

/**
 * A round number, at least `peak`, whose half is whole.
 * @param {number} peak
 */
function axisTop(peak) {
  const step = 2 * 10 ** Math.max(Math.floor(Math.log10(peak / 2 || 1)), 0);
  return Math.max(Math.ceil(peak / step), 1) * step;
}
