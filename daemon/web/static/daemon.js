// Talking to the daemon. Paths are relative, so they carry the token that is in the page's own.

const PATIENCE_MS = 10_000;

export const cameraPath = (name, what) => `cameras/${encodeURIComponent(name)}/${what}`;

export const get = (path) => ask(path, { signal: AbortSignal.timeout(PATIENCE_MS) });

export const post = (path, body = {}) =>
  ask(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

async function ask(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("The daemon does not answer.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** Run `task` again and again while the page is visible. Returns a function that runs it at once. */
export function keepDoing(task, pauseMs) {
  let timer;
  async function run() {
    try {
      if (!document.hidden) await task();
    } finally {
      clearTimeout(timer);
      timer = setTimeout(run, pauseMs);
    }
  }
  document.addEventListener("visibilitychange", run);
  timer = setTimeout(run);
  return run;
}

/** A camera's pictures. The next is asked for only when the last is on the screen. */
export class Stream {
  #socket = null;

  constructor(name, wish, show) {
    this.url = new URL(cameraPath(name, "live"), location.href.replace(/^http/, "ws"));
    this.wish = wish;
    this.show = show;
  }

  /** Call it regularly: it also replaces a connection that has ended or fallen silent. */
  keep(wanted) {
    if (!wanted || performance.now() - this.heard > PATIENCE_MS) this.#close();
    if (wanted && !(this.#socket?.readyState <= WebSocket.OPEN)) this.#open();
  }

  #open() {
    const socket = (this.#socket = new WebSocket(this.url));
    const askForMore = () => {
      this.heard = performance.now();
      if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify(this.wish()));
    };
    this.heard = performance.now();
    socket.binaryType = "arraybuffer";
    socket.onopen = askForMore;
    socket.onmessage = async ({ data }) => {
      if (data.byteLength) {
        const bytes = new Uint8Array(data);
        const end = bytes.indexOf("\n".charCodeAt());
        const legend = JSON.parse(new TextDecoder().decode(bytes.subarray(0, end)));
        const picture = await createImageBitmap(new Blob([bytes.subarray(end + 1)], { type: "image/jpeg" }));
        if (socket === this.#socket) this.show(picture, legend);
      }
      askForMore();
    };
  }

  #close() {
    this.#socket?.close();
    this.#socket = null;
  }
}
