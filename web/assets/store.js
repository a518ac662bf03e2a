// What the page knows. Every state in it was reported by the gateway; the page never predicts one.

/** @import { Broker, Delivery, Transaction } from "../types.js" */
/** @import { Failure } from "./api.js" */
/** @import { Preview } from "./message.js" */
import { previewOf } from "./message.js";
import { holdStill } from "./pointer.js";

/**
 * @typedef {object} Source
 * @property {string} name
 * @property {string[]} path
 *
 * @typedef {object} Standing how far the last report of a delivery or a transaction can be trusted
 * @property {"current" | "stale" | "forgotten"} trust stale while the gateway does not answer; forgotten once it no longer knows the id
 * @property {number} asOf the number of the question that the report answers
 *
 * @typedef {object} HeldFields
 * @property {Delivery} delivery without its body
 * @property {Source} source
 * @property {string} lease the duration that it was received with
 * @property {Preview} [preview] missing after a reload, until the gateway has sent the body again
 * @property {boolean} [lapsed] its time was up when the page saw it EXPIRED. Any sooner, and the broker link broke.
 * @typedef {HeldFields & Standing} Held a delivery that this page received
 *
 * @typedef {object} OpenedFields
 * @property {Transaction} transaction
 * @property {{what: string, why: string, awaited?: boolean}[]} missing what the user tried to add, and the gateway has not confirmed
 * @property {boolean} [committing] this page's commit is on its way
 * @typedef {OpenedFields & Standing} Opened a transaction that this page opened
 *
 * @typedef {object} Watch a stream that the user asked for, which is opened again when it breaks
 * @property {Source} source
 * @property {string} lease
 * @property {number} max the most deliveries that it leaves unsettled
 * @property {Set<Held>} unsettled
 * @property {AbortController} stream ends its latest stream
 * @property {boolean} flowing that stream is open
 */

const mostDeliveries = 100;

export const store = {
  /** @type {Broker | undefined} */
  broker: undefined,
  /** @type {Failure | undefined} why the gateway can take no work */
  outage: undefined,
  /** The gateway wants credentials that the page does not have. */
  locked: false,
  /** @type {Map<string, Held>} by id, oldest first */
  deliveries: new Map(),
  /** @type {Opened | undefined} the latest transaction, ended or not */
  opened: undefined,
  /** @type {Map<string, Watch>} by their source's name */
  watches: new Map(),
};

const changes = new EventTarget();

/**
 * Calls render now and after every change.
 * @param {() => void} render
 * @returns {void}
 */
export function onChange(render) {
  changes.addEventListener("change", render);
  render();
}

/** @returns {void} */
export function changed() {
  holdStill(() => changes.dispatchEvent(new Event("change")));
}

/**
 * @param {"subscriptions" | "exchanges" | "queues" | "look" | "outbox" | "delay"} feature
 * @returns {boolean}
 */
export function offers(feature) {
  return store.broker?.features.includes(feature) ?? false;
}

/** @returns {boolean} */
export function isEmbedded() {
  return store.broker?.server.startsWith("stompgate-embedded/") ?? false;
}

/**
 * @param {Opened | undefined} opened
 * @returns {boolean}
 */
export function hasOutcome(opened) {
  return opened !== undefined && !["OPEN", "COMMITTING"].includes(opened.transaction.state);
}

/** @returns {Opened | undefined} the transaction that operations can be added to, as far as the page knows */
export function openTransaction() {
  const { opened } = store;
  return opened?.transaction.state === "OPEN" && opened.trust !== "forgotten" ? opened : undefined;
}

/**
 * @param {Held} held
 * @returns {boolean}
 */
export function isLeased(held) {
  return held.delivery.state === "RECEIVED" && held.trust !== "forgotten";
}

/**
 * @param {Delivery} delivery
 * @param {Source} source
 * @param {string} lease
 * @returns {Held}
 */
export function hold(delivery, source, lease) {
  /** @type {Held} */
  const held = { delivery: { ...delivery, body: undefined }, source, lease, preview: previewOf(delivery), trust: "current", asOf: 0 };
  if (store.deliveries.size >= mostDeliveries) {
    // Dropping one that is still leased loses nothing: its lease runs out, and it is offered again.
    const all = [...store.deliveries.values()];
    const dropped = all.find((other) => !isLeased(other)) ?? all[0];
    if (dropped) store.deliveries.delete(dropped.delivery.id);
  }
  store.deliveries.set(delivery.id, held);
  changed();
  return held;
}
