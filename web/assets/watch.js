// Receives from a stream for as long as the user watches it, also across an outage or a restart of the gateway.
// It takes nothing while the tab is hidden.

/** @import { Source, Watch } from "./store.js" */
import { Failure, parse, request } from "./api.js";
import { isDue } from "./clock.js";
import { readEvents } from "./events.js";
import { rest } from "./polling.js";
import { showProblem } from "./problems.js";
import { changed, hold, isLeased, onChange, store } from "./store.js";

// A browser opens six HTTP/1.1 connections to a host, and acks, commits and the page's questions need the rest.
const mostWatches = 2;
const mostUnsettled = 10;
const reopenInterval = 2000;

/**
 * Resolves once the stream is open.
 * @param {Source} source
 * @param {string} lease
 * @returns {Promise<void>}
 */
export async function watch(source, lease) {
  if (store.watches.has(source.name)) return;
  if (store.watches.size >= mostWatches) {
    throw new Failure("Too many streams", `This page watches ${mostWatches} at a time. Stop one first.`);
  }
  const max = Math.min(mostUnsettled, store.broker?.limits.max_receive ?? mostUnsettled);
  /** @type {Watch} */
  const watched = { source, lease, max, unsettled: new Set(), stream: new AbortController(), flowing: false };
  const response = await open(watched, false);
  stopWatching(source.name);
  store.watches.set(source.name, watched);
  keepOpen(watched, response);
}

/**
 * @param {Watch} watched
 * @param {boolean} background
 * @returns {Promise<Response>}
 */
function open(watched, background) {
  const { source, lease, max } = watched;
  watched.stream = new AbortController();
  const query = { max: String(max), lease };
  return request({ method: "GET", path: [...source.path, "stream"], query, streaming: true, background, signal: watched.stream.signal });
}

/**
 * @param {Watch} watched
 * @param {Response | undefined} first the stream that is open already
 * @returns {Promise<void>}
 */
async function keepOpen(watched, first) {
  const { name } = watched.source;
  for (; store.watches.get(name) === watched; first = undefined) {
    try {
      // A new stream knows nothing of an earlier one's leases, and would take as many again.
      if (first || (watched.unsettled.size === 0 && !store.locked && !document.hidden))
        await follow(watched, first ?? (await open(watched, true)));
    } catch (error) {
      if (!watched.stream.signal.aborted && !mayPass(error)) giveUp(name, error instanceof Error ? error.message : String(error));
    }
    watched.flowing = false;
    changed();
    await rest(reopenInterval);
  }
}

/**
 * @param {unknown} error why a stream ended, or could not be opened
 * @returns {boolean} whether it is worth trying again
 */
function mayPass(error) {
  if (error instanceof Failure) return !error.problem || error.problem.retryable || error.problem.status === 401;
  // This is what fetch throws when the network fails.
  return error instanceof TypeError;
}

/**
 * @param {Watch} watched
 * @param {Response} response
 * @returns {Promise<void>} when the gateway has closed the stream
 */
async function follow(watched, { body }) {
  watched.flowing = true;
  changed();
  for await (const { name, data } of body ? readEvents(body) : []) {
    if (name === "problem") throw Failure.of(parse(data));
    if (name !== "delivery") continue;
    watched.unsettled.add(hold(parse(data), watched.source, watched.lease));
    changed();
  }
}

/**
 * @param {string} name
 * @returns {void}
 */
export function stopWatching(name) {
  store.watches.get(name)?.stream.abort();
  if (store.watches.delete(name)) changed();
}

/**
 * @param {string} name
 * @param {string} why
 * @returns {void}
 */
function giveUp(name, why) {
  stopWatching(name);
  showProblem(new Failure(`No longer watching ${name}`, why));
}

/**
 * Each lease that runs out uses up an attempt, so a watch that nobody attends would dead-letter the queue's messages.
 * It goes by the page's own clock: by the time the gateway reported an expiry, the stream would have taken more.
 * @returns {void}
 */
function stopUnattended() {
  for (const [name, { unsettled, stream }] of store.watches) {
    // A browser slows or freezes a hidden tab, while its streams go on.
    if (document.hidden) stream.abort();
    if ([...unsettled].some(({ delivery }) => isDue(delivery.lease_expires_at))) {
      giveUp(name, "A lease is ending unsettled. That counts as an attempt, so watching on could dead-letter messages.");
    }
    for (const held of unsettled) if (!isLeased(held)) unsettled.delete(held);
  }
}

onChange(stopUnattended);
document.addEventListener("visibilitychange", stopUnattended);
