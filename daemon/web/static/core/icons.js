// Line icons on a 24 by 24 grid.

import { svg } from "./dom.js";

/** @type {Record<string, string>} */
const PATHS = {
  live: "M3 7h12v10H3zM15 11l6-3v8l-6-3",
  review: "M12 3a9 9 0 1 0 .01 0zM12 7v5l3.5 2",
  counts: "M5 20v-8M12 20V4M19 20V9",
  alerts: "M4 17h16l-2-3v-4a6 6 0 0 0-12 0v4zM10 21h4",
  teach: "M2 9l10-5 10 5-10 5zM6 11.5V17c4 3 8 3 12 0v-5.5",
  setup: "M5 8l11-4 4 12-13 4zM4 7h2v2H4zM15 3h2v2h-2zM19 15h2v2h-2zM6 19h2v2H6z",
  settings: "M4 7h9M17 7h3M4 17h3M11 17h9M15 5a2 2 0 1 0 .01 0zM9 15a2 2 0 1 0 .01 0z",
  eye: "M2 12c5-9 15-9 20 0-5 9-15 9-20 0zM12 9.5a2.5 2.5 0 1 0 .01 0z",
  search: "M10.5 4a6.5 6.5 0 1 0 .01 0zM15.5 15.5L20 20",
  share: "M12 15V4M8 8l4-4 4 4M5 13v7h14v-7",
  left: "M15 5l-7 7 7 7",
  right: "M9 5l7 7-7 7",
  up: "M12 19V5M6 11l6-6 6 6",
  check: "M5 13l4 4L19 7",
  cross: "M6 6l12 12M18 6L6 18",
  plus: "M12 5v14M5 12h14",
  download: "M12 4v11M7 11l5 5 5-5M5 20h14",
  play: "M8 5l11 7-11 7z",
  pause: "M8 5v14M16 5v14",
  previous: "M6 5v14M19 5l-9 7 9 7z",
  next: "M18 5v14M5 5l9 7-9 7z",
  sound: "M4 9h4l5-4v14l-5-4H4zM17 8c2 2 2 6 0 8",
  enlarge: "M4 9V4h5M15 4h5v5M20 15v5h-5M9 20H4v-5",
  keep: "M6 4h12v17l-6-5-6 5z",
  timeline: "M3 9h18v6H3zM12 4v16",
};

/** @param {string} name */
export const icon = (name) =>
  svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
