// Alerts: the rules, to arm, disarm and test.

import { getAll, messageOf, post, put, rulePath } from "../core/api.js";
import { button, emptyState, enable, linkButton, stateToggle, title } from "../core/controls.js";
import { fill, h, KeyedList, setText, whenChanged } from "../core/dom.js";
import { counted, moment } from "../core/format.js";
import { icon } from "../core/icons.js";
import { Loader } from "../core/loader.js";
import { href } from "../core/router.js";
import { snoozeMenu } from "../modes/snooze.js";
import { testOutcome } from "../rules/targets.js";

/** @import { Rule, Target, View } from "../core/types.js" */

const REFRESH_MS = 3000;
const TEST_RESULT_MS = 60_000;

/**
 * @param {AbortSignal} signal
 * @returns {View}
 */
export function alertsView(signal) {
  const empty = emptyState(
    "No alert rules yet",
    "A rule sends a sentence and a picture to your phone when a camera sees something.",
  );
  const list = new KeyedList(h("div", "rules"), (name) => new RulePanel(name, () => loader.refresh()), empty);
  /** @type {Loader<Rule[]>} */
  const loader = new Loader((rules) => list.draw(rules), REFRESH_MS, signal, getAll);
  loader.load("rules");
  const add = linkButton([icon("plus"), "New rule"], href("rule"), "primary");
  const heading = h("div", "view-heading", title("Alerts"), add);
  return { element: h("div", "alerts", heading, loader.element, list.element), update() {} };
}

class RulePanel {
  #armed = stateToggle("Armed", "Disarmed", (armed) => this.#arm(armed));
  #description = h("p");
  #silence = h("p", "warning");
  #targets = h("ul", "targets");
  #lastFired = h("p", "quiet");
  #warnings = h("p", "warning");
  #outcome = h("p", { role: "status" });
  #test = button("Send a test", () => this.#sendTest());
  #isTesting = false;
  #expiry = 0;
  #refresh;

  /**
   * @param {string} name
   * @param {() => Promise<void>} refresh
   */
  constructor(name, refresh) {
    this.#refresh = refresh;
    this.name = name;
    const past = h("a", { className: "button", href: href("review", { alert: name }) }, "Past alerts");
    this.element = h(
      "section",
      { className: "panel rule", ariaLabel: name },
      h("div", "heading", h("h2", {}, name), this.#armed.element),
      this.#description,
      this.#silence,
      this.#targets,
      this.#lastFired,
      this.#warnings,
      h(
        "div",
        "buttons",
        linkButton("Edit", href("rule", { rule: name })),
        this.#test,
        past,
        snoozeMenu((seconds) => this.#snooze(seconds)),
      ),
      this.#outcome,
    );
  }

  /** @param {Rule} rule */
  update({
    armed,
    description,
    targets,
    warnings,
    last_fired: lastFired,
    snoozed_until: until,
    in_mode: isInMode,
  }) {
    const offText = armed && !isInMode ? "Off in this mode." : "";
    setText(this.#silence, until ? `Snoozed until ${moment(until)}.` : offText);
    this.#armed.update(armed);
    setText(this.#description, description);
    this.#drawTargets(targets);
    this.#dropOutcome(targets.map(({ error }) => Boolean(error)));
    setText(this.#warnings, warnings.join("\n"));
    setText(this.#lastFired, lastFired ? `Last fired ${moment(lastFired)}` : "");
    enable(this.#test, targets.length && !this.#isTesting);
  }

  #drawTargets = whenChanged((/** @type {Target[]} */ targets) => {
    const none = !targets.length && h("li", "quiet", "Sends no message; it only records an alert event.");
    fill(this.#targets, ...targets.map(targetItem), none);
  });

  /** A test says nothing about a target that has failed or recovered since. */
  #dropOutcome = whenChanged((/** @type {boolean[]} */ _failing) => {
    if (!this.#isTesting) this.#say("", "");
  });

  /**
   * @param {string} level
   * @param {string} text
   */
  #say(level, text) {
    this.#outcome.className = level;
    setText(this.#outcome, text);
    clearTimeout(this.#expiry);
    if (text && !this.#isTesting) this.#expiry = setTimeout(() => this.#say("", ""), TEST_RESULT_MS);
  }

  /** @param {boolean} armed */
  async #arm(armed) {
    try {
      await put(rulePath(this.name, "armed"), { armed });
    } catch (error) {
      this.#say("error", `Not ${armed ? "armed" : "disarmed"}: ${messageOf(error)}`);
    }
    await this.#refresh();
  }

  /** @param {number} seconds */
  async #snooze(seconds) {
    await put(rulePath(this.name, "snooze"), { seconds }).catch((error) =>
      this.#say("error", `Not snoozed: ${messageOf(error)}`),
    );
    await this.#refresh();
  }

  async #sendTest() {
    this.#isTesting = true;
    enable(this.#test, false);
    this.#say("quiet", "Sending…");
    const { level, text } = await post(rulePath(this.name, "test")).then(
      ({ items }) => testOutcome(items),
      (error) => ({ level: "error", text: `Not sent: ${messageOf(error)}` }),
    );
    this.#isTesting = false;
    this.#say(level, text);
    enable(this.#test, true);
  }
}

/** @param {Target} target */
function targetItem({ name, error, warning, failing_since: since, waiting, given_up: givenUp }) {
  const lost = givenUp > 0 && h("p", "warning", `${counted(givenUp, "alert")} may never have arrived.`);
  if (!error) return h("li", "quiet", `Sends to ${name}`, warning && h("p", "warning", warning), lost);
  const queue = waiting ? ` ${counted(waiting, "alert")} waiting.` : "";
  const state = `Not arriving at ${name}${since ? ` since ${moment(since)}` : ""}.${queue}`;
  return h("li", "error", h("strong", {}, state), h("p", "quiet", error), lost);
}
