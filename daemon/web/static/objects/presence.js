// How long an object stayed. Its latest event may be old, so the times of one that is in view run on from it.

import { isConnected, now } from "../core/status.js";

/** @import { TrackedObject } from "../core/types.js" */

/**
 * Without a connection, nobody knows.
 * @param {TrackedObject} object
 */
export const isInView = (object) => object.end_time === null && !object.expired && isConnected();

/**
 * It may have stayed longer than is known.
 * @param {TrackedObject} object
 */
export const isEndUnknown = (object) => object.cut_short || (object.end_time === null && !isInView(object));

/** @param {TrackedObject} object */
const sinceLatestEvent = (object) => (isInView(object) ? Math.max(now() - object.time, 0) : 0);

/** @param {TrackedObject} object */
export const secondsPresent = (object) =>
  (object.end_time ?? object.time) + sinceLatestEvent(object) - object.start_time;

/**
 * @param {TrackedObject} object
 * @param {string} zone
 */
export const secondsInZone = (object, zone) =>
  object.dwell[zone] + (object.zones.includes(zone) ? sinceLatestEvent(object) : 0);
