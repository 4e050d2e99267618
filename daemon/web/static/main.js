// The entry point: shows the view that the address names.

import { byId, h } from "./core/dom.js";
import { showHealth } from "./core/health.js";
import { icon } from "./core/icons.js";
import { absorbDoubleClicks } from "./core/modal.js";
import { currentRoute, href, onRoute } from "./core/router.js";
import { keepScroll, restoreScroll } from "./core/scroll.js";
import { onStatus, startStatus } from "./core/status.js";
import { renewable } from "./core/tasks.js";
import { ObjectDialog } from "./objects/dialog.js";
import { alertsView } from "./views/alerts.js";
import { countsView } from "./views/counts.js";
import { liveView } from "./views/live.js";
import { reviewView } from "./views/review.js";
import { setupView } from "./views/setup.js";
import { teachView } from "./views/teach.js";

/** @import { Route, View } from "./core/types.js" */

/** @type {Map<string, {title: string, create: (signal: AbortSignal) => View}>} */
const VIEWS = new Map([
  ["live", { title: "Live", create: liveView }],
  ["review", { title: "Review", create: reviewView }],
  ["counts", { title: "Counts", create: countsView }],
  ["alerts", { title: "Alerts", create: alertsView }],
  ["teach", { title: "Teach", create: teachView }],
  ["setup", { title: "Set up", create: setupView }],
]);

const tabs = [...VIEWS].map(([name, { title }]) => ({
  name,
  link: h("a", { href: href(name) }, icon(name), title),
}));
const dialog = new ObjectDialog();
const nextViewSignal = renewable();
/** @type {{name: string, view: View} | undefined} */
let shown;

/** @param {Route} route */
function show({ view: name, params }) {
  const entry = VIEWS.get(name);
  if (!entry) {
    location.replace(href("live"));
    return;
  }
  const hadFocus = byId("view").contains(document.activeElement);
  if (shown?.name !== name) {
    shown = { name, view: entry.create(nextViewSignal()) };
    byId("view").replaceChildren(shown.view.element);
  }
  shown.view.update(params);
  if (hadFocus && document.activeElement === document.body) {
    byId("view").querySelector("h1")?.focus({ preventScroll: true });
  }
  dialog.show(params.object);
  document.title = [params.camera, entry.title, "sightd"].filter(Boolean).join(" · ");
  for (const tab of tabs) {
    tab.link.ariaCurrent = tab.name === name ? "page" : null;
    tab.link.href = href(tab.name, tab.name === "live" ? {} : { camera: params.camera });
  }
}

keepScroll();
absorbDoubleClicks();
byId("tabs").append(...tabs.map(({ link }) => link));
document.body.append(dialog.element);
showHealth(byId("health"));
await startStatus();
onRoute((route, hasMoved) => {
  show(route);
  if (hasMoved) restoreScroll();
});
onStatus(() => show(currentRoute()));
restoreScroll();
