// Every view, by its name in the address, and the tabs that lead to them.

import { timelineView } from "../timeline/view.js";
import { alertsView } from "./alerts.js";
import { countsView } from "./counts.js";
import { liveView } from "./live.js";
import { reviewView } from "./review.js";
import { setupView } from "./setup.js";
import { teachView } from "./teach.js";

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
  setup: "Set up",
};

/** @type {Map<string, ViewEntry>} */
export const VIEWS = new Map([
  ["live", { title: "Live", tab: "live", create: liveView }],
  ["review", { title: "Objects", tab: "review", create: reviewView, isSection: true }],
  ["teach", { title: "Teach", tab: "review", create: teachView, isSection: true, needsAdmin: true }],
  ["timeline", { title: "Timeline", tab: "timeline", create: timelineView }],
  ["counts", { title: "Counts", tab: "counts", create: countsView }],
  ["alerts", { title: "Alerts", tab: "alerts", create: alertsView, needsAdmin: true }],
  ["setup", { title: "Zones", tab: "setup", create: setupView, needsAdmin: true }],
]);
