// A camera's live images. The next is requested only when the last is on the screen.

import { apiUrl, cameraPath, TIMEOUT_MS } from "../core/api.js";

/** @import { FrameInfo } from "../core/types.js" */

const NEWLINE = 10;

export class Stream {
  /** @type {WebSocket | null} */
  #socket = null;
  #lastMessageAt = 0;

  /**
   * @param {string} camera
   * @param {() => {width: number, regions: boolean}} nextRequest
   * @param {(image: ImageBitmap, info: FrameInfo) => void} onFrame
   */
  constructor(camera, nextRequest, onFrame) {
    this.url = new URL(apiUrl(cameraPath(camera, "live")), location.href.replace(/^http/, "ws"));
    this.nextRequest = nextRequest;
    this.onFrame = onFrame;
  }

  /**
   * Call it regularly: it also replaces a connection that has ended or fallen silent.
   * @param {boolean} wanted
   */
  keepOpen(wanted) {
    const isSilent = performance.now() - this.#lastMessageAt > TIMEOUT_MS;
    if (this.#socket && (!wanted || isSilent || this.#socket.readyState > WebSocket.OPEN)) {
      this.#socket.close();
      this.#socket = null;
    }
    if (wanted && !this.#socket) this.#open();
  }

  #open() {
    const socket = new WebSocket(this.url);
    const requestFrame = () => {
      this.#lastMessageAt = performance.now();
      if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify(this.nextRequest()));
    };
    socket.binaryType = "arraybuffer";
    socket.onopen = requestFrame;
    socket.onmessage = async ({ data }) => {
      if (data.byteLength) {
        const bytes = new Uint8Array(data);
        const end = bytes.indexOf(NEWLINE);
        const info = JSON.parse(new TextDecoder().decode(bytes.subarray(0, end)));
        const image = await createImageBitmap(new Blob([bytes.subarray(end + 1)], { type: "image/jpeg" }));
        if (socket === this.#socket) this.onFrame(image, info);
      }
      requestFrame();
    };
    this.#socket = socket;
    this.#lastMessageAt = performance.now();
  }
}
