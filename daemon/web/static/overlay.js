// What is drawn over a picture: boxes, searched regions, zones, lines and masks.

import { make, place, svg } from "./dom.js";

const GOLDEN_ANGLE = 137.508;

/** Ids have 13 digits, of which the last tell neighbours apart. */
export const shortId = (id) => `#${String(id).slice(-3)}`;

export const colourOf = (id) => `oklch(0.83 0.16 ${((id % 1000) * GOLDEN_ANGLE) % 360})`;

export const percent = (score) => `${Math.floor(100 * score)}%`;

const sheet = () => svg("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" });

const inShares = (box, { width, height }) =>
  box.map((side, index) => Math.min(Math.max(side / (index % 2 ? height : width), 0), 1));

export function boxes(legend) {
  return legend.detections.map(({ box, track, label, identity, score }) => {
    const shares = inShares(box, legend);
    if (track === undefined) return place(make("div.box.unconfirmed"), shares);
    const words = make("span.words", {}, identity ?? label, " ");
    const tag = make("span.tag", {}, words, shortId(track), make("span.score", {}, " ", percent(score)));
    tag.classList.toggle("named", Boolean(identity));
    const element = place(make("div.box", {}, keptInside(tag, shares)), shares);
    element.style.setProperty("--colour", colourOf(track));
    return element;
  });
}

export function regions(legend) {
  const outlines = legend.regions.map((box) => {
    const [x1, y1, x2, y2] = inShares(box, legend);
    return `M${x1} ${y1}H${x2}V${y2}H${x1}Z`;
  });
  const drawing = sheet();
  drawing.append(svg("path", { class: "regions", d: outlines.join("") }));
  return drawing;
}

/** `aspect` is the picture's width over its height. An `open` shape is one that is still being drawn. */
export function shapes(list, aspect) {
  const drawing = sheet();
  for (const { kind, points, open } of list) {
    drawing.append(svg(open || kind === "line" ? "polyline" : "polygon", { class: kind, points: points.join(" ") }));
  }
  return [drawing, ...list.filter(({ open }) => !open).flatMap((shape) => captions(shape, aspect))];
}

function captions({ kind, name, points }, aspect) {
  const top = points.reduce((best, point) => (point[1] < best[1] ? point : best));
  const caption = place(make(`div.caption.${kind}`, {}, keptInside(make("span.tag", {}, name || kind), top)), top);
  if (kind !== "line") return [caption];
  // "In" is downwards across a line that runs from left to right.
  const [[x1, y1], [x2, y2]] = points;
  const arrow = place(make("div.arrow.line", {}, make("span", {}, "in")), [(x1 + x2) / 2, (y1 + y2) / 2]);
  arrow.style.setProperty("--turn", `${Math.atan2(y2 - y1, (x2 - x1) * aspect)}rad`);
  return [caption, arrow];
}

function keptInside(tag, [x, y]) {
  tag.classList.toggle("below", y < 0.07);
  tag.classList.toggle("leftwards", x > 0.8);
  return tag;
}
