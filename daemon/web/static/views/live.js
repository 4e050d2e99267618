// Live: every camera, or the one that the address names.

import { linkButton, title, toggle } from "../core/controls.js";
import { fill, h, setText, whenChanged } from "../core/dom.js";
import { problemsOf } from "../core/health.js";
import { icon } from "../core/icons.js";
import { Loader } from "../core/loader.js";
import { href } from "../core/router.js";
import { cameraNamed, cameraNames, isConnected, onStatus } from "../core/status.js";
import { renewable } from "../core/tasks.js";
import { LiveImage } from "../live/live-image.js";
import { cameraSnooze } from "../modes/snooze.js";
import { latestObjects } from "../objects/latest.js";

/** @import { CameraStatus, View } from "../core/types.js" */

const REFRESH_MS = 3000;
const MAX_COLUMNS = 4;

/**
 * @param {AbortSignal} signal
 * @returns {View}
 */
export function liveView(signal) {
  const element = h("div", "live");
  const nextSignal = renewable(signal);
  const draw = whenChanged((/** @type {{names: string[], chosen?: string}} */ { names, chosen }) => {
    const contentSignal = nextSignal();
    const name = chosen ?? (names.length === 1 ? names[0] : undefined);
    if (!names.length && !name) return fill(element, welcome(contentSignal));
    const cameras = name
      ? oneCamera(name, names.length > 1, contentSignal)
      : allCameras(names, contentSignal);
    fill(element, cameras, latestObjects(name, contentSignal));
  });
  return { element, update: ({ camera }) => draw({ names: cameraNames(), chosen: camera }) };
}

/**
 * @param {string[]} names
 * @param {AbortSignal} signal
 */
function allCameras(names, signal) {
  const tiles = names.map((name) => {
    const link = h("a", { href: href("live", { camera: name }) }, name);
    const caption = h("div", "heading", h("h2", {}, link), stateOf(name, signal));
    return h("article", "camera", new LiveImage(name, signal).element, caption);
  });
  const grid = h("div", "cameras", ...tiles);
  grid.style.setProperty("--columns", String(Math.min(Math.ceil(Math.sqrt(names.length)), MAX_COLUMNS)));
  return h("section", {}, h("div", "heading", title("Cameras")), grid);
}

/** @param {AbortSignal} signal */
function welcome(signal) {
  const element = h("div", "empty welcome");
  const draw = whenChanged((/** @type {boolean | undefined} */ hasCameras) => {
    if (hasCameras === undefined) return fill(element, loader.element);
    const action = hasCameras
      ? linkButton("Turn one on", href("cameras"), "primary admin-only")
      : linkButton([icon("plus"), "Add your first camera"], href("add-camera"), "primary admin-only");
    const text =
      !hasCameras &&
      h("p", {}, "sightd tells you when someone comes, and keeps the pictures on your own machine.");
    fill(element, icon("live"), title(hasCameras ? "Every camera is off" : "No cameras yet"), text, action);
  });
  /** @type {Loader<{items: object[]}>} */
  const loader = new Loader((cameras) => draw(cameras && cameras.items.length > 0), REFRESH_MS, signal);
  loader.load("cameras");
  return element;
}

/**
 * @param {string} name
 * @param {boolean} hasOthers
 * @param {AbortSignal} signal
 */
function oneCamera(name, hasOthers, signal) {
  const image = new LiveImage(name, signal);
  const regions = h("input");
  regions.onchange = () => {
    image.showsRegions = regions.checked;
  };
  const figures = h("dl", "figures");
  const warnings = h("ul", "warnings warning");
  onStatus(() => {
    const camera = cameraNamed(name);
    const pairs = isConnected() && camera?.state === "online" ? figuresOf(camera) : [];
    fill(figures, ...pairs.map(([term, value]) => h("div", {}, h("dt", {}, term), h("dd", {}, value))));
    const lines = camera && isConnected() ? [...problemsOf(camera), ...camera.warnings] : [];
    fill(warnings, ...lines.map((line) => h("li", {}, line)));
  }, signal);
  const back = h(
    "a",
    { className: "button square", href: href("live"), ariaLabel: "All cameras" },
    icon("left"),
  );
  const draw = h(
    "a",
    { className: "button to-editor admin-only", href: href("setup", { camera: name }) },
    icon("setup"),
    "Zones",
  );
  const heading = h("div", "heading", hasOthers && back, title(name), stateOf(name, signal), draw);
  const footer = h(
    "div",
    "diagnostics",
    figures,
    toggle("Searched regions", regions),
    cameraSnooze(name, signal),
  );
  return h("section", "one-camera", heading, h("article", "camera", image.element, footer), warnings);
}

/**
 * @param {string} name
 * @param {AbortSignal} signal
 */
function stateOf(name, signal) {
  const element = h("span");
  onStatus(() => {
    const camera = isConnected() ? cameraNamed(name) : undefined;
    const state = camera?.state ?? "unknown";
    element.className = `state ${state}`;
    setText(element, state === "online" && camera?.objects ? `${camera.objects} in view` : state);
  }, signal);
  return element;
}

/** @param {CameraStatus} camera */
function figuresOf({ fps, latency_ms: latency, frames, lag_seconds: lag }) {
  /** @param {number | null} value */
  const milliseconds = (value) => (value === null ? "–" : `${value.toFixed(value < 10 ? 1 : 0)} ms`);
  const figures = [
    ["fps", String(Math.round(fps))],
    ["latency", milliseconds(latency.p50)],
    ["p99", milliseconds(latency.p99)],
  ];
  const lost = frames.dropped + frames.failed;
  if (lost) figures.push(["dropped", lost.toLocaleString()]);
  if (lag > 1) figures.push(["behind", `${lag.toFixed(1)} s`]);
  return figures;
}
