// One camera's live image with its overlay, or the reason why there is none.

import { fill, h, whenChanged } from "../core/dom.js";
import { moment } from "../core/format.js";
import { cameraNamed, isConnected, onStatus } from "../core/status.js";
import { pauseText } from "../modes/snooze.js";
import { drawDetections, drawShapes } from "./overlay.js";
import { Stream } from "./stream.js";

/** @import { Box, CameraStatus, FrameInfo, Shape } from "../core/types.js" */

const MAX_PIXEL_RATIO = 2;

export class LiveImage {
  showsRegions = false;
  #canvas = h("canvas", { role: "img" });
  #context = /** @type {ImageBitmapRenderingContext} */ (this.#canvas.getContext("bitmaprenderer"));
  #shapes = h("div", { className: "layer shapes", ariaHidden: "true" });
  #detections = h("div", { className: "layer detections", ariaHidden: "true" });
  #notice = h("p", "notice");
  /** Exactly the image. */
  frame = h("div", "frame", this.#canvas, this.#notice, this.#shapes, this.#detections);
  element = h("div", "stage", this.frame);
  #isOnScreen = false;
  /** @type {Box[]} */
  #captions = [];
  #camera;
  #stream;

  /**
   * @param {string} camera
   * @param {AbortSignal} signal
   */
  constructor(camera, signal) {
    this.#camera = camera;
    this.#canvas.ariaLabel = `Live image of ${camera}`;
    this.#stream = new Stream(
      camera,
      () => this.#nextRequest(),
      (image, info) => this.#show(image, info),
    );
    const visibility = new IntersectionObserver((entries) => {
      this.#isOnScreen = entries[entries.length - 1].isIntersecting;
      this.#update();
    });
    const size = new ResizeObserver(() => this.#update());
    visibility.observe(this.frame);
    size.observe(this.frame);
    document.addEventListener("visibilitychange", () => this.#update(), { signal });
    signal.addEventListener("abort", () => {
      visibility.disconnect();
      size.disconnect();
      this.#stream.keepOpen(false);
    });
    onStatus(() => this.#update(), signal);
  }

  #update() {
    const camera = cameraNamed(this.#camera);
    const isLive = isConnected() && camera?.state === "online";
    this.#stream.keepOpen(isLive && this.#isOnScreen && !document.hidden);
    this.#drawNotice(isLive ? [] : whyNotLive(camera));
    const { clientWidth, clientHeight } = this.frame;
    this.#drawShapes({ shapes: isLive ? camera.shapes : [], size: [clientWidth, clientHeight] });
    if (!isLive) {
      // An old image must not pass for a live one.
      this.#context.transferFromImageBitmap(null);
      fill(this.#detections);
    }
  }

  #drawNotice = whenChanged((/** @type {string[]} */ [heading, detail]) => {
    fill(this.#notice, heading && h("strong", {}, heading), detail);
  });

  #drawShapes = whenChanged((/** @type {{shapes: Shape[], size: number[]}} */ { shapes }) => {
    this.#captions = drawShapes(this.#shapes, shapes);
  });

  #nextRequest() {
    const width = Math.ceil(this.frame.clientWidth * Math.min(devicePixelRatio, MAX_PIXEL_RATIO));
    return { width: width || 1, regions: this.showsRegions };
  }

  /**
   * @param {ImageBitmap} image
   * @param {FrameInfo} info
   */
  #show(image, info) {
    this.element.style.setProperty("--aspect", String(info.aspect));
    Object.assign(this.#canvas, { width: image.width, height: image.height });
    this.#context.transferFromImageBitmap(image);
    drawDetections(this.#detections, info, this.#captions);
  }
}

/**
 * @param {CameraStatus | undefined} camera
 * @returns {string[]} A heading, and perhaps a detail.
 */
function whyNotLive(camera) {
  if (!isConnected()) return ["No connection to sightd"];
  if (!camera) return ["There is no such camera"];
  const since = moment(camera.since);
  if (camera.state === "connecting") return ["Connecting…"];
  if (camera.state === "offline") return [`Offline since ${since}`, camera.reason ?? ""];
  if (camera.state === "paused") return [pauseText(camera)];
  return ["Not running", camera.reason ?? camera.state];
}
