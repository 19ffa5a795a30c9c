// The admin API. Paths are those below /v1, and are already percent-encoded.
import { withQuery } from "./router.js";

const READ_TIMEOUT_MS = 30_000;

/** `code` is one of the API's, or "unreachable". */
export class ApiError extends Error {
  constructor(code, message, field = null) {
    super(message);
    this.code = code;
    this.field = field;
  }
}

/** Sends "reached" and "unreachable" as requests end, and "login_required". */
export const connection = new EventTarget();

// Only in memory, so that a password never reaches the browser's storage.
let authorization = null;

export function setAuthorization(header) {
  authorization = header;
}

export function hasAuthorization() {
  return authorization !== null;
}

function unreachable(method, reason) {
  connection.dispatchEvent(new Event("unreachable"));
  const doubt = method === "GET" ? "" : " The request may or may not have taken effect.";
  return new ApiError("unreachable", `The broker at ${location.host} ${reason}.${doubt}`);
}

async function exchange(method, url, body, signal) {
  const headers = { "X-Requested-With": "varve-console" }; // Keeps the browser's login box away.
  if (authorization) headers.Authorization = authorization;
  if (body !== undefined) headers["Content-Type"] = "application/json";
  // A change may rightly take minutes, as a purge does.
  const deadline = method === "GET" && AbortSignal.timeout(READ_TIMEOUT_MS);
  try {
    const response = await fetch(url, {
      method,
      headers,
      body: JSON.stringify(body),
      cache: "no-store",
      signal: AbortSignal.any([signal, deadline].filter(Boolean)),
    });
    return { status: response.status, text: await response.text() };
  } catch {
    signal?.throwIfAborted();
    throw unreachable(method, "does not answer");
  }
}

async function request(method, path, { query, body, signal } = {}) {
  const { status, text } = await exchange(method, withQuery(`v1${path}`, query), body, signal);
  signal?.throwIfAborted();
  let reply;
  try {
    reply = JSON.parse(text);
  } catch {
    if (status >= 500) throw unreachable(method, `is out of reach (HTTP status ${status})`);
    throw new ApiError("internal", `The answer, with HTTP status ${status}, is not JSON.`);
  }
  connection.dispatchEvent(new Event("reached"));
  if (status === 200) return reply;
  const { code = "internal", message = `HTTP status ${status}`, field } = reply?.error ?? {};
  if (code === "login_required") connection.dispatchEvent(new Event(code));
  throw new ApiError(code, message, field);
}

export const get = (path, query, signal) => request("GET", path, { query, signal });
export const post = (path, body, signal) => request("POST", path, { body, signal });
export const put = (path, body) => request("PUT", path, { body });
export const patch = (path, body) => request("PATCH", path, { body });

/** Tries a change without making it. Gives that reply, and a function that makes the same change. */
export async function dryRun(method, path, { query, body } = {}) {
  const reply = await request(method, path, { query: { ...query, dry_run: true }, body });
  return [reply, () => request(method, path, { query, body })];
}

/** The names in a list, to offer in a form. */
export async function names(path, query) {
  const { items } = await get(path, { limit: 1000, ...query });
  return items.map((each) => each.name);
}
