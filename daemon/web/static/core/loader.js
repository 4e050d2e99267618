// Keeps one answer of the daemon's up to date, and says when it is missing or old.

import { get, messageOf } from "./api.js";
import { h, setText } from "./dom.js";
import { moment } from "./format.js";
import { now } from "./status.js";
import { renewable, repeat } from "./tasks.js";

/** @template Answer */
export class Loader {
  /** Empty while all is well. */
  element = h("p", { role: "status" });
  /** @type {string | undefined} */
  #path;
  /** @type {number | undefined} */
  #loadedAt;
  #requests = 0;
  #draw;
  #refreshMs;
  #nextSignal;
  #signal;
  #fetch;

  /**
   * @param {(answer: Answer | undefined) => void} draw Gets undefined while the answer is unknown.
   * @param {number} refreshMs
   * @param {AbortSignal} signal
   * @param {(path: string, signal: AbortSignal) => Promise<any>} [fetch] `getAll`, for a list.
   */
  constructor(draw, refreshMs, signal, fetch = get) {
    this.#fetch = fetch;
    this.#draw = draw;
    this.#refreshMs = refreshMs;
    this.#nextSignal = renewable(signal);
    this.#signal = signal;
  }

  /** @param {string | undefined} path Undefined stops loading. */
  load(path) {
    if (path === this.#path) return;
    this.#path = path;
    this.#loadedAt = undefined;
    this.#signal = this.#nextSignal();
    this.#say("quiet", path ? "Loading…" : "");
    this.#draw(undefined);
    if (path) repeat(() => this.refresh(), this.#refreshMs, this.#signal);
  }

  /** Call it after a change. Answers that were requested earlier are dropped, as they may predate it. */
  async refresh() {
    if (!this.#path) return;
    const signal = this.#signal;
    const request = ++this.#requests;
    const isOutdated = () => signal.aborted || request !== this.#requests;
    /** @type {Answer} */
    let answer;
    try {
      answer = await this.#fetch(this.#path, signal);
    } catch (error) {
      const state = this.#loadedAt ? `Not updated since ${moment(this.#loadedAt)}` : "Not loaded";
      if (!isOutdated()) this.#say("error", `${state}: ${messageOf(error)}`);
      return;
    }
    if (isOutdated()) return;
    this.#loadedAt = now();
    this.#say("", "");
    this.#draw(answer);
  }

  /**
   * @param {string} level
   * @param {string} text
   */
  #say(level, text) {
    this.element.className = `load-state ${level}`;
    setText(this.element, text);
  }
}
