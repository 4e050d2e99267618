// Requests to the daemon's API. Addresses are relative, so they carry the token that is in the page's own.

export const TIMEOUT_MS = 10_000;
const WRITE_TIMEOUT_MS = 60_000;
const NO_ANSWER = "sightd does not answer.";

/** @typedef {{signal?: AbortSignal, version?: string | null}} WriteOptions See `write`. */

export class ApiError extends Error {
  /** @param {{message: string, code?: string, field?: string | null, rules?: string[]}} error */
  constructor({ message, code = "", field = null, rules = [] }) {
    super(message);
    this.code = code;
    this.field = field;
    this.rules = rules;
  }
}

/**
 * @param {unknown} error
 * @param {string} code
 * @returns {error is ApiError}
 */
export const hasCode = (error, code) => error instanceof ApiError && error.code === code;

/** @param {string} path For a link, an image or a video. */
export const apiUrl = (path) => `api/v1/${path}`;

/**
 * @param {string} camera
 * @param {string} [resource]
 */
export const cameraPath = (camera, resource) =>
  `cameras/${encodeURIComponent(camera)}${resource ? `/${resource}` : ""}`;

/**
 * @param {string} rule
 * @param {string} [resource]
 */
export const rulePath = (rule, resource) =>
  `rules/${encodeURIComponent(rule)}${resource ? `/${resource}` : ""}`;

/**
 * Empty values are left out.
 * @param {string} path
 * @param {Record<string, string | number | undefined>} values
 */
export function withQuery(path, values) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(values)) {
    if (value !== undefined && value !== "") query.set(name, String(value));
  }
  return query.size ? `${path}?${query}` : path;
}

/**
 * @param {string} path
 * @param {AbortSignal} [signal] Once it is aborted, the answer never arrives.
 */
export function get(path, signal, timeoutMs = TIMEOUT_MS) {
  const timeout = AbortSignal.timeout(timeoutMs);
  return request(path, { signal: signal ? AbortSignal.any([signal, timeout]) : timeout });
}

/**
 * Every item of a list, from all its pages.
 * @param {string} path
 * @param {AbortSignal} [signal]
 * @returns {Promise<any[]>}
 */
export async function getAll(path, signal) {
  const { items, next } = await get(path, signal);
  return next ? [...items, ...(await getAll(next, signal))] : items;
}

/**
 * `signal` replaces the usual time limit. With `version` the request fails if the thing has changed since,
 * and with a version of null if it exists.
 * @param {string} method
 * @returns {(path: string, body?: object, options?: WriteOptions) => Promise<any>}
 */
function write(method) {
  return (path, body, { signal = AbortSignal.timeout(WRITE_TIMEOUT_MS), version } = {}) => {
    const headers = new Headers(body && { "Content-Type": "application/json" });
    if (version) headers.set("If-Match", `"${version}"`);
    if (version === null) headers.set("If-None-Match", "*");
    return request(path, { method, headers, body: JSON.stringify(body), signal });
  };
}

export const post = write("POST");
export const put = write("PUT");
export const patch = write("PATCH");
export const remove = write("DELETE");

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * @param {string} path
 * @param {RequestInit} options
 * @returns {Promise<any>}
 */
async function request(path, options) {
  let response;
  let answer;
  try {
    response = await fetch(apiUrl(path), options);
    // A proxy's error page is not JSON, and no use as a message.
    answer = JSON.parse((await response.text()) || "null");
  } catch {
    throw new Error(NO_ANSWER);
  }
  if (response.ok) return answer;
  if (response.status === 401 && answer?.error) {
    // The token was revoked. Drop all that is on the screen; the daemon's own page says what to do.
    document.body.hidden = true;
    location.reload();
    return new Promise(() => {});
  }
  throw new ApiError(answer?.error ?? { message: NO_ANSWER });
}
