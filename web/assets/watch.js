// Receives from a stream for as long as the user watches it, also across an outage or a restart of the gateway.

/** @import { Held, Source, Watch } from "./store.js" */
import { Failure, parse, request } from "./api.js";
import { isDue } from "./clock.js";
import { readEvents } from "./events.js";
import { rest } from "./polling.js";
import { showProblem } from "./problems.js";
import { changed, hold, isLeased, onChange, store } from "./store.js";
import { refreshDelivery } from "./tracking.js";

// A browser opens six HTTP/1.1 connections to a host, and acks, commits and the page's questions need the rest.
const mostWatches = 2;
const mostUnsettled = 10;
const reopenInterval = 2000;

/** @type {WeakMap<Held, Watch>} */
const watchOf = new WeakMap();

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
  const watched = { stop: new AbortController(), max, given: undefined };
  const { signal } = watched.stop;
  /** @param {boolean} background */
  const open = (background) =>
    request({ method: "GET", path: [...source.path, "stream"], query: { max: String(max), lease }, streaming: true, background, signal });
  /** @type {Response | undefined} */
  let first = await open(false);
  stopWatching(source.name);
  store.watches.set(source.name, watched);

  const keepOpen = async () => {
    for (; !signal.aborted; first = undefined) {
      try {
        if (first || !store.locked) await follow(first ?? (await open(true)), source, lease, watched);
      } catch (error) {
        if (!signal.aborted && !mayPass(error)) return giveUp(source, error instanceof Error ? error.message : String(error));
      }
      watched.given = undefined;
      changed();
      await rest(reopenInterval);
    }
  };
  keepOpen();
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
 * @param {Response} response
 * @param {Source} source
 * @param {string} lease
 * @param {Watch} watched
 * @returns {Promise<void>} when the gateway has closed the stream
 */
async function follow({ body }, source, lease, watched) {
  /** @type {Set<Held>} */
  const given = new Set();
  watched.given = given;
  changed();
  for await (const { name, data } of body ? readEvents(body) : []) {
    if (name === "problem") throw Failure.of(parse(data));
    if (name !== "delivery") continue;
    // A browser slows a hidden tab's timers to one a minute, in which short leases could use up many attempts.
    for (const held of given) if (isLeased(held) && isDue(held.delivery.lease_expires_at)) refreshDelivery(held, true);
    const held = hold(parse(data), source, lease);
    watchOf.set(held, watched);
    given.add(held);
    changed();
  }
}

/**
 * @param {string} name
 * @returns {void}
 */
export function stopWatching(name) {
  store.watches.get(name)?.stop.abort();
  if (store.watches.delete(name)) changed();
}

/**
 * @param {Source} source
 * @param {string} why
 * @returns {void}
 */
function giveUp({ name }, why) {
  stopWatching(name);
  showProblem(new Failure(`No longer watching ${name}`, why));
}

onChange(() => {
  for (const held of store.deliveries.values()) {
    const watched = watchOf.get(held);
    if (!isLeased(held)) watched?.given?.delete(held);
    // Each lease that runs out uses up an attempt, so a forgotten tab would in time dead-letter the queue's messages.
    if (held.lapsed && watched?.stop.signal.aborted === false) {
      giveUp(held.source, "A lease ended before its message was settled. That counts as an attempt, so watching on could dead-letter it.");
    }
  }
});

// A browser may keep a page that was left, and its streams would go on leasing messages that nobody sees.
addEventListener("pagehide", () => [...store.watches.keys()].forEach(stopWatching));
