// What the page knows. Every state in it was reported by the gateway; the page never predicts one.

/** @import { Broker, Delivery, Transaction } from "../types.js" */

/**
 * @typedef {object} Source
 * @property {string} name
 * @property {string[]} path
 *
 * @typedef {object} Held a delivery that this page received
 * @property {Delivery} delivery without its body
 * @property {Source} source
 * @property {string} lease the duration that it was received with
 * @property {{text: string, exact: boolean}} preview the body, or a description of it
 * @property {boolean} forgotten the gateway no longer knows it
 */

const mostDeliveries = 100;
const longestPreview = 16 * 1024;

export const store = {
  /** @type {Broker | undefined} */
  broker: undefined,
  /** @type {Map<string, Held>} by id, oldest first */
  deliveries: new Map(),
  /** @type {Transaction | undefined} the latest, open or not */
  transaction: undefined,
  /** The gateway no longer knows that transaction, so its outcome cannot be asked. */
  transactionForgotten: false,
  /** @type {Map<string, AbortController>} the open streams, by their source's name */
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
  changes.dispatchEvent(new Event("change"));
}

/** @returns {Transaction | undefined} */
export function openTransaction() {
  return store.transaction?.state === "OPEN" && !store.transactionForgotten ? store.transaction : undefined;
}

/**
 * @param {Held} held
 * @returns {boolean}
 */
export function isLeased(held) {
  return held.delivery.state === "RECEIVED" && !held.forgotten;
}

/**
 * The body is shown as it came and never parsed, which would round a number such as 9007199254740993.
 * @param {Delivery} delivery
 * @returns {Held["preview"]}
 */
function previewOf({ body = "", encoding }) {
  if (body === "") return { text: "An empty body", exact: false };
  if (encoding === "base64") {
    const bytes = (body.length / 4) * 3 - (body.slice(-2).split("=").length - 1);
    return { text: `${bytes.toLocaleString("en")} bytes that are not text`, exact: false };
  }
  if (body.length <= longestPreview) return { text: body, exact: true };
  // A plain slice would keep the whole body in memory.
  const start = structuredClone(body.slice(0, longestPreview));
  return { text: `${start}\n… cut short here. “Save body” gives all of it.`, exact: false };
}

/**
 * @param {Delivery} delivery
 * @param {Source} source
 * @param {string} lease
 * @returns {Held}
 */
export function hold(delivery, source, lease) {
  const held = { delivery: { ...delivery, body: undefined }, source, lease, preview: previewOf(delivery), forgotten: false };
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

/**
 * @param {Held} held
 * @param {Delivery} delivery
 * @returns {void}
 */
export function updateDelivery(held, delivery) {
  // Answers can cross, and a delivery never goes back to RECEIVED.
  if (held.delivery.state !== "RECEIVED") return;
  held.delivery = { ...held.delivery, transaction: undefined, ...delivery, body: undefined };
  changed();
}

/**
 * @param {Transaction} transaction
 * @returns {void}
 */
export function updateTransaction(transaction) {
  // Likewise an outcome is final.
  const known = store.transaction;
  if (known?.id !== transaction.id || !["OPEN", "COMMITTING"].includes(known.state)) return;
  store.transaction = transaction;
  changed();
}
