// Drawing zones, lines and masks on a camera's picture. The daemon checks them and writes the TOML.

import { cameraPath, post } from "./daemon.js";
import { byId, make, place, toast } from "./dom.js";
import * as overlay from "./overlay.js";

const HINTS = {
  zone: "Click each corner, then the first again. An object is in a zone when its feet are.",
  line: "Click the two ends. Feet that cross the line are counted as in or out.",
  mask: "Click each corner, then the first again. Nothing is sought inside a mask.",
  none: "Add a shape, then click on the picture.",
  some: "Drag a corner to move it, or a dot to add one. Double-click a corner to remove it.",
};
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const NUDGE = 0.005;
/** Points this near a border snap to it: a finger can't hit the very edge. */
const SNAP = 0.012;

const rounded = (share) => Math.round(1000 * Math.min(Math.max(share, 0), 1)) / 1000;

export class Editor {
  #view = null;
  /** By camera, so that closing the editor loses nothing. A draft lasts until the config's shapes change. */
  #drafts = new Map();
  #outlines = make("div.layer");
  #handles = make("div.layer");
  #sheet = make("div.layer.sheet", { onclick: (event) => this.#addPoint(event) }, this.#outlines, this.#handles);
  #requests = 0;

  constructor() {
    for (const button of byId("editor").querySelectorAll("[data-kind]")) {
      button.onclick = () => this.#begin(button.dataset.kind);
    }
    byId("finish").onclick = () => this.#finish();
    byId("cancel").onclick = () => this.#remove(this.#open);
    byId("take-back").onclick = () => this.#change(() => this.#open.points.pop());
    byId("reset").onclick = () => this.#change(() => this.#startAgain());
    byId("close-editor").onclick = () => this.close();
    byId("copy").onclick = copy;
    this.#sheet.onpointermove = (event) => this.#open && this.#drawOutlines(this.#pointOf(event));
    this.#sheet.onpointerleave = () => this.#drawOutlines();
    addEventListener("keydown", (event) => {
      const button = { Enter: "finish", Escape: "cancel", Backspace: "take-back" }[event.key];
      if (!button || !this.#view || !this.#open || event.target.matches("input")) return;
      if (event.key === "Enter" && event.target.matches("#drawing button")) return;
      event.preventDefault();
      byId(button).click();
    });
  }

  open(view) {
    this.#view = view;
    if (this.#drafts.get(view.name)?.basis !== JSON.stringify(view.status.shapes)) this.#startAgain();
    view.picture.append(this.#sheet);
    document.body.classList.add("editing");
    byId("editor").hidden = false;
    scrollTo(0, 0);
    this.#change();
  }

  close() {
    this.#view = null;
    this.#sheet.remove();
    document.body.classList.remove("editing");
    byId("editor").hidden = true;
  }

  #startAgain() {
    const { name, status } = this.#view;
    this.#drafts.set(name, { basis: JSON.stringify(status.shapes), shapes: structuredClone(status.shapes) });
  }

  get #shapes() {
    return this.#drafts.get(this.#view.name).shapes;
  }

  /** The shape that is being drawn. */
  get #open() {
    return this.#shapes.find((shape) => shape.open);
  }

  #begin(kind) {
    this.#finish();
    if (this.#open) this.#remove(this.#open);
    let number = 1;
    while (this.#shapes.some(({ name }) => name === kind + number)) number++;
    const name = kind === "mask" ? "" : kind + number;
    this.#change(() => this.#shapes.push({ kind, name, points: [], open: true }));
  }

  #addPoint(event) {
    const shape = this.#open;
    if (!shape || event.target.matches(".handle")) return;
    this.#change(() => shape.points.push(this.#pointOf(event)));
    if (shape.kind === "line") this.#finish();
  }

  #finish() {
    if (this.#open && this.#open.points.length >= fewestPoints(this.#open)) this.#change(() => delete this.#open.open);
  }

  #remove(shape) {
    this.#change(() => this.#shapes.splice(this.#shapes.indexOf(shape), 1));
  }

  #pointOf({ clientX, clientY }) {
    const { left, top, width, height } = this.#sheet.getBoundingClientRect();
    const shares = [(clientX - left) / width, (clientY - top) / height];
    return shares.map((share) => (share < SNAP ? 0 : share > 1 - SNAP ? 1 : rounded(share)));
  }

  /** Do `edit`, then draw everything again. */
  #change(edit) {
    edit?.();
    const open = this.#open;
    byId("hint").textContent = HINTS[open?.kind ?? (this.#shapes.length ? "some" : "none")];
    byId("drawing").hidden = !open;
    byId("finish").disabled = !open || open.points.length < fewestPoints(open);
    byId("take-back").disabled = !open?.points.length;
    byId("shapes").replaceChildren(...this.#shapes.filter((shape) => !shape.open).map((shape) => this.#row(shape)));
    this.#sheet.classList.toggle("drawing", Boolean(open));
    this.#handles.replaceChildren(...(open ? this.#stops(open) : this.#shapes.flatMap((shape) => this.#grips(shape))));
    this.#publish();
  }

  async #publish() {
    this.#drawOutlines();
    const request = ++this.#requests;
    const shapes = this.#shapes.filter((shape) => !shape.open);
    const { toml = "", message = "" } = await post(cameraPath(this.#view.name, "toml"), { shapes }).catch((error) => error);
    if (request !== this.#requests) return;
    byId("toml").value = toml;
    byId("copy").disabled = !toml;
    Object.assign(byId("fault"), { textContent: message, hidden: !message });
  }

  /** The open shape reaches to `pointer`. */
  #drawOutlines(pointer) {
    const reaching = (shape) => (shape.open && pointer ? { ...shape, points: [...shape.points, pointer] } : shape);
    if (this.#view) this.#outlines.replaceChildren(...overlay.shapes(this.#shapes.map(reaching), this.#view.aspect));
  }

  /** The corners of the open shape. A click on the first or the last finishes it. */
  #stops({ kind, points }) {
    return points.map((point, index) => {
      const onclick = index === 0 || index === points.length - 1 ? () => this.#finish() : null;
      return place(make(`button.handle.${kind}`, { onclick, ariaLabel: `Corner ${index + 1}` }), point);
    });
  }

  #grips(shape) {
    const { kind, name, points } = shape;
    const corners = points.map((point, index) => {
      const handle = place(make(`button.handle.${kind}`, { ariaLabel: `Corner ${index + 1} of ${name || kind}` }), point);
      const remove = () => points.length > fewestPoints(shape) && this.#change(() => points.splice(index, 1));
      handle.ondblclick = remove;
      handle.onpointerdown = (event) => this.#drag(event, point);
      handle.onkeydown = (event) => {
        if (event.key === "Delete") remove();
        if (!ARROWS[event.key]) return;
        event.preventDefault();
        ARROWS[event.key].forEach((step, axis) => (point[axis] = rounded(point[axis] + NUDGE * step)));
        place(handle, point);
        this.#publish();
      };
      return handle;
    });
    if (kind === "line") return corners;
    const middles = points.map((point, index) => {
      const middle = point.map((share, axis) => rounded((share + points[(index + 1) % points.length][axis]) / 2));
      const onpointerdown = (event) => this.#drag(event, middle, () => points.splice(index + 1, 0, middle));
      return place(make(`span.handle.middle.${kind}`, { onpointerdown }), middle);
    });
    return [...middles, ...corners];
  }

  /** Move `point` with the pointer. A mere click changes nothing, so that a double click can follow. */
  #drag({ target: handle, pointerId, clientX, clientY }, point, onStart) {
    let moved = false;
    handle.setPointerCapture(pointerId);
    handle.onpointermove = (event) => {
      if (!moved && Math.hypot(event.clientX - clientX, event.clientY - clientY) < 4) return;
      if (!moved) onStart?.();
      moved = true;
      place(handle, Object.assign(point, this.#pointOf(event)));
      this.#drawOutlines();
    };
    handle.onlostpointercapture = () => {
      handle.onpointermove = null;
      if (moved) this.#change();
    };
  }

  #row(shape) {
    const { kind, name, dwell, points } = shape;
    const field = (key, read, properties) => {
      const oninput = ({ target }) => {
        shape[key] = read(target.value);
        this.#publish();
      };
      return make("input", { oninput, ...properties });
    };
    const nameField = { value: name, maxLength: 64, ariaLabel: `Name of the ${kind}`, autocapitalize: "off" };
    const dwellField = { value: dwell ?? 0, type: "number", min: 0, step: "any" };
    const dwellTitle = "Seconds that an object must stay before it counts as inside";
    return make(
      `li.${kind}`,
      {},
      kind === "mask" ? make("span", {}, "mask") : field("name", (text) => text.trim(), nameField),
      kind === "zone" && make("label.quiet", { title: dwellTitle }, "dwell", field("dwell", Number, dwellField), "s"),
      kind === "line" && make("button", { onclick: () => this.#change(() => points.reverse()) }, "Flip"),
      make("button", { onclick: () => this.#remove(shape), ariaLabel: `Remove the ${kind}` }, "×"),
    );
  }
}

const fewestPoints = ({ kind }) => (kind === "line" ? 2 : 3);

/** `navigator.clipboard` is missing over plain HTTP, which is how a phone comes. */
function copy() {
  byId("toml").select();
  toast(document.execCommand("copy") ? "Copied." : "The TOML is selected: copy it from there.");
}
