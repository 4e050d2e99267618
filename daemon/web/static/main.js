// The entry point: shows the view that the address names.

import { arrange, byId, h } from "./core/dom.js";
import { showHealth } from "./core/health.js";
import { icon } from "./core/icons.js";
import { absorbDoubleClicks } from "./core/modal.js";
import { currentRoute, href, onRoute } from "./core/router.js";
import { keepScroll, restoreScroll } from "./core/scroll.js";
import { isAdmin, onStatus, startStatus } from "./core/status.js";
import { renewable } from "./core/tasks.js";
import { showModeSwitch } from "./modes/switch.js";
import { ObjectDialog } from "./objects/dialog.js";
import { ADMIN_TABS, TABS, VIEWS } from "./views/index.js";

/** @import { Route, View } from "./core/types.js" */

keepScroll();
absorbDoubleClicks();
showHealth(byId("health"));
await startStatus();
showModeSwitch(byId("mode"));

const views = [...VIEWS]
  .map(([name, entry]) => ({ name, ...entry }))
  .filter(({ tab, needsAdmin }) => isAdmin() || !(needsAdmin || ADMIN_TABS.includes(tab)));
const tabs = Object.entries(TABS).flatMap(([tab, title]) => {
  const first = views.find((view) => view.tab === tab);
  return first ? { tab, name: first.name, link: h("a", {}, icon(tab), title) } : [];
});
const sections = views
  .filter(({ isSection }) => isSection)
  .map(({ tab, name, title }) => ({ tab, name, link: h("a", {}, title) }));
const dialog = new ObjectDialog();
const nextViewSignal = renewable();
/** @type {{name: string, view: View} | undefined} */
let shown;

/** @param {Route} route */
function show({ view: name, params }) {
  const entry = views.find((view) => view.name === name);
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
  drawNavigation(entry, params.camera);
}

/**
 * @param {(typeof views)[number]} current
 * @param {string | undefined} camera It stays chosen in the next view.
 */
function drawNavigation(current, camera) {
  const siblings = current.isSection ? sections.filter(({ tab }) => tab === current.tab) : [];
  for (const { link, tab } of tabs) link.ariaCurrent = tab === current.tab ? "page" : null;
  for (const { link, name } of siblings) link.ariaCurrent = name === current.name ? "page" : null;
  for (const { link, name } of [...tabs, ...siblings])
    link.href = href(name, name === "live" ? {} : { camera });
  arrange(
    byId("sections"),
    siblings.map(({ link }) => link),
  );
  byId("sections").hidden = !siblings.length;
}

byId("tabs").append(...tabs.map(({ link }) => link));
document.body.append(dialog.element);
onRoute((route, hasMoved) => {
  show(route);
  if (hasMoved) restoreScroll();
});
onStatus(() => show(currentRoute()));
restoreScroll();
