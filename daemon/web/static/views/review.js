// Review: a day's timeline, and the objects that match the filter in the address.

import { get } from "../core/api.js";
import { button, enable, Menu, title } from "../core/controls.js";
import { DayPicker, dayOrToday, timeOn } from "../core/day-picker.js";
import { h } from "../core/dom.js";
import { currentRoute, navigate } from "../core/router.js";
import { now, status } from "../core/status.js";
import { repeat } from "../core/tasks.js";
import { CameraAlerts } from "../objects/camera-alerts.js";
import { ObjectList } from "../objects/list.js";
import { hourText, Timeline } from "../objects/timeline.js";

/** @import { Params, View } from "../core/types.js" */

/** @typedef {Partial<Record<"camera" | "label" | "zone" | "rule", string[]>>} Choices */

const CHOICES_REFRESH_MS = 60_000;
const MENUS = { camera: "Camera", label: "Label", zone: "Zone", alert: "Alert", mark: "Mark", hour: "Time" };
const MARKS = [
  ["right", "Right"],
  ["wrong", "Wrong"],
  ["none", "Unmarked"],
  ["kept", "Kept"],
];
const ALL_DAY = "all";

/**
 * @param {AbortSignal} signal
 * @returns {View}
 */
export function reviewView(signal) {
  /** @param {Params} changes */
  const change = (changes) => navigate({ ...changes, at: undefined });
  const shownDay = () => dayOrToday(currentRoute().params.day);

  const menus = Object.entries(MENUS).map(([key, label]) => {
    /** @param {string} value */
    const onTime = (value) => change({ day: value && shownDay(), hour: value === ALL_DAY ? "" : value });
    return { key, menu: new Menu(label, key === "hour" ? onTime : (value) => change({ [key]: value })) };
  });
  const noFilter = Object.fromEntries([...Object.keys(MENUS), "day"].map((key) => [key, undefined]));
  const clear = button("Clear", () => change(noFilter));
  const days = new DayPicker((day) => change({ day }));
  const timeline = new Timeline(
    (camera, hour) => change({ camera, day: shownDay(), hour: String(hour) }),
    signal,
  );
  const cameraAlerts = new CameraAlerts(signal);
  const list = new ObjectList("objects", signal);

  /** @type {Choices} What the event log holds, which may be more than the cameras have now. */
  let stored = {};
  const loadChoices = async () => {
    stored = await get("choices", signal).catch(() => stored);
    if (!signal.aborted) update(currentRoute().params);
  };

  /** @param {Params} params */
  function update(params) {
    const { camera, label, zone, alert, at } = params;
    const mark = MARKS.find(([value]) => value === params.mark)?.[0];
    const day = dayOrToday(params.day);
    const hour = /^(1?\d|2[0-3])$/.test(params.hour ?? "") ? params.hour : undefined;
    const span = params.day || hour ? spanOf(day, hour) : undefined;
    /** @type {Params} */
    const filter = { camera, label, zone, alert, mark };
    const options = optionsFor(stored, camera, day);
    for (const { key, menu } of menus) {
      menu.update(options[key], key === "hour" ? span && (hour ?? ALL_DAY) : filter[key]);
    }
    const isFiltered = Object.keys(noFilter).some((key) => params[key]);
    enable(clear, isFiltered);
    days.update(day);
    timeline.show(day, filter, hour ? span : undefined);
    let emptyText = isFiltered ? "No object matches this filter." : "Nothing has been seen yet.";
    if (span && span[0] > now()) emptyText = "This time is still to come.";
    const wanted = { ...filter, since: span?.[0], until: span?.[1] };
    cameraAlerts.show(wanted);
    list.show(wanted, at, emptyText);
  }

  repeat(loadChoices, CHOICES_REFRESH_MS, signal);
  const filters = h("div", "filters", ...menus.map(({ menu }) => menu.element), clear);
  const heading = h("div", "view-heading", title("Objects"), days.element);
  return {
    element: h("div", "review", heading, timeline.element, filters, cameraAlerts.element, list.element),
    update,
  };
}

/**
 * @param {string} day
 * @param {string | undefined} hour By default the whole day.
 */
function spanOf(day, hour) {
  const hours = hour === undefined ? [0, 24] : [Number(hour), Number(hour) + 1];
  return hours.map((each) => timeOn(day, hourText(each)));
}

/**
 * @param {Choices} stored
 * @param {string | undefined} camera
 * @param {string} day
 * @returns {Record<string, (string | string[])[]>}
 */
function optionsFor(stored, camera, day) {
  /** @param {string[]} names */
  const sorted = (names) => [...new Set(names)].sort((a, b) => a.localeCompare(b, [], { numeric: true }));
  const cameras = status.cameras.filter(({ name }) => !camera || name === camera);
  const zones = cameras.flatMap(({ shapes }) => shapes.filter(({ kind }) => kind === "zone"));
  const hours = Array.from({ length: 24 }, (_, hour) => [
    String(hour),
    `${hourText(hour)}–${hourText(hour + 1)}`,
  ]).filter((_, hour) => timeOn(day, hourText(hour)) <= now());
  return {
    camera: [["", "All"], ...sorted([...status.cameras.map(({ name }) => name), ...(stored.camera ?? [])])],
    label: [["", "All"], ...sorted([...cameras.flatMap(({ labels }) => labels), ...(stored.label ?? [])])],
    zone: [["", "All"], ...sorted([...zones.map(({ name }) => name), ...(stored.zone ?? [])])],
    alert: [["", "All"], ["*", "Any alert"], ...sorted(stored.rule ?? [])],
    mark: [["", "All"], ...MARKS],
    hour: [["", "Any day"], [ALL_DAY, "This day"], ...hours],
  };
}
