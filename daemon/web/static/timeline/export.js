// Choosing a range of the timeline, and saving its video.

import { cameraPath, get, messageOf, withQuery } from "../core/api.js";
import { button, enable, field } from "../core/controls.js";
import { h, setText } from "../core/dom.js";
import { duration, fileTime } from "../core/format.js";
import { icon } from "../core/icons.js";
import { downloadOf, EXPORT_TIMEOUT_MS } from "../objects/clip-player.js";

/** @import { Player } from "./player.js" */

const FIRST_RANGE_S = 60;

export class RangeExport {
  #inputs = [0, 1].map(() => h("input", { type: "datetime-local", step: "1" }));
  #message = h("p", { role: "status" });
  #save = button([icon("download"), "Download"], () => this.#download(), "primary");
  #player;
  #signal;

  /**
   * @param {Player} player
   * @param {() => void} onChange
   * @param {AbortSignal} signal
   */
  constructor(player, onChange, signal) {
    this.#player = player;
    this.#signal = signal;
    const changed = () => {
      this.#describe();
      onChange();
    };
    const rows = ["From", "To"].map((label, index) => {
      this.#inputs[index].oninput = changed;
      const here = button(index ? "End here" : "Start here", () => {
        this.#set(index, player.time);
        changed();
      });
      return h("div", "range-end", field(label, this.#inputs[index]), here);
    });
    this.element = h(
      "div",
      { className: "panel range-export", hidden: true },
      ...rows,
      this.#message,
      this.#save,
    );
    this.opener = button([icon("download"), h("span", {}, "Export")], () => {
      this.element.hidden = !this.element.hidden;
      this.opener.ariaExpanded = String(!this.element.hidden);
      this.#set(0, player.time - FIRST_RANGE_S / 2);
      this.#set(1, player.time + FIRST_RANGE_S / 2);
      changed();
      this.element.scrollIntoView({ block: "nearest" });
    });
    Object.assign(this.opener, { ariaLabel: "Export", ariaExpanded: "false" });
  }

  /** Its Unix times, while the panel is open and they make sense. */
  get range() {
    const [since, until] = this.#inputs.map(({ value }) => new Date(value).getTime() / 1000);
    return !this.element.hidden && since < until ? [since, until] : undefined;
  }

  /**
   * @param {number} index
   * @param {number} time
   */
  #set(index, time) {
    this.#inputs[index].value = fileTime(time).replace(" ", "T").replaceAll(".", ":");
  }

  #describe() {
    const range = this.range;
    enable(this.#save, range);
    if (range) this.#say("quiet", `${duration(range[1] - range[0])}. Times without video are cut out.`);
    else this.#say("error", "The range must end after it starts.");
  }

  async #download() {
    const [since, until] = this.range ?? [];
    enable(this.#save, false);
    this.#say("quiet", "Preparing the file…");
    try {
      const path = withQuery(cameraPath(this.#player.camera, "clip/export"), { since, until });
      const clip = await get(path, this.#signal, EXPORT_TIMEOUT_MS);
      h("a", downloadOf(clip)).click();
      this.#describe();
      if (clip.is_partial) this.#say("warning", "The file is partial: the rest is still being recorded.");
    } catch (error) {
      this.#say("error", messageOf(error));
    }
    enable(this.#save, this.range);
  }

  /**
   * @param {string} level
   * @param {string} text
   */
  #say(level, text) {
    this.#message.className = level;
    setText(this.#message, text);
  }
}
