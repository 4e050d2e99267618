// Choosing a day. Days are "2027-01-31", in the browser's time zone.

import { button, enable } from "./controls.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { now } from "./status.js";

/** @param {Date} date */
function dayOf(date) {
  const parts = [date.getFullYear(), date.getMonth() + 1, date.getDate()];
  return parts.map((part) => String(part).padStart(2, "0")).join("-");
}

export const today = () => dayOf(new Date(1000 * now()));

/**
 * The Unix time of a time of day; NaN if either is malformed.
 * @param {string} day
 * @param {string} [clock] Up to "24:00".
 */
export const timeOn = (day, clock = "00:00") => new Date(`${day}T${clock}`).getTime() / 1000;

/**
 * The day that an address names, or today.
 * @param {string | undefined} day
 */
export const dayOrToday = (day) =>
  day && /^2\d{3}-\d\d-\d\d$/.test(day) && timeOn(day) ? dayOf(new Date(`${day}T12:00`)) : today();

/**
 * @param {string} day
 * @param {number} count
 */
export function addDays(day, count) {
  const date = new Date(`${day}T12:00`);
  date.setDate(date.getDate() + count);
  return dayOf(date);
}

export class DayPicker {
  #input = h("input", { type: "date", ariaLabel: "Day", min: "2000-01-01" });
  #day = "";
  #step = 1;

  /** @param {(day: string) => void} onChange */
  constructor(onChange) {
    /** @param {number} direction */
    const move = (direction) => {
      const day = addDays(this.#day, direction * this.#step);
      onChange(timeOn(day) > now() ? today() : day);
    };
    this.earlier = button(icon("left"), () => move(-1), "square");
    this.later = button(icon("right"), () => move(1), "square");
    this.earlier.ariaLabel = "Earlier";
    this.later.ariaLabel = "Later";
    this.#input.onchange = () => {
      if (this.#input.value && this.#input.validity.valid) onChange(this.#input.value);
    };
    this.#input.onblur = () => this.update(this.#day, this.#step);
    this.element = h("div", "day-picker", this.earlier, this.#input, this.later);
  }

  /**
   * @param {string} day
   * @param {number} [step] The days that an arrow moves by.
   */
  update(day, step = 1) {
    const isBeingTyped = document.activeElement === this.#input && day === this.#day;
    if (!isBeingTyped && this.#input.value !== day) this.#input.value = day;
    this.#day = day;
    this.#step = step;
    this.#input.max = today();
    enable(this.later, day < today());
  }
}
