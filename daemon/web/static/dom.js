// Building elements. Strings only ever become text nodes: the page's policy forbids parsing them as HTML.

export const byId = (id) => document.getElementById(id);

/** make("p.quiet", { title: "…" }, "text", child) */
export function make(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  element.append(...children.filter(Boolean));
  return element;
}

export function svg(tag, attributes = {}) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/** Put an element at a point or over a box, given in shares of its parent. */
export function place(element, [x1, y1, x2, y2]) {
  const percent = (share) => `${100 * share}%`;
  Object.assign(element.style, { left: percent(x1), top: percent(y1) });
  if (x2 !== undefined) Object.assign(element.style, { width: percent(x2 - x1), height: percent(y2 - y1) });
  return element;
}

/** Like replaceChildren, but children that stay are not touched, so they keep their focus. */
export function arrange(parent, children) {
  for (const child of [...parent.children]) if (!children.includes(child)) child.remove();
  children.forEach((child, index) => {
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index]);
  });
}

/** Returns a function that calls `draw` only when its value has changed. */
export function whenChanged(draw) {
  let last;
  return (value) => {
    const text = JSON.stringify(value);
    if (text !== last) draw(value);
    last = text;
  };
}

let fading;

export function toast(text) {
  Object.assign(byId("toast"), { textContent: text, hidden: false });
  clearTimeout(fading);
  fading = setTimeout(() => (byId("toast").hidden = true), 5000);
}
