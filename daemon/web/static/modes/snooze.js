// Snoozing a rule or a camera.

import { cameraPath, messageOf, put } from "../core/api.js";
import { button } from "../core/controls.js";
import { h, toast } from "../core/dom.js";
import { moment } from "../core/format.js";
import { cameraNamed, onStatus, refreshStatus, status } from "../core/status.js";

/** @import { CameraStatus } from "../core/types.js" */

const DURATIONS = { "30 minutes": 1800, "2 hours": 7200, "8 hours": 28_800, "1 day": 86_400 };

/** @param {(seconds: number) => unknown} snooze */
export function snoozeMenu(snooze) {
  const options = Object.entries(DURATIONS).map(([text, seconds]) =>
    h("option", { value: String(seconds) }, text),
  );
  const menu = h(
    "select",
    { className: "snooze", ariaLabel: "Snooze" },
    h("option", {}, "Snooze…"),
    ...options,
  );
  menu.onchange = () => {
    const seconds = Number(menu.value);
    menu.selectedIndex = 0;
    if (seconds) snooze(seconds);
  };
  return menu;
}

/** @param {CameraStatus} camera */
export const isOffInMode = ({ name }) => Boolean(status.mode?.cameras_off.includes(name));

/**
 * Why a camera is paused.
 * @param {CameraStatus} camera
 */
export function pauseText(camera) {
  if (isOffInMode(camera)) return `Off in mode ${status.mode?.mode}`;
  const until = status.mode?.snoozed_cameras[camera.name];
  return until ? `Snoozed until ${moment(until)}` : `Paused since ${moment(camera.since)}`;
}

/**
 * A menu that snoozes a camera, or while it is paused, a button that wakes it.
 * @param {string} name
 * @param {AbortSignal} signal
 */
export function cameraSnooze(name, signal) {
  /** @param {{paused: boolean, seconds?: number}} change */
  async function send(change) {
    await put(cameraPath(name, "paused"), change).catch((error) => toast(`Not changed: ${messageOf(error)}`));
    await refreshStatus();
  }

  const menu = snoozeMenu((seconds) => send({ paused: true, seconds }));
  const wake = button("Wake now", () => send({ paused: false }));
  onStatus(() => {
    const camera = cameraNamed(name);
    const isFixed = !camera || isOffInMode(camera);
    menu.hidden = isFixed || camera.state === "paused";
    wake.hidden = isFixed || camera.state !== "paused";
  }, signal);
  return h("span", "admin-only", menu, wake);
}
