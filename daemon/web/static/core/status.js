// The daemon's status, fetched every second, and whether the daemon answers at all.

import { get } from "./api.js";
import { repeat } from "./tasks.js";

/** @import { Status } from "./types.js" */

const INTERVAL_MS = 1000;

/** @type {Status} The last that was received. */
export let status = { time: 0, cameras: [], workers: 0, storage_error: null };
/** @type {number | null} When the daemon stopped answering. */
export let disconnectedSince = null;

const changes = new EventTarget();
/** @type {string | undefined} */
let role;
let clockOffset = 0;
let sent = 0;
let applied = 0;

/** Others change nothing. Elements with the class `admin-only` are hidden from them. */
export const isAdmin = () => role === "admin";

export const isConnected = () => disconnectedSince === null;

/** Unix time by the daemon's clock, from which a phone's may differ. */
export const now = () => Date.now() / 1000 + clockOffset;

/** @param {string | undefined} name */
export const cameraNamed = (name) => status.cameras.find((camera) => camera.name === name);

export const cameraNames = () => status.cameras.map(({ name }) => name);

/**
 * Call `listener` now, and after every attempt to fetch the status.
 * @param {() => void} listener
 * @param {AbortSignal} [signal]
 */
export function onStatus(listener, signal) {
  changes.addEventListener("change", listener, { signal });
  listener();
}

async function fetchStatus() {
  role ??= (await get("session")).role;
  document.body.classList.toggle("admin", isAdmin());
  return get("status");
}

export async function refreshStatus() {
  const number = ++sent;
  /** @type {Status | null} */
  const fresh = await fetchStatus().catch(() => null);
  if (number < applied) return;
  applied = number;
  if (fresh) {
    status = fresh;
    clockOffset = fresh.time - Date.now() / 1000;
    disconnectedSince = null;
  } else {
    disconnectedSince ??= now();
  }
  changes.dispatchEvent(new Event("change"));
}

/**
 * Resolves when the first status has arrived.
 * @returns {Promise<void>}
 */
export function startStatus() {
  repeat(refreshStatus, INTERVAL_MS);
  return new Promise((resolve) => onStatus(() => status.time && resolve()));
}
