// Receives from a stream for as long as the user watches it.

/** @import { Held, Source } from "./store.js" */
import { Failure, request } from "./api.js";
import { readEvents } from "./events.js";
import { showProblem } from "./problems.js";
import { changed, hold, onChange, store } from "./store.js";

// A browser opens six HTTP/1.1 connections to a host, and acks and commits need some of them.
const mostWatches = 3;
const mostUnsettled = 10;

/** @type {WeakMap<Held, AbortController>} */
const streamOf = new WeakMap();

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
  const stream = new AbortController();
  const max = String(Math.min(mostUnsettled, store.broker?.limits.max_receive ?? mostUnsettled));
  const response = await request({
    method: "GET", path: [...source.path, "stream"], query: { max, lease }, streaming: true, signal: stream.signal,
  });
  stopWatching(source.name);
  store.watches.set(source.name, stream);
  changed();

  follow(response, source, lease, stream).then((failure) => {
    if (stream.signal.aborted) return;
    stopWatching(source.name);
    showProblem(failure);
  });
}

/**
 * @param {Response} response
 * @param {Source} source
 * @param {string} lease
 * @param {AbortController} stream
 * @returns {Promise<Failure>} why the stream ended
 */
async function follow({ body }, source, lease, stream) {
  let cause = "the gateway closed it";
  try {
    for await (const { name, data } of body ? readEvents(body) : []) {
      if (name === "problem") return Failure.of(JSON.parse(data));
      if (name === "delivery") streamOf.set(hold(JSON.parse(data), source, lease), stream);
    }
  } catch (error) {
    cause = error instanceof Error ? error.message : String(error);
  }
  return new Failure(`No longer watching ${source.name}`, `The stream ended: ${cause}. The leases that it gave you go on.`);
}

/**
 * @param {string} name
 * @returns {void}
 */
export function stopWatching(name) {
  store.watches.get(name)?.abort();
  if (store.watches.delete(name)) changed();
}

// Each lease that runs out uses up an attempt, so a forgotten tab would in time dead-letter the queue's messages.
onChange(() => {
  for (const held of store.deliveries.values()) {
    if (held.delivery.state !== "EXPIRED" || streamOf.get(held)?.signal.aborted !== false) continue;
    stopWatching(held.source.name);
    showProblem(new Failure(
      `No longer watching ${held.source.name}`,
      "A lease ended before its message was settled. That counts as an attempt, so watching on could dead-letter it.",
    ));
  }
});
