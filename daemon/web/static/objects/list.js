// A list of objects to mark. No card ever moves by itself: newer objects wait behind a button.

import { get, getAll, messageOf, withQuery } from "../core/api.js";
import { button, enable } from "../core/controls.js";
import { fill, h, setText, toast } from "../core/dom.js";
import { icon } from "../core/icons.js";
import { idFrom, remember } from "../core/router.js";
import { hasSavedScroll, whenSavingScroll } from "../core/scroll.js";
import { onStatus } from "../core/status.js";
import { renewable, repeat } from "../core/tasks.js";
import { Card } from "./card.js";
import { marksVersion } from "./marks.js";

/** @import { TrackedObject } from "../core/types.js" */

/** @typedef {Record<string, string | number | undefined>} Filter */

const PAGE_SIZE = 48;
const REFRESH_MS = 2000;

export class ObjectList {
  #grid = h("ul", "objects");
  #message = h("p", { className: "empty", role: "status" });
  #newer = button("", () => this.#showNewest(), "primary newer");
  #older = button("Show older", () => this.#showOlder(), "older");
  element = h("div", "object-list", h("div", "pinned", this.#newer), this.#grid, this.#message, this.#older);
  /** @type {Card[]} */
  #cards = [];
  /** @type {Filter | undefined} */
  #filter;
  #emptyText = "";
  /** @type {number | undefined} The id of the object at the top of the screen, as in the address. */
  #position;
  #startsAtNewest = true;
  #path;
  #nextSignal;
  #signal;

  /**
   * @param {"objects" | "marks"} path
   * @param {AbortSignal} signal
   */
  constructor(path, signal) {
    this.#path = path;
    this.#nextSignal = renewable(signal);
    this.#signal = signal;
    onStatus(() => {
      for (const card of this.#cardsOnScreen()) card.update();
    }, signal);
    whenSavingScroll(() => this.#rememberPosition(), signal);
  }

  /**
   * @param {Filter} filter
   * @param {string | undefined} at The id of the object to start at; by default the newest.
   * @param {string} emptyText
   */
  show(filter, at, emptyText) {
    const position = idFrom(at);
    const isSameFilter = JSON.stringify(filter) === JSON.stringify(this.#filter);
    this.#emptyText = emptyText;
    if (isSameFilter && position === this.#position) return;
    this.#filter = filter;
    this.#position = position;
    this.#restart();
  }

  #restart() {
    const signal = this.#nextSignal();
    this.#signal = signal;
    this.#cards = [];
    this.#startsAtNewest = !this.#position;
    fill(this.#grid);
    setText(this.#message, "Loading…");
    this.#newer.hidden = true;
    this.#older.hidden = true;
    repeat(() => (this.#cards.length ? this.#refresh(signal) : this.#loadFirst(signal)), REFRESH_MS, signal);
  }

  /**
   * @param {Filter} range
   * @returns {Promise<TrackedObject[]>}
   */
  async #fetch(range) {
    const query = { ...this.#filter, limit: PAGE_SIZE + 1, ...range };
    return (await get(withQuery(this.#path, query), this.#signal)).items;
  }

  /** @param {AbortSignal} signal */
  async #loadFirst(signal) {
    try {
      const objects = await this.#fetch({ before: this.#position && this.#position + 1 });
      if (!objects.length && this.#position) {
        this.#showNewest();
        return;
      }
      setText(this.#message, objects.length ? "" : this.#emptyText);
      const [first] = this.#append(objects);
      if (this.#position && !hasSavedScroll()) first?.element.scrollIntoView();
      if (document.activeElement === this.#grid) first?.opener.focus({ preventScroll: true });
    } catch (error) {
      if (!signal.aborted) setText(this.#message, `Not loaded: ${messageOf(error)}`);
    }
  }

  /** @param {TrackedObject[]} objects One more than a page if there are older ones. */
  #append(objects) {
    const cards = objects.slice(0, PAGE_SIZE).map((object) => new Card(object, { withMarks: true }));
    this.#cards.push(...cards);
    this.#grid.append(...cards.map(({ element }) => element));
    this.#older.hidden = objects.length <= PAGE_SIZE;
    return cards;
  }

  /** @param {AbortSignal} signal */
  async #refresh(signal) {
    const version = marksVersion;
    const cards = this.#cardsOnScreen();
    const ids = cards.map(({ object }) => object.id).join(",");
    /** @type {[TrackedObject[], TrackedObject[]] | null} */
    const answers = await Promise.all([
      this.#fetch({ after: this.#cards[0].object.id }),
      ids ? getAll(withQuery("objects", { ids }), signal) : [],
    ]).catch(() => null);
    if (!answers || version !== marksVersion) return; // the header reports a lost connection
    const [newer, current] = answers;
    for (const card of cards) card.update(current.find(({ id }) => id === card.object.id));
    const count = newer.length > PAGE_SIZE ? `${PAGE_SIZE}+` : newer.length;
    fill(this.#newer, icon("up"), `Show ${count} newer`);
    this.#newer.hidden = !newer.length;
  }

  #showNewest() {
    this.#position = undefined;
    remember({ at: undefined });
    this.#grid.tabIndex = -1;
    this.#grid.focus({ preventScroll: true });
    this.#restart();
  }

  async #showOlder() {
    const signal = this.#signal;
    enable(this.#older, false);
    try {
      const objects = await this.#fetch({ before: this.#cards.at(-1)?.object.id });
      const [first = this.#cards.at(-1)] = this.#append(objects);
      first?.opener.focus({ preventScroll: true });
    } catch (error) {
      if (!signal.aborted) toast(messageOf(error));
    }
    enable(this.#older, true);
  }

  #cardsOnScreen() {
    return this.#cards.filter(({ element }) => {
      const { top, bottom } = element.getBoundingClientRect();
      return bottom > 0 && top < innerHeight;
    });
  }

  /** Returns the height of the cards above the position. */
  #rememberPosition() {
    const top = this.#cards.find(({ element }) => element.getBoundingClientRect().top >= 0);
    if (!top) return 0;
    const [first] = this.#cards;
    const position = top === first && this.#startsAtNewest ? undefined : top.object.id;
    if (position !== this.#position) remember({ at: position?.toString() });
    this.#position = position;
    return top.element.offsetTop - first.element.offsetTop;
  }
}
