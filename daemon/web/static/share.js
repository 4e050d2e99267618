// The page that a share link opens: the picture and clip of one object, or of an alert about a camera.

import { apiUrl, get } from "./core/api.js";
import { title } from "./core/controls.js";
import { byId, fill, h, setText } from "./core/dom.js";
import { moment } from "./core/format.js";
import { Loader } from "./core/loader.js";
import { ClipPlayer } from "./objects/clip-player.js";
import { StoredImageView } from "./objects/stored-image.js";

/** @import { TrackedObject } from "./core/types.js" */
/** @import { CameraAlert } from "./objects/camera-alerts.js" */

/** An alert's link is opened while the visit goes on, before its best picture and its clip exist. */
const REFRESH_MS = 3000;

const { signal } = new AbortController();
const heading = title("Shared with you");
const appeared = h("p", "quiet");
const video = h("div", "fields");
const scene = new StoredImageView("whole");
const expiry = h("p", "hint");
const picture = h("img", { className: "alert-picture", alt: "The alert's picture", hidden: true });
picture.onload = () => {
  picture.hidden = false;
};

/** @typedef {{path: string, expires: number, subject: TrackedObject | CameraAlert, hasClip: boolean}} Shared */

/** @returns {Promise<Shared>} */
async function fetchShared() {
  const { object_id: id, alert_seq: seq, expires } = await get("session");
  const path = seq ? `alerts/${seq}` : `objects/${id}`;
  const [subject, clip] = await Promise.all([get(path), get(`${path}/clip`)]);
  return { path, expires, subject, hasClip: clip.exists };
}

/** @param {Shared | undefined} shared */
function draw(shared) {
  scene.element.hidden = !shared || "message" in shared.subject;
  if (!shared) return;
  const { path, expires, subject, hasClip } = shared;
  if ("message" in subject) {
    describe(subject.message, subject.time);
    picture.src ||= apiUrl(`${path}/picture.jpg`);
  } else {
    const name = `${subject.identity ?? subject.label} at ${subject.camera}`;
    describe(name, subject.start_time);
    scene.update(subject.scene ?? subject.snapshot, { description: name, isScene: subject.scene !== null });
  }
  setText(expiry, `This link works until ${moment(expires)}.`);
  if (hasClip && !video.children.length) {
    const player = new ClipPlayer(path, signal);
    fill(video, player.element, player.download);
  }
}

/**
 * @param {string} name
 * @param {number} time
 */
function describe(name, time) {
  document.title = `${name} · sightd`;
  setText(heading, name);
  const date = new Date(1000 * time);
  setText(appeared, date.toLocaleString([], { dateStyle: "full", timeStyle: "long", hourCycle: "h23" }));
}

const loader = new Loader(draw, REFRESH_MS, signal, fetchShared);
loader.load("shared");
fill(
  byId("view"),
  h("div", "narrow shared", heading, appeared, loader.element, scene.element, picture, video, expiry),
);
