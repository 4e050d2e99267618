// A visit: the objects that overlap in time on one camera.

import { put } from "../core/api.js";
import { duration, listed } from "../core/format.js";
import { isConnected } from "../core/status.js";

/** @import { TrackedObject } from "../core/types.js" */

/**
 * @typedef {object} Visit
 * @property {string} camera
 * @property {number} first The lowest id of its objects.
 * @property {number} last
 * @property {number} start_time
 * @property {number} end_time
 * @property {boolean} ongoing
 * @property {boolean} lasted_longer
 * @property {Record<string, number>} labels
 * @property {string[]} alerts
 * @property {boolean} seen
 * @property {TrackedObject[]} highlights
 */

/**
 * Such as "Person × 2 and dog".
 * @param {Visit} visit
 */
export function visitTitle({ labels, highlights }) {
  const parts = Object.entries(labels).map(([label, count]) => {
    const name = count === 1 && highlights.find((object) => object.label === label)?.identity;
    return name || `${label.replaceAll("_", " ")}${count > 1 ? ` × ${count}` : ""}`;
  });
  const text = listed(parts);
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** @param {Visit} visit */
export function visitLength({
  start_time: start,
  end_time: end,
  ongoing,
  lasted_longer: longer,
  highlights,
}) {
  if (ongoing && isConnected()) return "now";
  const isLowerBound = ongoing || longer || highlights.some(({ cut_short: cutShort }) => cutShort);
  return `${isLowerBound ? "≥ " : ""}${duration(end - start)}`;
}

/** Marks are sent one after the other, so that the last one stands. */
let sending = Promise.resolve();

/**
 * @param {object} selection The objects to mark.
 * @param {boolean} seen
 * @returns {Promise<void>}
 */
export function storeSeen(selection, seen) {
  const sent = sending.then(() => put("visits/seen", { ...selection, seen }));
  sending = sent.catch(() => {});
  return sent;
}
