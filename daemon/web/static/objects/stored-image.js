// An object's stored image, with the object outlined.

import { apiUrl } from "../core/api.js";
import { fill, h, place } from "../core/dom.js";

/** @import { Box, StoredImage } from "../core/types.js" */

/** Around the object in a thumbnail, as a fraction of its longer side. */
const MARGIN = 0.14;
const RETRY_MS = 3000;

export class StoredImageView {
  element = h("span", "stored-image");
  #url = "";
  #retryAt = Infinity;
  #layout;

  /** @param {"thumbnail" | "whole"} layout A square around the object, or the whole image. */
  constructor(layout) {
    this.#layout = layout;
    this.element.classList.add(layout);
  }

  /**
   * Call it regularly: it also tries again if the image failed to load.
   * @param {StoredImage | null} stored
   * @param {{description?: string, isScene?: boolean}} [options]
   */
  async update(stored, { description = "", isScene = false } = {}) {
    if (!stored) {
      if (!this.#url) this.#showText("No image");
      return;
    }
    if (stored.url === this.#url && performance.now() < this.#retryAt) return;
    this.#url = stored.url;
    this.#retryAt = Infinity;
    const image = h("img", { src: apiUrl(stored.url), alt: description });
    const loaded = await image.decode().then(
      () => true,
      () => false,
    );
    if (stored.url !== this.#url) return;
    if (loaded) {
      const size = [image.naturalWidth, image.naturalHeight];
      this.#show(image, isScene ? stored.box.map((edge, index) => edge * size[index % 2]) : stored.box);
    } else {
      this.#retryAt = performance.now() + RETRY_MS;
      if (!this.element.querySelector("img")) this.#showText("Image not loaded");
    }
  }

  /** @param {string} text */
  #showText(text) {
    fill(this.element, h("span", "notice", text));
  }

  /**
   * @param {HTMLImageElement} image
   * @param {Box} box In pixels.
   */
  #show(image, box) {
    const whole = [0, 0, image.naturalWidth, image.naturalHeight];
    const [left, top, right, bottom] = this.#layout === "whole" ? whole : squareAround(box);
    /** @param {Box} pixels */
    const toFractions = ([x1, y1, x2, y2]) => [
      (x1 - left) / (right - left),
      (y1 - top) / (bottom - top),
      (x2 - left) / (right - left),
      (y2 - top) / (bottom - top),
    ];
    this.element.style.setProperty("--aspect", String((right - left) / (bottom - top)));
    fill(this.element, place(image, toFractions(whole)), place(h("span", "box"), toFractions(box)));
  }
}

/** @param {Box} box */
function squareAround([x1, y1, x2, y2]) {
  const half = (0.5 + MARGIN) * Math.max(x2 - x1, y2 - y1, 1);
  const x = (x1 + x2) / 2;
  const y = (y1 + y2) / 2;
  return [x - half, y - half, x + half, y + half];
}
