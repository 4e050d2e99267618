// The page that a share link opens: one object's picture and clip.

import { get } from "./core/api.js";
import { title } from "./core/controls.js";
import { byId, fill, h, setText } from "./core/dom.js";
import { moment } from "./core/format.js";
import { Loader } from "./core/loader.js";
import { ClipPlayer } from "./objects/clip-player.js";
import { StoredImageView } from "./objects/stored-image.js";

/** @import { TrackedObject } from "./core/types.js" */

/** An alert's link is opened while the visit goes on, before its best picture and its clip exist. */
const REFRESH_MS = 3000;

const { signal } = new AbortController();
const heading = title("Shared with you");
const appeared = h("p", "quiet");
const video = h("div", "fields");
const scene = new StoredImageView("whole");
const expiry = h("p", "hint");

/** @type {{object_id: number, expires: number} | undefined} */
let session;

async function fetchShared() {
  session ??= await get("session");
  const path = `objects/${session?.object_id}`;
  const [object, clip] = await Promise.all([get(path), get(`${path}/clip`)]);
  return { object, hasClip: clip.exists };
}

/** @param {{object: TrackedObject, hasClip: boolean} | undefined} shared */
function draw(shared) {
  scene.element.hidden = !shared;
  if (!shared || !session) return;
  const { object, hasClip } = shared;
  const name = `${object.identity ?? object.label} at ${object.camera}`;
  document.title = `${name} · sightd`;
  setText(heading, name);
  setText(
    appeared,
    new Date(1000 * object.start_time).toLocaleString([], {
      dateStyle: "full",
      timeStyle: "long",
      hourCycle: "h23",
    }),
  );
  setText(expiry, `This link works until ${moment(session.expires)}.`);
  scene.update(object.scene ?? object.snapshot, { description: name, isScene: object.scene !== null });
  if (hasClip && !video.children.length) {
    const player = new ClipPlayer(object.id, signal);
    fill(video, player.element, player.download);
  }
}

const loader = new Loader(draw, REFRESH_MS, signal, fetchShared);
loader.load("shared");
fill(
  byId("view"),
  h("div", "narrow shared", heading, appeared, loader.element, scene.element, video, expiry),
);
