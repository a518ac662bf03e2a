// Makes requests to the gateway, and turns every failure into a Failure.

/** @import { Problem } from "../types.js" */
import { noteGatewayTime } from "./clock.js";
import { askForCredentials, currentCredentials, forgetCredentials } from "./credentials.js";
import { curlLine } from "./curl.js";
import { askNow } from "./polling.js";
import { logRequest } from "./requests.js";
import { changed, store } from "./store.js";

/**
 * @typedef {object} Call
 * @property {"GET" | "POST" | "DELETE"} method
 * @property {string[]} path the segments after /v1, not yet escaped
 * @property {boolean} [unversioned] the path starts at the root instead
 * @property {Record<string, string | undefined>} [query]
 * @property {[string, string][]} [headers]
 * @property {string | File} [body]
 * @property {string} [key] an Idempotency-Key, for a request that must not run twice: a browser repeats any request by itself if a
 *   reused connection closes before the answer. The curl line leaves it out, or would do nothing.
 * @property {boolean} [streaming]
 * @property {boolean} [background] made by the page itself: not listed, and never asks for credentials
 * @property {AbortSignal} [signal]
 */

// A request that takes longer has met a frozen gateway, or a dead network. The user's may be waiting for the broker.
const patience = { background: 8000, foreground: 120_000 };

/** Something that went wrong, in words for the user. */
export class Failure extends Error {
  /**
   * @param {string} title
   * @param {string} detail
   * @param {Problem} [problem] the gateway's own account, if it gave one
   */
  constructor(title, detail, problem) {
    super(detail);
    this.title = title;
    this.problem = problem;
  }

  /** The cause in brief, for a note beside what could not be shown. */
  get reason() {
    return this.problem?.detail ?? `${this.title}.`;
  }

  /**
   * @param {Problem} problem
   * @returns {Failure}
   */
  static of(problem) {
    // “Lease lost” says more than the status's own title, “Gone”.
    const words = problem.code.replaceAll("_", " ");
    return new Failure(words.charAt(0).toUpperCase() + words.slice(1), problem.detail, problem);
  }
}

/** A request of which the gateway's own answer did not arrive, so it may or may not have taken effect. */
export class Unanswered extends Failure {}

/** @returns {Failure} */
function noAnswer() {
  return new Unanswered(
    "No answer from the gateway",
    "The request may or may not have taken effect. An ack, a commit or an abort is safe to repeat; a send may arrive twice.",
  );
}

/**
 * @param {Call} call
 * @returns {URL}
 */
function urlOf({ path, unversioned, query = {} }) {
  // The browser would resolve these before the gateway could refuse them.
  if (path.some((segment) => ["", ".", ".."].includes(segment))) {
    throw new Failure("That is not a name", "A name cannot be empty, . or ..");
  }
  const url = new URL(`${unversioned ? "" : "v1/"}${path.map(encodeURIComponent).join("/")}`, document.baseURI);
  url.username = url.password = "";
  for (const [name, value] of Object.entries(query)) {
    if (value !== undefined) url.searchParams.set(name, value);
  }
  return url;
}

/**
 * fetch writes each character of a header as one byte, and the gateway reads UTF-8.
 * @param {Call} call
 * @param {string | undefined} authorization
 * @returns {Headers}
 */
function headersOf({ headers = [], key }, authorization) {
  const encoded = new Headers(authorization ? { Authorization: authorization } : {});
  if (key) encoded.set("Idempotency-Key", key);
  for (const [name, value] of headers) {
    encoded.append(name, Array.from(new TextEncoder().encode(value), (byte) => String.fromCharCode(byte)).join(""));
  }
  return encoded;
}

/**
 * @param {Response} response
 * @returns {Promise<Failure>}
 */
async function failureOf(response) {
  if (response.headers.get("Content-Type")?.startsWith("application/problem+json")) {
    return response.json().then(Failure.of).catch(noAnswer);
  }
  return new Unanswered(
    `Unexpected answer: HTTP ${response.status}`,
    "Something between this page and the gateway answered in its place, so the request may or may not have taken effect.",
  );
}

/**
 * @param {boolean} locked
 * @returns {void}
 */
function setLocked(locked) {
  if (store.locked === locked) return;
  store.locked = locked;
  changed();
  askNow();
}

/**
 * Resolves once a successful answer has begun. After a 401 it asks for credentials and tries again.
 * @param {Call} call
 * @returns {Promise<Response>}
 */
export async function request(call) {
  const url = urlOf(call);
  for (;;) {
    const credentials = currentCredentials();
    const headers = headersOf(call, credentials?.authorization);
    const entry = call.background ? undefined : logRequest(curlLine(call, url, credentials?.curlArguments ?? ""));
    const signal = call.signal ?? AbortSignal.timeout(call.background ? patience.background : patience.foreground);
    // "omit" keeps the browser's own login box away: what is typed there would go with other sites' requests too.
    const response = await fetch(url, {
      method: call.method,
      headers,
      body: call.body,
      signal,
      credentials: "omit",
      cache: "no-store",
    }).catch(() => undefined);
    if (response && response.status !== 401 && !call.background) setLocked(false);
    if (response?.ok) {
      noteGatewayTime(response.headers.get("Date"));
      entry?.finish(response.status);
      return response;
    }

    const failure = response ? await failureOf(response) : noAnswer();
    entry?.finish(response?.status, failure.message);
    if (response?.status !== 401) throw failure;
    // Trying them again would run into the gateway's limit on failed logins.
    forgetCredentials(credentials);
    if (!currentCredentials()) setLocked(true);
    if (call.background) throw failure;
    const challenge = response.headers.get("WWW-Authenticate") ?? "";
    if (!(await askForCredentials(challenge, credentials ? failure.message : ""))) throw failure;
  }
}

/**
 * Like JSON.parse, but a number that would be rounded, as in a typed header, keeps its digits as a string.
 * @template Answer
 * @param {string} text
 * @returns {Answer}
 */
export function parse(text) {
  return JSON.parse(text, (_name, value, /** @type {{source?: string} | undefined} */ context = undefined) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) ? (context?.source ?? value) : value,
  );
}

/**
 * @template Answer
 * @param {Call} call
 * @returns {Promise<Answer>}
 */
export async function requestJSON(call) {
  const response = await request(call);
  return response
    .text()
    .then((text) => /** @type {Answer} */ (parse(text)))
    .catch(() => Promise.reject(noAnswer()));
}
