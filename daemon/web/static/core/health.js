// The line in the header that says whether all is well. Its height is fixed, so it never moves the page:
// it names as many problems as fit, and a press lists them all.

import { fill, h, whenChanged } from "./dom.js";
import { counted, moment } from "./format.js";
import { href } from "./router.js";
import { disconnectedSince, isAdmin, onStatus, status } from "./status.js";

/** @import { CameraStatus, Status } from "./types.js" */

/**
 * @typedef {object} Finding
 * @property {"good" | "warning" | "bad"} level
 * @property {string} text
 * @property {{text: string, link?: string}[]} [details]
 */

/** @param {HTMLElement} element */
export function showHealth(element) {
  const list = h("ul", { id: "problems", popover: "auto", onclick: () => list.hidePopover() });
  const summary = h("span");
  const opener = h("button", { popoverTargetElement: list }, summary);
  const draw = whenChanged((/** @type {{findings: Finding[], width: number}} */ { findings }) => {
    element.className = findings[0].level;
    fill(list, ...findings.map(itemOf));
    for (let count = findings.length; count > 0; count--) {
      const named = findings.slice(0, count).map(({ text }) => text);
      summary.textContent =
        named.join(" · ") + (count < findings.length ? ` +${findings.length - count}` : "");
      if (summary.scrollHeight <= summary.clientHeight) break;
    }
  });
  const update = () => draw({ findings: findings(), width: innerWidth });
  fill(element, opener);
  element.after(list);
  onStatus(update);
  addEventListener("resize", update);
}

/** @param {Finding} finding */
function itemOf({ level, text, details = [] }) {
  const lines = details.map(({ text, link }) => (link ? h("a", { href: link }, text) : h("p", {}, text)));
  return h("li", {}, h("strong", level === "bad" ? "error" : level, text), ...lines);
}

/** @returns {Finding[]} At least one, the worst first. */
function findings() {
  if (disconnectedSince !== null) {
    return [{ level: "bad", text: `No connection to sightd since ${moment(disconnectedSince)}` }];
  }
  if (!status.time) return [{ level: "warning", text: "Connecting…" }];
  const { cameras, alerts, workers, storage_error: storageError } = status;
  /** @type {Finding[]} */
  const found = [...ofAlerts(alerts), ...ofCameras(cameras), ...ofRecording(status.clips)];
  if (storageError) {
    found.unshift({ level: "bad", text: "Events are not being stored", details: [{ text: storageError }] });
  }
  if (status.config_warnings?.length) {
    const details = status.config_warnings.map((text) => ({ text, link: href("changes") }));
    found.push({ level: "warning", text: "Settings need attention", details });
  }
  if (cameras.length && !workers) {
    found.push({ level: "warning", text: "Detection is not running: no worker is ready" });
  }
  if (found.length) return found.sort((a, b) => Number(b.level === "bad") - Number(a.level === "bad"));
  const online = cameras.filter(({ state }) => state === "online").length;
  if (!cameras.length) return [{ level: "warning", text: "No cameras" }];
  const off = status.mode?.cameras_off.length ?? 0;
  if (online + off === cameras.length) {
    return [{ level: "good", text: `${counted(online, "camera")} online${off ? `, ${off} off` : ""}` }];
  }
  return [{ level: "warning", text: `${online} of ${counted(cameras.length, "camera")} online` }];
}

/**
 * @param {Status["alerts"]} alerts
 * @returns {Generator<Finding>}
 */
function* ofAlerts(alerts) {
  if (!alerts) return;
  const link = isAdmin() ? href("alerts") : undefined;
  if (alerts.failing_since) {
    yield {
      level: "bad",
      text: `Alerts not arriving since ${moment(alerts.failing_since)}, ${alerts.waiting.toLocaleString()} waiting`,
      details: alerts.failing.map((target) => ({ text: `They are not reaching ${target}.`, link })),
    };
  }
  if (alerts.warnings.length) {
    const details = alerts.warnings.map((text) => ({ text, link }));
    yield { level: "warning", text: "Alerts are not arriving in full", details };
  }
}

/**
 * @param {Status["clips"]} clips
 * @returns {Generator<Finding>}
 */
function* ofRecording(clips) {
  if (clips?.error)
    yield { level: "bad", text: "Video is not being stored", details: [{ text: clips.error }] };
  if (clips?.warnings.length) {
    yield {
      level: "warning",
      text: "Recording needs attention",
      details: clips.warnings.map((text) => ({ text })),
    };
  }
}

/**
 * @typedef {object} CameraProblem
 * @property {Finding["level"]} level
 * @property {(camera: CameraStatus) => unknown} applies
 * @property {(camera: CameraStatus) => string} one Follows the camera's name.
 * @property {string} several Follows "3 cameras".
 * @property {(camera: CameraStatus) => string | null} [cause]
 */

/** @type {CameraProblem[]} */
const CAMERA_PROBLEMS = [
  {
    level: "bad",
    applies: ({ state }) => state === "offline",
    one: ({ since }) => `offline since ${moment(since)}`,
    several: "offline",
    cause: ({ reason }) => reason,
  },
  {
    level: "bad",
    applies: ({ tamper }) => tamper && tamper.state !== "clear",
    one: ({ tamper }) => `needs checking since ${moment(tamper?.since ?? 0)}`,
    several: "may have been tampered with",
    cause: ({ tamper }) => tamper?.reason ?? null,
  },
  {
    level: "bad",
    applies: ({ record_error: error }) => error,
    one: () => "is losing video",
    several: "are losing video",
    cause: ({ record_error: error }) => error,
  },
  {
    level: "warning",
    applies: ({ overload }) => overload,
    one: () => "is dropping frames",
    several: "are dropping frames",
    cause: ({ overload }) => overload,
  },
  {
    level: "warning",
    applies: ({ state, unstable }) => unstable && state !== "offline",
    one: () => "keeps disconnecting",
    several: "keep disconnecting",
  },
];

/**
 * @param {CameraStatus} camera
 * @param {CameraProblem} problem
 */
const sentenceOf = (camera, { one, cause }) =>
  [`${camera.name} ${one(camera)}`, cause?.(camera)].filter(Boolean).join(": ");

/**
 * What is wrong with a camera that is running, for its own view.
 * @param {CameraStatus} camera
 */
export const problemsOf = (camera) =>
  camera.state === "offline"
    ? []
    : CAMERA_PROBLEMS.filter(({ applies }) => applies(camera)).map((problem) => sentenceOf(camera, problem));

/**
 * @param {CameraStatus[]} cameras
 * @returns {Generator<Finding>}
 */
function* ofCameras(cameras) {
  for (const problem of CAMERA_PROBLEMS) {
    const affected = cameras.filter(problem.applies);
    if (!affected.length) continue;
    const [first] = affected;
    yield {
      level: problem.level,
      text:
        affected.length > 1
          ? `${affected.length} cameras ${problem.several}`
          : `${first.name} ${problem.one(first)}`,
      details: affected.map((camera) => ({
        text: (affected.length === 1 && problem.cause?.(camera)) || sentenceOf(camera, problem),
        link: href("live", { camera: camera.name }),
      })),
    };
  }
}
