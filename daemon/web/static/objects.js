// Recent objects, with their snapshots and the buttons that mark them.

import { get, keepDoing, post } from "./daemon.js";
import { arrange, byId, make, place, toast, whenChanged } from "./dom.js";
import { colourOf, percent, shortId } from "./overlay.js";

const PAGE = 24;
const STEADY_MS = 4000;

export class RecentObjects {
  #camera;
  #cards = new Map();
  /** For each press of Older, the id that its page lies below. */
  #pages = [];
  /** Counts the changes that make an answer under way out of date. */
  #version = 0;
  #touched = -Infinity;
  #refresh = keepDoing(() => this.#load(), 1500);

  constructor() {
    byId("older").onclick = () => this.#turnTo([...this.#pages, Math.min(...this.#cards.keys())]);
    byId("newer").onclick = () => this.#turnTo(this.#pages.slice(0, -1));
    for (const type of ["pointermove", "pointerdown", "keydown"]) {
      byId("objects").addEventListener(type, () => (this.#touched = performance.now()));
    }
    byId("details").onclick = ({ target }) => target === byId("details") && target.close();
  }

  /** Of one camera, or of all if it is undefined. */
  showCamera(name) {
    if (name === this.#camera) return;
    this.#camera = name;
    this.#turnTo([]);
  }

  #turnTo(pages) {
    this.#pages = pages;
    this.#cards.clear();
    this.#version++;
    byId("older").hidden = true;
    if (byId("recent").getBoundingClientRect().top < 0) byId("recent").scrollIntoView();
    this.#refresh();
  }

  async #load() {
    const version = this.#version;
    const query = new URLSearchParams({ limit: PAGE + 1 });
    if (this.#camera) query.set("camera", this.#camera);
    // While someone is marking, no newcomer may push another object under their finger.
    const steady = this.#cards.size && performance.now() - this.#touched < STEADY_MS;
    const before = steady ? Math.max(...this.#cards.keys()) + 1 : this.#pages.at(-1);
    if (before) query.set("before", before);
    const objects = await get(`objects?${query}`).catch(() => null);
    if (!objects || version !== this.#version) return;
    const cards = objects.slice(0, PAGE).map((object) => {
      const card = this.#cards.get(object.id) ?? new Card(object.id, !this.#camera, () => this.#version++);
      card.update(object);
      return card;
    });
    this.#cards = new Map(cards.map((card) => [card.id, card]));
    arrange(byId("objects"), cards.map((card) => card.element));
    byId("no-objects").hidden = objects.length > 0;
    byId("older").hidden = objects.length <= PAGE;
    byId("newer").hidden = !this.#pages.length;
  }
}

class Card {
  #snapshot = make("button.snapshot", { ariaLabel: "Details", onclick: () => showDetails(this.object) });
  #text = make("div.about");
  #buttons = new Map([
    [true, make("button.right", { onclick: () => this.#mark(true) }, "Right")],
    [false, make("button.wrong", { onclick: () => this.#mark(false) }, "Wrong")],
  ]);
  #drawPicture = whenChanged(async (picture) => {
    // Retention may have taken the picture since it was listed.
    if (picture) this.#snapshot.replaceChildren(await snapshot(this.id, picture).catch(() => ""));
  });

  constructor(id, withCamera, onMark) {
    Object.assign(this, { id, withCamera, onMark });
    const buttons = make("div.verdict", {}, ...this.#buttons.values());
    this.element = make("li.object", {}, this.#snapshot, this.#text, buttons);
    this.element.dataset.id = id;
    this.element.style.setProperty("--colour", colourOf(id));
  }

  update(object) {
    this.object = object;
    const where = [this.withCamera && object.camera, ...Object.keys(object.dwell)].filter(Boolean).join(", ");
    const line = (left, right) => make("p", {}, left, make("span.quiet", {}, right));
    const when = object.end_time ? duration(object) : make("span.present", { title: "Still in view" }, "now");
    this.#text.replaceChildren(
      line(make("b", {}, object.identity ?? object.label), shortId(this.id)),
      line(make("span.quiet", {}, clock(object.start_time)), when),
      make("p", { title: where }, make("span.quiet", {}, where)),
    );
    this.#drawPicture(object.picture);
    for (const [right, button] of this.#buttons) {
      button.ariaPressed = object.right === right;
      button.disabled = !object.picture;
    }
  }

  /** Pressing a button again takes the mark away. */
  async #mark(pressed) {
    try {
      const verdict = await post(`objects/${this.id}/mark`, { right: this.object.right === pressed ? null : pressed });
      this.onMark();
      this.update({ ...this.object, ...verdict });
    } catch (error) {
      toast(`Not marked: ${error.message}`);
    }
  }
}

/** The picture, placed in a square so that the outlined object is in the middle. */
async function snapshot(id, { number, box: [x1, y1, x2, y2] }, margin = 0.14) {
  const image = make("img", { src: `objects/${id}.jpg?${number}`, alt: "" });
  await image.decode();
  const side = (1 + 2 * margin) * Math.max(x2 - x1, y2 - y1);
  const corner = [(x1 + x2 - side) / 2, (y1 + y2 - side) / 2];
  const inSquare = (box) => box.map((value, index) => (value - corner[index % 2]) / side);
  place(image, inSquare([0, 0, image.naturalWidth, image.naturalHeight]));
  return make("span.square", {}, image, place(make("span.box"), inSquare([x1, y1, x2, y2])));
}

async function showDetails(object) {
  const { id, picture, dwell } = object;
  const facts = {
    Id: String(id),
    Camera: object.camera,
    Label: object.label,
    Identity: object.identity,
    "Top score": percent(object.top_score),
    Appeared: new Date(1000 * object.start_time).toLocaleString(),
    Stayed: object.end_time ? duration(object) : "still in view",
    Zones: Object.entries(dwell).map(([zone, seconds]) => `${zone} (${span(seconds)})`).join(", "),
    Stationary: object.stationary && "yes",
  };
  const rows = Object.entries(facts).flatMap(([name, value]) =>
    value ? [make("dt.quiet", {}, name), make("dd", {}, value)] : [],
  );
  const dialog = byId("details");
  const image = picture && (await snapshot(id, picture, 0.5).catch(() => null));
  const close = make("button", { onclick: () => dialog.close() }, "Close");
  dialog.style.setProperty("--colour", colourOf(id));
  dialog.replaceChildren(make("div", {}, image, make("dl", {}, ...rows), close));
  dialog.showModal();
}

function clock(time) {
  const date = new Date(1000 * time);
  const today = date.toDateString() === new Date().toDateString();
  const parts = today ? { second: "2-digit" } : { month: "short", day: "numeric" };
  return date.toLocaleString([], { hour: "2-digit", minute: "2-digit", hourCycle: "h23", ...parts });
}

const duration = (object) => span(object.end_time - object.start_time);

function span(seconds) {
  if (seconds < 100) return `${seconds.toFixed(seconds < 1 ? 1 : 0)} s`;
  return seconds < 6000 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}
