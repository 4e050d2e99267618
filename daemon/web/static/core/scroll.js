// Keeps the place on the page across reload, Back and Forward. The browser can't, since the content comes late.

const SCROLL_PAUSE_MS = 150;
const RESTORE_MS = 10_000;

/** @type {(() => number) | undefined} */
let onSave;
let restoring = new AbortController();
restoring.abort();

/**
 * For a list that records its own place in the address, and so starts further down when it is built again.
 * @param {() => number} record Returns the height in pixels that will then be left out.
 * @param {AbortSignal} signal
 */
export function whenSavingScroll(record, signal) {
  onSave = record;
  signal.addEventListener("abort", () => {
    if (onSave === record) onSave = undefined;
  });
}

function save() {
  if (!restoring.signal.aborted || document.querySelector("dialog[open]")) return;
  const scroll = scrollY - (onSave?.() ?? 0);
  if (scroll !== history.state?.scroll) history.replaceState({ ...history.state, scroll }, "");
}

export function keepScroll() {
  history.scrollRestoration = "manual";
  let timer = 0;
  addEventListener("scroll", () => {
    clearTimeout(timer);
    timer = setTimeout(save, SCROLL_PAUSE_MS);
  });
  addEventListener("popstate", () => clearTimeout(timer));
  // A click or a choice may leave this address before the timer ends.
  for (const type of ["click", "change"]) addEventListener(type, save, { capture: true });
  for (const type of ["wheel", "pointerdown", "keydown"]) {
    addEventListener(type, () => restoring.abort(), { capture: true, passive: true });
  }
}

export const hasSavedScroll = () => history.state?.scroll !== undefined;

/** Go to where this address was left, or to the top, as soon as the page is long enough. */
export function restoreScroll() {
  restoring.abort();
  const controller = new AbortController();
  restoring = controller;
  const wanted = history.state?.scroll ?? 0;
  const growth = new ResizeObserver(() => {
    scrollTo(0, wanted);
    if (Math.abs(scrollY - wanted) < 1) controller.abort();
  });
  growth.observe(document.body);
  controller.signal.addEventListener("abort", () => growth.disconnect());
  setTimeout(() => controller.abort(), RESTORE_MS);
}
