// The page as a whole: every camera, or the one that the address names after its #.

import { CameraView } from "./camera.js";
import { get, keepDoing } from "./daemon.js";
import { arrange, byId } from "./dom.js";
import { Editor } from "./editor.js";
import { Learning } from "./learning.js";
import { RecentObjects } from "./objects.js";

let views = new Map();
let opened;

const refresh = keepDoing(() => get("cameras").then(update, lose), 1000);
const editor = new Editor();
const learning = new Learning(refresh);
const recent = new RecentObjects();

addEventListener("hashchange", layOut);
document.addEventListener("visibilitychange", () => views.forEach((view) => view.keepStream()));

function update({ cameras, workers, trouble }) {
  const before = views;
  views = new Map(cameras.map(({ name }) => [name, before.get(name) ?? newView(name)]));
  for (const [name, view] of before) if (!views.has(name)) view.close();
  for (const status of cameras) views.get(status.name).update(status);
  const online = cameras.filter(({ state }) => state === "online").length;
  byId("summary").textContent = `${online} of ${counted(cameras.length, "camera")} online · ${counted(workers, "worker")}`;
  if (!cameras.length) warn("The config has no cameras.");
  else if (!workers) warn("No worker is ready yet, so nothing is being detected.");
  else warn(trouble && `The event log cannot be written: ${trouble}`);
  layOut();
}

function lose({ message }) {
  for (const view of views.values()) view.update({ ...view.status, state: "unknown", reason: "no connection" });
  byId("summary").textContent = "";
  warn(message);
}

function layOut() {
  const all = [...views.values()];
  const view = all.length === 1 ? all[0] : all.find(({ name }) => location.hash === `#${encodeURIComponent(name)}`);
  if (view !== opened) {
    editor.close();
    scrollTo(0, 0);
  }
  opened = view;
  document.title = view ? `${view.name} · sightd` : "sightd";
  document.body.classList.toggle("one-camera", Boolean(view));
  byId("back").hidden = !view || all.length === 1;
  byId("cameras").style.setProperty("--columns", Math.min(Math.ceil(Math.sqrt(all.length)), 4));
  arrange(byId("cameras"), (view ? [view] : all).map(({ element }) => element));
  learning.update(view?.status);
  recent.showCamera(view?.name);
}

function newView(name) {
  return new CameraView(name, () => editor.open(views.get(name)));
}

function warn(text) {
  if (byId("trouble").textContent !== (text ?? "")) Object.assign(byId("trouble"), { textContent: text, hidden: !text });
}

function counted(number, noun) {
  return `${number} ${noun}${number === 1 ? "" : "s"}`;
}
