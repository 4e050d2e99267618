// The newest objects, beside the live image. This list updates by itself, so it has no mark buttons.

import { get, messageOf, withQuery } from "../core/api.js";
import { arrange, h, setText } from "../core/dom.js";
import { href } from "../core/router.js";
import { onStatus } from "../core/status.js";
import { repeat } from "../core/tasks.js";
import { Card } from "./card.js";

/** @import { TrackedObject } from "../core/types.js" */

const COUNT = 12;
const REFRESH_MS = 2000;

/**
 * @param {string | undefined} camera By default all.
 * @param {AbortSignal} signal
 */
export function latestObjects(camera, signal) {
  const grid = h("ul", "objects");
  const message = h("p", "empty", "Loading…");
  /** @type {Card[]} */
  let cards = [];

  // On a touch screen, :hover sticks to whatever was tapped last.
  const isInUse = () =>
    (matchMedia("(hover: hover)").matches && grid.matches(":hover")) ||
    grid.querySelector(":focus-visible, :active") ||
    document.querySelector("dialog[open]");

  async function refresh() {
    const ids = cards.map(({ object }) => object.id).join(",");
    const isHeld = ids && isInUse();
    const path = isHeld ? withQuery("objects", { ids }) : withQuery("objects", { camera, limit: COUNT });
    /** @type {TrackedObject[]} */
    let objects;
    try {
      objects = (await get(path, signal)).items;
    } catch (error) {
      setText(message, `${cards.length ? "Not up to date" : "Not loaded"}: ${messageOf(error)}`);
      return;
    }
    for (const card of cards) card.update(objects.find(({ id }) => id === card.object.id));
    if (isHeld || (ids && isInUse())) return;
    cards = objects.map(
      (object) =>
        cards.find((card) => card.object.id === object.id) ?? new Card(object, { withMarks: false }),
    );
    arrange(
      grid,
      cards.map(({ element }) => element),
    );
    setText(message, cards.length ? "" : "Nothing has been seen yet.");
  }

  repeat(refresh, REFRESH_MS, signal);
  onStatus(() => {
    for (const card of cards) card.update();
  }, signal);
  const all = h("a", { className: "link", href: href("visits", { camera }) }, "What is new");
  return h("section", "latest", h("div", "heading", h("h2", {}, "Latest"), all), grid, message);
}
