// Past alerts that are about a camera, such as an outage, and so have no object to show.

import { apiUrl, withQuery } from "../core/api.js";
import { fill, h, setText, whenChanged } from "../core/dom.js";
import { moment } from "../core/format.js";
import { Loader } from "../core/loader.js";
import { href } from "../core/router.js";

/** @import { Filter } from "./list.js" */

/** @typedef {{seq: number, time: number, rule: string, camera: string, message: string}} CameraAlert */

const REFRESH_MS = 5000;
const LIMIT = 100;
/** Tampering began 30 s before its alert. */
const LEAD_IN_S = 40;

export class CameraAlerts {
  #list = h("ul", { className: "panel camera-alerts", tabIndex: 0 });
  #loader;
  #heading = h("h2");

  /** @param {AbortSignal} signal */
  constructor(signal) {
    /** @param {{items: CameraAlert[]} | undefined} answer */
    const draw = ({ items: alerts } = { items: [] }) => {
      const items = alerts.map(itemOf);
      const more = alerts.length === LIMIT && h("li", "quiet", "Choose a day to see earlier ones.");
      fill(this.#list, ...items, more);
      for (const each of [this.#heading, this.#list]) each.hidden = !alerts.length;
    };
    this.#loader = new Loader(whenChanged(draw), REFRESH_MS, signal);
    this.element = h("div", "camera-alert-list", this.#heading, this.#loader.element, this.#list);
  }

  /**
   * @param {Filter} filter They are listed if it asks for alerts, and for nothing that only objects have.
   * @param {string} [period] For the heading.
   */
  show({ alert, camera, since, until, label, zone, mark }, period) {
    setText(this.#heading, `Alerts about cameras${period ? `, ${period}` : ""}`);
    this.element.hidden = !alert || Boolean(label || zone || mark);
    const query = { alert, camera, since, until, limit: LIMIT };
    this.#loader.load(this.element.hidden ? undefined : withQuery("camera-alerts", query));
  }
}

/**
 * Its picture is shown if it has one, as an alert of tampering does.
 * @param {CameraAlert} alert
 */
function itemOf({ seq, time, camera, message }) {
  const url = apiUrl(`alerts/${seq}/picture.jpg`);
  const image = h("img", { src: url, alt: "The alert's picture" });
  const picture = h("a", { href: url, target: "_blank", hidden: true }, image);
  image.onload = () => {
    picture.hidden = false;
  };
  const video = href("timeline", { camera, time: String(time - LEAD_IN_S) });
  const when = h("a", { href: video, title: "Show on the timeline" }, h("time", {}, moment(time)));
  return h("li", {}, when, h("p", {}, message), picture);
}
