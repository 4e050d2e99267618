// The address holds all that says what is on the screen: #view?name=value&…

import { withQuery } from "./api.js";

/** @import { Params, Route } from "./types.js" */

/** @returns {Route} */
export function currentRoute() {
  const [, view = "", query = ""] = /^#([^?]*)\??(.*)/.exec(location.hash) ?? [];
  return { view: view || "live", params: Object.fromEntries(new URLSearchParams(query)) };
}

/**
 * @param {string} view
 * @param {Params} [params]
 */
export const href = (view, params = {}) => withQuery(`#${view}`, params);

/**
 * The current address with some parameters changed.
 * @param {Params} changes
 */
function changed(changes) {
  const { view, params } = currentRoute();
  return href(view, { ...params, ...changes });
}

/**
 * Change parameters, as a step that Back undoes.
 * @param {Params} changes
 * @param {object} [state] Is added to `history.state`.
 */
export function navigate(changes, state = {}) {
  history.pushState({ scroll: history.state?.scroll, ...state }, "", changed(changes));
  announce(false);
}

/** @param {Params} changes The parameter that names what the dialog shows. */
export const openDialog = (changes) => navigate(changes, { isOpenedHere: true });

/**
 * Take a dialog that was closed out of the address, without adding a step for Back.
 * @param {string} param
 */
export function leaveDialog(param) {
  if (history.state?.isOpenedHere) history.back();
  else remember({ [param]: undefined });
}

/**
 * Record in the address what is on the screen already.
 * @param {Params} changes
 */
export function remember(changes) {
  history.replaceState(history.state, "", changed(changes));
  place = currentPlace();
}

/** The address without the dialogs, which lie over the page and don't move it. */
const currentPlace = () => changed({ object: undefined, visit: undefined });

let place = currentPlace();
/** @type {((route: Route, hasMoved: boolean) => void)[]} */
const listeners = [];

/** @param {boolean} mayHaveMoved */
function announce(mayHaveMoved) {
  const hasMoved = mayHaveMoved && place !== currentPlace();
  place = currentPlace();
  for (const listener of listeners) listener(currentRoute(), hasMoved);
}

addEventListener("popstate", () => announce(true));

/** @param {(route: Route, hasMoved: boolean) => void} listener `hasMoved`: by a link, Back or Forward. */
export function onRoute(listener) {
  listeners.push(listener);
}

/**
 * An id from the address, unless it is malformed.
 * @param {string | undefined} text
 */
export const idFrom = (text) => (/^[1-9]\d{0,14}$/.test(text ?? "") ? Number(text) : undefined);
