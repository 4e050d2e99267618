// Timeline: one camera's stored video, from any moment on. The address holds the camera and the time.

import { cameraPath, withQuery } from "../core/api.js";
import { button, enable, Menu, title } from "../core/controls.js";
import { DayPicker, timeOn } from "../core/day-picker.js";
import { fill, h, setText, toast, whenChanged } from "../core/dom.js";
import { duration, fileTime, moment } from "../core/format.js";
import { icon } from "../core/icons.js";
import { Loader } from "../core/loader.js";
import { currentRoute, navigate, remember } from "../core/router.js";
import { cameraNames, now, status } from "../core/status.js";
import { openObject } from "../objects/dialog.js";
import { RangeExport } from "./export.js";
import { Player, PRESENT_S } from "./player.js";
import { clockText, REASONS, Track } from "./track.js";

/** @import { Params, View } from "../core/types.js" */
/** @import { PlayerState } from "./player.js" */
/** @import { CameraTimeline } from "./track.js" */

const REFRESH_MS = 5000;
const SPEEDS = [1, 2, 4, 8, 16].map((speed) => [String(speed), `${speed}×`]);
const ZOOMS = [
  ["120", "2 min"],
  ["600", "10 min"],
  ["3600", "1 h"],
];
const MARGIN_S = 1800;
const LEAD_IN_S = 2;
const FIRST_TIME_AGO_S = 60;
const MAX_OBJECT_BUTTONS = 4;

/** @param {number} time */
const dayOf = (time) => fileTime(time).slice(0, 10);

/**
 * @param {AbortSignal} signal
 * @returns {View}
 */
export function timelineView(signal) {
  /** @type {CameraTimeline | undefined} */
  let timeline;
  /** @type {string | undefined} The time in the address, as this view last saw or wrote it. */
  let addressTime;
  let zoom = ZOOMS[1][0];
  let resumes = false;

  const player = new Player(
    draw,
    (seconds, reason) => toast(`Skipped ${duration(seconds)}: ${reason}`),
    signal,
  );
  /** @param {number} time */
  const move = (time) => player.seek(Math.min(time, now() - PRESENT_S));
  /** @param {boolean} isHeld */
  const hold = (isHeld) => {
    if (isHeld) resumes = player.isPlaying;
    player.setPlaying(!isHeld && resumes);
  };
  const detail = new Track("Time", true, { move, hold });
  const overview = new Track("Time of day", false, { move, hold });
  const loader = new Loader(
    (/** @type {CameraTimeline | undefined} */ answer) => {
      timeline = answer;
      draw();
    },
    REFRESH_MS,
    signal,
  );
  const rangeExport = new RangeExport(player, draw, signal);
  const cameras = new Menu("Camera", (camera) => {
    addressTime = player.time.toFixed(1);
    navigate({ camera, time: addressTime });
  });
  const days = new DayPicker((day) => move(timeOn(day, clockText(player.time))));
  const speeds = new Menu("Speed", (speed) => {
    player.setSpeed(Number(speed));
    draw();
  });
  const zooms = new Menu("Zoom", (seconds) => {
    zoom = seconds;
    draw();
  });

  /** @param {number} direction */
  function objectTime(direction) {
    if (!timeline) return undefined;
    const all = [
      timeline.previous_object,
      ...timeline.objects.map(({ start }) => start),
      timeline.next_object,
    ];
    const starts = all.flatMap((start) => (start ? [start - LEAD_IN_S] : []));
    const time = player.time;
    // Just after a jump, "previous" means the one before that.
    return direction > 0
      ? starts.find((start) => start > time + 0.5)
      : starts.findLast((start) => start < time - 3);
  }

  /** @param {number} direction */
  function jump(direction) {
    const time = objectTime(direction);
    if (time) player.seek(time);
  }

  const previous = iconButton("previous", "Previous object", () => jump(-1));
  const next = iconButton("next", "Next object", () => jump(1));
  const play = iconButton("pause", "Pause", () => player.setPlaying(!player.isPlaying));
  const sound = iconButton("sound", "Sound", () => player.setSound(player.video.muted));
  const notice = h("div", { className: "notice", role: "status" });
  const screen = h("div", "screen", player.still, player.video, notice);
  const enlarge = iconButton("enlarge", "Full screen", () => screen.requestFullscreen());
  enlarge.hidden = !document.fullscreenEnabled;
  player.video.onclick = () => player.setPlaying(!player.isPlaying);
  const clock = h("time", "clock");
  const inView = h("div", "in-view");
  const legend = h("ul", "track-legend");
  const storage = h("p", "quiet");

  const drawNotice = whenChanged((/** @type {PlayerState} */ state) => {
    screen.dataset.state = state.kind;
    if (state.kind === "gap") {
      const { next } = state;
      const onward = next && button(`Next video, ${moment(next, true)}`, () => player.seek(next), "primary");
      fill(notice, h("p", {}, `No video: ${state.reason}.`), onward || null);
    } else if (state.kind === "failed") {
      fill(
        notice,
        h("p", {}, state.reason),
        button("Try again", () => player.reload(), "primary"),
      );
    } else {
      fill(notice, state.kind === "loading" && h("p", {}, "Loading…"));
    }
  });
  const drawPlay = whenChanged((/** @type {boolean} */ isPlaying) => {
    fill(play, icon(isPlaying ? "pause" : "play"));
    play.ariaLabel = play.title = isPlaying ? "Pause" : "Play";
  });
  const drawInView = whenChanged((/** @type {CameraTimeline["objects"]} */ objects) => {
    /** @param {number} id */
    const open = (id) => {
      player.setPlaying(false);
      openObject(id);
    };
    fill(
      inView,
      ...objects.map(({ id, label, kept }) => button([kept && icon("keep"), label], () => open(id))),
    );
  });
  const drawLegend = whenChanged((/** @type {string[]} */ reasons) => {
    const entries = [
      ["video", "Video"],
      ["blue", "Object"],
      ["warning", "Alert"],
      ...reasons.map((reason) => [`gap-${reason}`, REASONS[reason]]),
    ];
    fill(legend, ...entries.map(([colour, text]) => legendEntry(colour, text)));
  });

  function draw() {
    if (signal.aborted || !player.camera) return;
    const time = player.time;
    const day = [timeOn(dayOf(time)), timeOn(dayOf(time), "24:00")];
    const period = { since: day[0] - MARGIN_S, until: day[1] + MARGIN_S };
    loader.load(withQuery(cameraPath(player.camera, "timeline"), period));
    detail.draw(timeline, [time - Number(zoom) / 2, time + Number(zoom) / 2], time, rangeExport.range);
    overview.draw(timeline, day, time, rangeExport.range);
    days.update(dayOf(time));
    speeds.update(SPEEDS, String(player.speed));
    zooms.update(ZOOMS, zoom);
    setText(clock, clockText(time));
    sound.ariaPressed = String(!player.video.muted);
    enable(previous, objectTime(-1));
    enable(next, objectTime(1));
    drawNotice(player.state);
    drawPlay(player.isPlaying);
    const present = timeline?.objects.filter(
      ({ start, end }) => start - LEAD_IN_S - 1 <= time && time <= (end ?? time),
    );
    drawInView(present?.slice(-MAX_OBJECT_BUTTONS) ?? []);
    drawLegend([...new Set(timeline?.gaps.map(({ reason }) => reason))].sort());
  }

  /** @param {Params} params It is called every second, which is also how often the address follows the video. */
  function update(params) {
    const camera = params.camera ?? cameraNames()[0];
    cameras.update(cameraNames(), camera);
    setText(storage, storageText());
    if (!camera) return;
    if (camera !== player.camera || params.time !== addressTime) {
      const asked = Number(params.time);
      const isPlausible = asked > timeOn("2000-01-01");
      const usual = player.camera ? player.time : now() - FIRST_TIME_AGO_S;
      player.seek(isPlausible ? Math.min(asked, now()) : usual, camera);
    }
    if (currentRoute().view !== "timeline") return;
    addressTime = player.time.toFixed(1);
    if (addressTime !== params.time) remember({ camera, time: addressTime });
    draw();
  }

  addEventListener("resize", draw, { signal });
  const heading = h("div", "view-heading", title("Timeline"), cameras.element, days.element);
  const transport = h("div", "transport", previous, play, next, clock, inView);
  const options = h("div", "options", speeds.element, zooms.element, sound, enlarge, rangeExport.opener);
  const footer = [rangeExport.element, legend, loader.element, storage];
  const controls = h("div", "controls", transport, options);
  return {
    element: h(
      "div",
      "video-timeline",
      heading,
      screen,
      controls,
      detail.element,
      overview.element,
      ...footer,
    ),
    update,
  };
}

/**
 * @param {string} name
 * @param {string} label
 * @param {() => unknown} action
 */
const iconButton = (name, label, action) =>
  Object.assign(button(icon(name), action, "square"), { ariaLabel: label, title: label });

/**
 * @param {string} colour
 * @param {string} text
 */
function legendEntry(colour, text) {
  const entry = h("li", {}, text);
  entry.style.setProperty("--swatch", `var(--${colour})`);
  return entry;
}

function storageText() {
  const { clips } = status;
  if (!clips) return "Recording is off.";
  if (clips.days_that_fit === null) return "";
  const days = clips.days_that_fit;
  const fits = days < 2 ? duration(86_400 * days) : `${Math.floor(days).toLocaleString()} days`;
  const wanted = `${clips.continuous_days} ${clips.continuous_days === 1 ? "day" : "days"}`;
  const shortfall = days < clips.continuous_days ? "would be kept with more room" : "is kept";
  return `There is room for ${fits} of continuous video; ${wanted} of it ${shortfall}.`;
}
