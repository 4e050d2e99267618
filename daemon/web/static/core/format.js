// Numbers and times as text.

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} score */
export const percent = (score) => `${Math.floor(100 * score)}%`;

/**
 * Ids have 13 digits, of which the last tell neighbours apart.
 * @param {number} id
 */
export const shortId = (id) => `#${String(id).slice(-3)}`;

/**
 * The time of day, with the date unless it is today.
 * @param {number} time
 * @param {boolean} [withSeconds] For today's times only, since the date takes their room.
 */
export function moment(time, withSeconds = false) {
  const date = new Date(1000 * time);
  /** @type {Intl.DateTimeFormatOptions} */
  const options = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  if (date.toDateString() !== new Date().toDateString()) {
    Object.assign(options, { month: "short", day: "numeric" });
  } else if (withSeconds) {
    options.second = "2-digit";
  }
  return date.toLocaleString([], options);
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 100) return `${Math.max(Math.round(seconds), 1)} s`;
  if (seconds < 6000) return `${Math.round(seconds / 60)} min`;
  return `${Math.round(seconds / 3600)} h`;
}

/**
 * Such as "2027-01-31 13.55.02", in the browser's time zone, for the name of a download.
 * @param {number} time
 */
export function fileTime(time) {
  const date = new Date(1000 * time);
  const local = new Date(date.getTime() - 60_000 * date.getTimezoneOffset());
  return local.toISOString().slice(0, 19).replace("T", " ").replaceAll(":", ".");
}

/** @param {string[]} words */
export const listed = (words) => new Intl.ListFormat("en-GB").format(words);
