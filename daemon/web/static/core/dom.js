// Building elements. Strings only ever become text nodes: the page's policy forbids parsing them as HTML.

/** @typedef {Node | string | false | null | undefined} Child */

const TOAST_MS = 6000;

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]> | string} [properties] A string is the class.
 * @param {Child[]} children
 */
export function h(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
  fill(element, ...children);
  return element;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} [attributes]
 * @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  fill(element, ...children);
  return element;
}

/**
 * Replace an element's children, leaving out those that are false or missing.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(.../** @type {(Node | string)[]} */ (children.filter(Boolean)));
}

/**
 * Like `fill`, but children that stay are not touched, so they keep the focus.
 * @param {Element} parent
 * @param {Element[]} children
 */
export function arrange(parent, children) {
  for (const child of [...parent.children]) {
    if (!children.includes(child)) child.remove();
  }
  children.forEach((child, index) => {
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
  });
}

/**
 * A list with one part for each named item. A part lasts as long as its name does, so it keeps its state.
 * @template {{element: HTMLElement, update: (item: any) => void}} Part
 */
export class KeyedList {
  /** @type {Map<string, Part>} */
  #parts = new Map();
  #create;
  #empty;

  /**
   * @param {HTMLElement} element
   * @param {(name: string) => Part} create
   * @param {HTMLElement} [empty] Shown when there is no item.
   */
  constructor(element, create, empty) {
    this.element = element;
    this.#create = create;
    this.#empty = empty ? [empty] : [];
  }

  get parts() {
    return [...this.#parts.values()];
  }

  /** @param {{name: string}[] | undefined} items Undefined while they are unknown. */
  draw(items) {
    if (!items) return;
    this.#parts = new Map(items.map(({ name }) => [name, this.#parts.get(name) ?? this.#create(name)]));
    for (const item of items) this.#parts.get(item.name)?.update(item);
    arrange(this.element, items.length ? this.parts.map(({ element }) => element) : this.#empty);
  }
}

/**
 * Leaves unchanged text alone, which a screen reader would otherwise announce again.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Put an element at a point or over a box, given in fractions of its parent.
 * @template {HTMLElement} Placed
 * @param {Placed} element
 * @param {number[]} pointOrBox
 */
export function place(element, [x1, y1, x2, y2]) {
  element.style.left = `${100 * x1}%`;
  element.style.top = `${100 * y1}%`;
  if (x2 !== undefined) {
    element.style.width = `${100 * (x2 - x1)}%`;
    element.style.height = `${100 * (y2 - y1)}%`;
  }
  return element;
}

/**
 * Returns a function that calls `draw` only when its argument has changed.
 * @template Value
 * @param {(value: Value) => void} draw
 * @returns {(value: Value) => void}
 */
export function whenChanged(draw) {
  let last = "";
  return (value) => {
    const text = JSON.stringify([value]);
    if (text === last) return;
    last = text;
    draw(value);
  };
}

let toastTimer = 0;

/** @param {string} text */
export function toast(text) {
  byId("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => byId("toast").replaceChildren(), TOAST_MS);
}
