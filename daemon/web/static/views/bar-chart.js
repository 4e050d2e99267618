// A bar chart of figures by period, which marks the periods that had outages.

import { h, setText } from "../core/dom.js";
import { duration } from "../core/format.js";

/** @import { Child } from "../core/dom.js" */
/** @import { Gap, Period } from "./periods.js" */

/**
 * @typedef {object} Series
 * @property {string} name It follows the total, as in "12 in".
 * @property {string} style The class that gives it its colour.
 * @property {number[]} values One for each period.
 */

const AXIS_LABELS = 4;

/**
 * @param {Child[]} title
 * @param {string} noun What is counted, in the plural.
 * @param {Period[]} periods
 * @param {Series[]} series
 */
export function barChart(title, noun, periods, series) {
  const sums = periods.map((_, index) => series.reduce((sum, { values }) => sum + values[index], 0));
  const descriptions = periods.map((period, index) => {
    const figures = series.map(({ name, values }) => `${values[index].toLocaleString()} ${name}`);
    return describe(period, figures.join(" and "), sums[index]);
  });
  const top = axisTop(Math.max(...series.flatMap(({ values }) => values)));
  const busiest = sums.indexOf(Math.max(...sums));
  const gaps = periods.flatMap((period) => period.gap ?? []);
  const isBlank = periods.every(({ blank }) => blank);
  const idle = isBlank ? `No figures: ${periods[0].blank}.` : `No ${noun} were counted.`;
  const summary = sums[busiest] ? `Busiest: ${descriptions[busiest]}` : idle;
  const readout = h("p", "quiet", summary);

  const columns = periods.map((period, index) => {
    const bars = series.map(({ style, values }) => {
      const bar = h("span", `bar ${style}`);
      bar.style.height = `${(100 * values[index]) / top}%`;
      return bar;
    });
    const hasLabel = index % (periods.length / AXIS_LABELS) === 0;
    const column = h("div", "column", ...bars, hasLabel && h("span", "tick", period.name));
    column.classList.toggle("gap", Boolean(period.gap));
    column.classList.toggle("blank", Boolean(period.blank));
    column.onpointerenter = () => setText(readout, descriptions[index]);
    return column;
  });
  const scale = h("div", "scale", ...[top, top / 2, 0].map((value) => h("span", {}, value.toLocaleString())));
  const description = descriptions.filter((_, index) => sums[index] || periods[index].gap);
  const plot = h("div", { className: "plot", role: "img", ariaLabel: description.join("; ") || summary });
  plot.append(scale, h("div", "columns", ...columns));
  plot.onmouseleave = () => setText(readout, summary);

  const totals = series.map(({ name, style, values }) => {
    const total = values.reduce((sum, value) => sum + value, 0);
    const isUnknown = isBlank || (!total && gaps.length > 0);
    const figure = h("strong", {}, isUnknown ? "–" : total.toLocaleString());
    return h("p", `total ${style}`, total > 0 && gaps.length > 0 && "at least ", figure, ` ${name}`);
  });
  const heading = h("div", "heading", h("h2", {}, ...title), ...totals);
  const key = gaps.length > 0 && h("p", "quiet gap-key", `Some ${noun} may be missing: ${gapReasons(gaps)}.`);
  return h("section", "panel chart", heading, plot, key, readout);
}

/**
 * @param {Period} period
 * @param {string} figures
 * @param {number} sum
 */
function describe({ name, blank, gap }, figures, sum) {
  if (blank) return `${name}, ${blank}`;
  if (!gap) return `${name}, ${figures}`;
  return `${name}, ${sum ? `at least ${figures}` : "unknown"} (${gapReasons([gap])})`;
}

/** @param {Gap[]} gaps */
export function gapReasons(gaps) {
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
