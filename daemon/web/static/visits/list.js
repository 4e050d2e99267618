// A list of visits. It is fixed when it is loaded: later objects wait behind a button, and seen cards stay.

import { get, messageOf, withQuery } from "../core/api.js";
import { button, enable } from "../core/controls.js";
import { fill, h, setText, toast } from "../core/dom.js";
import { icon } from "../core/icons.js";
import { renewable, repeat } from "../core/tasks.js";
import { VisitCard } from "./card.js";
import { storeSeen } from "./visit.js";

/** @import { Visit } from "./visit.js" */

/** @typedef {{camera?: string, since: number, until?: number, new?: "true"}} VisitFilter */

/**
 * @typedef {object} VisitPage
 * @property {Visit[]} items
 * @property {string | null} next
 * @property {number} total
 * @property {number} alerted
 * @property {number | null} last
 * @property {boolean} complete
 */

const PAGE_SIZE = 36;
const REFRESH_MS = 3000;
const SLIDE_MS = 1200;

export class VisitList {
  /** @type {VisitCard[]} */
  cards = [];
  /** @type {VisitPage | undefined} The first page; undefined until it has loaded. */
  summary;
  #alerted = h("ul", "visits");
  #others = h("ul", "visits");
  #sections = [
    h("section", {}, h("h2", {}, "Alerts"), this.#alerted),
    h("section", {}, h("h2", {}, "Other visits"), this.#others),
  ];
  #message = h("p", { className: "empty", role: "status" });
  #newer = button("", () => this.#restart(), "primary newer");
  #more = button("Show more", () => this.loadMore(), "older");
  element = h(
    "div",
    "visit-list",
    h("div", "pinned", this.#newer),
    ...this.#sections,
    this.#message,
    this.#more,
  );
  /** @type {VisitFilter | undefined} */
  #filter;
  #emptyText = "";
  /** @type {string | null} */
  #next = null;
  /** Whether the visits that are not loaded yet were marked too. */
  #areAllSeen = false;
  #nextSignal;
  #signal;
  #listener;

  /**
   * @param {{onOpen: (card: VisitCard) => void, onChange: () => void}} listener
   * @param {AbortSignal} signal
   */
  constructor(listener, signal) {
    this.#listener = listener;
    this.#nextSignal = renewable(signal);
    this.#signal = signal;
    repeat(async () => this.#advance(), SLIDE_MS, signal);
    addEventListener("scrollend", () => this.#advance(), { signal });
  }

  /** Of all pages, if only new visits are listed. */
  get unseen() {
    const unloaded = this.#areAllSeen ? 0 : (this.summary?.total ?? 0) - this.cards.length;
    return this.cards.filter(({ visit }) => !visit.seen).length + (this.#next ? unloaded : 0);
  }

  /**
   * @param {VisitFilter} filter
   * @param {string} emptyText
   */
  show(filter, emptyText) {
    if (JSON.stringify(filter) === JSON.stringify(this.#filter)) return;
    this.#filter = filter;
    this.#emptyText = emptyText;
    this.#restart();
  }

  #restart() {
    const signal = this.#nextSignal();
    this.#signal = signal;
    this.summary = undefined;
    this.cards = [];
    this.#areAllSeen = false;
    fill(this.#alerted);
    fill(this.#others);
    setText(this.#message, "Loading…");
    this.#newer.hidden = true;
    this.#append({ items: [], next: null });
    repeat(() => (this.cards.length ? this.#refresh(signal) : this.#loadFirst(signal)), REFRESH_MS, signal);
  }

  /**
   * @param {Record<string, string | number | undefined>} query
   * @returns {Promise<VisitPage>}
   */
  #fetch(query) {
    return get(withQuery("visits", { ...this.#filter, limit: PAGE_SIZE, ...query }), this.#signal);
  }

  /** @param {AbortSignal} signal */
  async #loadFirst(signal) {
    try {
      const page = await this.#fetch({});
      this.summary = page;
      const rest = page.complete
        ? ""
        : "There were too many objects for one list. Choose a camera to see older ones.";
      setText(this.#message, page.items.length ? rest : this.#emptyText);
      this.#append(page);
    } catch (error) {
      if (!signal.aborted) setText(this.#message, `Not loaded: ${messageOf(error)}`);
    }
  }

  /** @param {Pick<VisitPage, "items" | "next">} page */
  #append({ items, next }) {
    const { onOpen, onChange } = this.#listener;
    for (const visit of items) {
      /** @type {VisitCard} */
      const card = new VisitCard(visit, () => onOpen(card), onChange);
      this.cards.push(card);
      (visit.alerts.length ? this.#alerted : this.#others).append(card.element);
    }
    this.#next = next;
    this.#more.hidden = !next;
    for (const section of this.#sections) section.hidden = !section.querySelector("li");
    this.#advance();
    onChange();
  }

  async loadMore() {
    const signal = this.#signal;
    if (!this.#next || this.#more.ariaDisabled === "true") return;
    enable(this.#more, false);
    try {
      const count = this.cards.length;
      this.#append(await get(this.#next, signal));
      this.cards[count]?.opener.focus({ preventScroll: true });
    } catch (error) {
      if (!signal.aborted) toast(messageOf(error));
    }
    enable(this.#more, true);
  }

  /** @param {AbortSignal} signal */
  async #refresh(signal) {
    try {
      const { total } = await this.#fetch({ first: (this.summary?.last ?? 0) + 1, limit: 1 });
      fill(this.#newer, icon("up"), `Show ${total.toLocaleString()} newer`);
      this.#newer.hidden = !total;
      for (const card of this.cards.filter(({ visit }) => visit.ongoing)) {
        const { camera, first, last } = card.visit;
        const [visit] = (await get(withQuery("visits", { camera, first, last }), signal)).items;
        if (visit) card.visit = { ...visit, seen: card.visit.seen };
      }
    } catch {
      // The header reports a lost connection.
    }
  }

  #advance() {
    for (const card of this.cards.filter(({ isNearScreen }) => isNearScreen)) card.advance();
  }

  /** All that match the filter and were there when the list was loaded. What came later stays new. */
  async markAllSeen() {
    const { new: _new, ...selection } = this.#filter ?? {};
    const marked = this.cards.filter(({ visit }) => !visit.seen);
    /** @param {boolean} seen */
    const show = (seen) => {
      this.#areAllSeen = seen;
      for (const card of marked) card.show(seen);
      this.#listener.onChange();
    };
    show(true);
    try {
      await storeSeen({ ...selection, last: this.summary?.last }, true);
    } catch (error) {
      show(false);
      toast(`Not marked: ${messageOf(error)}`);
    }
  }
}
