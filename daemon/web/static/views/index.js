// Every view, by its name in the address, and the tabs that lead to them.

import { timelineView } from "../timeline/view.js";
import { zonesView } from "../zones/view.js";
import { accessView } from "./access.js";
import { addCameraView } from "./add-camera.js";
import { alertsView } from "./alerts.js";
import { cameraView } from "./camera.js";
import { camerasView } from "./cameras.js";
import { changesView } from "./changes.js";
import { countsView } from "./counts.js";
import { liveView } from "./live.js";
import { recordingView } from "./recording.js";
import { reviewView } from "./review.js";
import { ruleView } from "./rule.js";
import { setupView } from "./setup.js";
import { teachView } from "./teach.js";
import { visitsView } from "./visits.js";

/** @import { View } from "../core/types.js" */

/**
 * @typedef {object} ViewEntry
 * @property {string} title
 * @property {string} tab Also the name of its icon. A tab opens the first of its views.
 * @property {(signal: AbortSignal) => View} create
 * @property {boolean} [isSection] It is one of several that are offered side by side under its tab.
 * @property {boolean} [needsAdmin]
 */

/** @type {Record<string, string>} */
export const TABS = {
  live: "Live",
  review: "Review",
  timeline: "Timeline",
  counts: "Counts",
  alerts: "Alerts",
  settings: "Settings",
};

/** Hidden from viewers, with all their views. */
export const ADMIN_TABS = ["alerts", "settings"];

/** @type {Map<string, ViewEntry>} */
export const VIEWS = new Map([
  ["live", { title: "Live", tab: "live", create: liveView }],
  ["visits", { title: "Visits", tab: "review", create: visitsView, isSection: true }],
  ["review", { title: "Objects", tab: "review", create: reviewView, isSection: true }],
  ["teach", { title: "Teach", tab: "review", create: teachView, isSection: true, needsAdmin: true }],
  ["timeline", { title: "Timeline", tab: "timeline", create: timelineView }],
  ["counts", { title: "Lines", tab: "counts", create: countsView, isSection: true }],
  ["zones", { title: "Zones", tab: "counts", create: zonesView, isSection: true }],
  ["alerts", { title: "Alerts", tab: "alerts", create: alertsView }],
  ["rule", { title: "Alert rule", tab: "alerts", create: ruleView }],
  ["cameras", { title: "Cameras", tab: "settings", create: camerasView, isSection: true }],
  ["recording", { title: "Recording", tab: "settings", create: recordingView, isSection: true }],
  ["access", { title: "Access", tab: "settings", create: accessView, isSection: true }],
  ["changes", { title: "Changes", tab: "settings", create: changesView, isSection: true }],
  ["add-camera", { title: "Add a camera", tab: "settings", create: addCameraView }],
  ["camera", { title: "Camera", tab: "settings", create: cameraView }],
  ["setup", { title: "Zones", tab: "settings", create: setupView }],
]);
