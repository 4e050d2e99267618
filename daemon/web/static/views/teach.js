// Teach: the marks that Learn uses, and the Learn and Undo buttons.

import { cameraPath, messageOf, post } from "../core/api.js";
import { button, enable, Menu, title } from "../core/controls.js";
import { arrange, fill, h, toast, whenChanged } from "../core/dom.js";
import { moment } from "../core/format.js";
import { href, navigate } from "../core/router.js";
import { cameraNames, isConnected, refreshStatus, status } from "../core/status.js";
import { ObjectList } from "../objects/list.js";

/** @import { CameraStatus, View } from "../core/types.js" */

const INTRODUCTION =
  "Mark false alarms Wrong and real objects Right, then press Learn. " +
  "A camera takes its new model only if that does better.";
const RUNNING = { learn: "Learning from the marks and the empty scene…", undo: "Undoing…" };

/**
 * @param {AbortSignal} signal
 * @returns {View}
 */
export function teachView(signal) {
  const menu = new Menu("Camera", (camera) => navigate({ camera, at: undefined }));
  const learners = h("div", "learners");
  /** @type {Map<string, Learner>} */
  const byCamera = new Map();
  const list = new ObjectList("marks", signal);
  const more = h("a", "link", "Mark more");
  const element = h(
    "div",
    "teach",
    h("div", "view-heading", title("Teach"), menu.element),
    h("section", "learning", h("p", "quiet", INTRODUCTION), learners),
    h("section", {}, h("div", "heading", h("h2", {}, "Your marks"), more), list.element),
  );
  return {
    element,
    update({ camera, at }) {
      menu.update([["", "All"], ...cameraNames()], camera);
      const cameras = status.cameras.filter(({ name }) => !camera || name === camera);
      const panels = cameras.map((each) => {
        const learner = byCamera.get(each.name) ?? new Learner(each);
        byCamera.set(each.name, learner);
        learner.update(each);
        return learner.element;
      });
      arrange(learners, panels);
      more.href = href("review", { camera, mark: "none" });
      list.show({ camera }, at, "No marks yet. Press Right or Wrong under an object in Objects.");
    },
  };
}

/** All that it shows comes from the daemon's status, so a lost request or a restart leaves nothing stale. */
class Learner {
  #learn = button("Learn", () => this.#start("learn"), "primary");
  #undo = button("Undo", () => this.#start("undo"));
  #report = h("div", { className: "report", role: "status" });
  /** @type {"learn" | "undo" | undefined} Pressed, and not yet in the status. */
  #starting;
  #status;

  /** @param {CameraStatus} camera */
  constructor(camera) {
    this.#status = camera;
    const heading = h("div", "heading", h("h2", {}, camera.name), this.#undo, this.#learn);
    this.element = h(
      "section",
      { className: "panel learner", ariaLabel: camera.name },
      heading,
      this.#report,
    );
  }

  /** @param {CameraStatus} camera */
  update(camera) {
    this.#status = camera;
    const { learned } = camera;
    const learning = this.#starting ? { running: this.#starting } : camera.learning;
    const isFree = isConnected() && !this.#starting && !status.cameras.some((each) => each.learning.running);
    enable(this.#learn, isFree);
    enable(this.#undo, isFree && learned);
    this.#draw({ learned, learning: isConnected() ? learning : { error: "No connection to sightd." } });
  }

  #draw = whenChanged((/** @type {Pick<CameraStatus, "learned" | "learning">} */ { learned, learning }) => {
    const { running, error, text, adopted, time, marks_changed: haveMarksChanged } = learning;
    const model = h("p", "quiet", learned ? "Uses a model that it has learned." : "Uses the base model.");
    const when = time ? moment(time) : "";
    if (running) {
      fill(this.#report, h("p", "quiet", RUNNING[running]), h("progress", { ariaLabel: "Progress" }));
    } else if (error) {
      fill(this.#report, h("p", "error", error), isConnected() && model);
    } else if (haveMarksChanged) {
      fill(
        this.#report,
        h("p", "warning", `The marks have changed since ${when}. Press Learn to use them.`),
        model,
      );
    } else if (text) {
      const outcome = adopted ? h("strong", "good", `Learned, ${when}`) : h("p", "quiet", when);
      fill(this.#report, outcome, ...text.split("\n\n").map((paragraph) => h("p", {}, paragraph)));
    } else {
      fill(this.#report, model);
    }
    this.#report.classList.toggle("adopted", Boolean(adopted));
  });

  /** @param {"learn" | "undo"} action */
  async #start(action) {
    this.#starting = action;
    this.update(this.#status);
    await post(cameraPath(this.#status.name, action)).catch((error) => toast(messageOf(error)));
    await refreshStatus();
    this.#starting = undefined;
    this.update(this.#status);
  }
}
