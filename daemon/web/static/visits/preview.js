// A visit's moving preview: a few frames of its video, or else its objects' pictures in turn.

import { apiUrl, cameraPath, withQuery } from "../core/api.js";
import { h } from "../core/dom.js";
import { status } from "../core/status.js";
import { StoredImageView } from "../objects/stored-image.js";

/** @import { Visit } from "./visit.js" */

export class Preview {
  #still = new StoredImageView("whole");
  #video = h("img", { className: "moving", alt: "", hidden: true });
  element = h("span", "preview", this.#still.element, this.#video);
  #turn = 0;

  constructor() {
    this.#video.onload = () => {
      this.#video.hidden = false;
    };
  }

  /**
   * Call it regularly while it is on the screen. Each call shows the next picture.
   * @param {Visit} visit
   */
  advance({ camera, start_time: since, end_time: until, ongoing, highlights }) {
    const mayMove = !matchMedia("(prefers-reduced-motion)").matches;
    if (mayMove && status.clips && !ongoing && !this.#video.src) {
      this.#video.src = apiUrl(withQuery(cameraPath(camera, "preview.webp"), { since, until }));
    }
    if (!this.#video.hidden) return;
    const pictured = highlights.filter(({ scene, snapshot }) => scene ?? snapshot);
    const object = pictured[mayMove ? this.#turn++ % pictured.length : 0];
    this.#still.update(object ? (object.scene ?? object.snapshot) : null, {
      isScene: Boolean(object?.scene),
    });
  }
}
