// One visit in full, with its video and its objects. It can play the list's visits in a row.

import { cameraPath, get, messageOf, withQuery } from "../core/api.js";
import { button, enable, toggle } from "../core/controls.js";
import { fill, h, setText, toast } from "../core/dom.js";
import { moment } from "../core/format.js";
import { icon } from "../core/icons.js";
import { modal } from "../core/modal.js";
import { leaveDialog, remember } from "../core/router.js";
import { isAdmin } from "../core/status.js";
import { renewable } from "../core/tasks.js";
import { Card } from "../objects/card.js";
import { ClipPlayer } from "../objects/clip-player.js";
import { StoredImageView } from "../objects/stored-image.js";
import { visitLength, visitTitle } from "./visit.js";

/** @import { TrackedObject } from "../core/types.js" */
/** @import { VisitCard } from "./card.js" */
/** @import { VisitList } from "./list.js" */
/** @import { Visit } from "./visit.js" */

const MAX_OBJECTS = 60;
const PICTURE_MS = 2000;

export class VisitDialog {
  element = modal("Visit");
  #title = h("h2");
  #about = h("p", "quiet");
  #stage = h("div", "visit-stage");
  #objects = h("ul", "objects");
  #problem = h("p", { className: "error", role: "alert" });
  #position = h("span", "quiet");
  #inARow = h("input", { onchange: () => this.#hasEnded && this.#onEnded() });
  #previous = Object.assign(
    button(icon("left"), () => this.#step(-1), "square"),
    { ariaLabel: "Previous" },
  );
  #following = Object.assign(
    button(icon("right"), () => this.#step(1), "square"),
    { ariaLabel: "Next" },
  );
  /** @type {VisitCard | undefined} */
  #card;
  #hasEnded = false;
  #list;
  #nextSignal;

  /**
   * @param {VisitList} list
   * @param {AbortSignal} signal
   */
  constructor(list, signal) {
    this.#list = list;
    this.#nextSignal = renewable(signal);
    const closer = Object.assign(
      button(icon("cross"), () => this.element.close(), "square"),
      { ariaLabel: "Close" },
    );
    const heading = h("div", "heading", h("div", {}, this.#title, this.#about), closer);
    const steps = h(
      "div",
      "steps",
      this.#previous,
      this.#position,
      this.#following,
      toggle("Play in a row", this.#inARow),
    );
    this.element.append(
      h(
        "div",
        "visit-details",
        heading,
        this.#stage,
        steps,
        h("div", "members", this.#problem, this.#objects),
      ),
    );
    this.element.onclose = () => {
      if (!this.#card || this.element.open) return;
      this.show(undefined);
      leaveDialog("visit");
    };
  }

  /** @param {boolean} isOn */
  playInARow(isOn) {
    this.#inARow.checked = isOn;
  }

  /** @param {VisitCard | undefined} card */
  show(card) {
    if (card === this.#card) return;
    this.#card = card;
    this.#hasEnded = false;
    const signal = this.#nextSignal();
    fill(this.#stage);
    fill(this.#objects);
    setText(this.#problem, "");
    if (!card) return this.element.close();
    const { visit } = card;
    const { cards, summary } = this.#list;
    const index = cards.indexOf(card);
    const alerts = visit.alerts.length > 0 && `alert: ${visit.alerts.join(", ")}`;
    setText(this.#title, `${visitTitle(visit)} at ${visit.camera}`);
    setText(
      this.#about,
      [moment(visit.start_time, true), visitLength(visit), alerts].filter(Boolean).join(" · "),
    );
    setText(this.#position, `${index + 1} of ${summary?.total.toLocaleString()}`);
    enable(this.#previous, index > 0);
    enable(this.#following, index + 1 < (summary?.total ?? 0));
    if (!this.element.open) this.element.showModal();
    this.#load(card, signal).catch(
      (error) => signal.aborted || setText(this.#problem, `Not loaded: ${messageOf(error)}`),
    );
  }

  /**
   * @param {VisitCard} card
   * @param {AbortSignal} signal
   */
  async #load(card, signal) {
    const { camera, first, last, start_time: since, end_time: until } = card.visit;
    /** @type {[{items: TrackedObject[], next: string | null}, {exists: boolean, reason?: string}]} */
    const [members, clip] = await Promise.all([
      get(withQuery("objects", { camera, after: first - 1, before: last + 1, limit: MAX_OBJECTS }), signal),
      get(withQuery(cameraPath(camera, "clip"), { since, until, margins: 1 }), signal),
    ]);
    const cards = members.items.reverse().map((object) => new Card(object, { withMarks: false }).element);
    fill(this.#objects, ...cards, members.next && h("li", "quiet", "Earlier ones are under Objects."));
    if (clip.exists) {
      const player = new ClipPlayer({ camera, since, until }, signal, {
        onEnded: () => signal.aborted || this.#onEnded(),
      });
      fill(this.#stage, player.element);
      this.#objects.append(h("li", "download", player.download));
    } else {
      this.#objects.append(h("li", "quiet", clip.reason));
      this.#showPictures(card.visit, signal);
    }
    // The rest of one that is going on is still to be seen.
    if (isAdmin() && !card.visit.ongoing) card.mark(true);
  }

  /**
   * @param {Visit} visit
   * @param {AbortSignal} signal
   */
  async #showPictures({ highlights }, signal) {
    const view = new StoredImageView("whole");
    fill(this.#stage, view.element);
    for (const { scene, snapshot, label } of highlights) {
      await view.update(scene ?? snapshot, { description: label, isScene: scene !== null });
      await new Promise((resolve) => setTimeout(resolve, PICTURE_MS));
      if (signal.aborted) return;
    }
    this.#onEnded();
  }

  async #onEnded() {
    this.#hasEnded = true;
    const isCovered = document.querySelectorAll("dialog[open]").length > 1;
    if (!this.#inARow.checked || isCovered || document.hidden) return;
    if (this.#following.ariaDisabled !== "true") return this.#step(1);
    this.element.close();
    toast("That was the last one.");
  }

  /** @param {number} direction */
  async #step(direction) {
    const from = this.#card;
    if (!from) return;
    const index = this.#list.cards.indexOf(from) + direction;
    if (index >= this.#list.cards.length) await this.#list.loadMore();
    const card = this.#list.cards[index];
    if (!card || this.#card !== from) return;
    remember({ visit: String(card.visit.first) });
    this.show(card);
  }
}
