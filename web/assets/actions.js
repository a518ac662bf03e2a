// What the user can do with messages and transactions. The guide and the workbench both act through here.

/** @import { Delivery, Transaction } from "../types.js" */
/** @import { Call } from "./api.js" */
/** @import { Held, Source } from "./store.js" */
import { Failure, request, requestJSON } from "./api.js";
import { changed, hold, isLeased, store, updateDelivery, updateTransaction } from "./store.js";

/**
 * @typedef {object} Outgoing
 * @property {string[]} to ["queues", name] or ["topics", name]
 * @property {string | File} body
 * @property {string} contentType
 * @property {[string, string][]} [headers]
 */

/**
 * @param {unknown} error
 * @param {number} status
 * @returns {boolean}
 */
function hasStatus(error, status) {
  return error instanceof Failure && error.problem?.status === status;
}

/**
 * Asks the gateway where a delivery stands. If it cannot say, the last known state stays.
 * @param {Held} held
 * @returns {Promise<void>}
 */
export async function refreshDelivery(held) {
  try {
    updateDelivery(held, await requestJSON({ method: "GET", path: ["deliveries", held.delivery.id], background: true }));
  } catch (error) {
    held.forgotten ||= hasStatus(error, 410);
    changed();
  }
}

/**
 * Asks the gateway where the transaction stands, and its deliveries once it has ended.
 * @returns {Promise<void>}
 */
export async function refreshTransaction() {
  const id = store.transaction?.id;
  if (id === undefined) return;
  try {
    updateTransaction(await requestJSON({ method: "GET", path: ["transactions", id], background: true }));
  } catch (error) {
    store.transactionForgotten ||= store.transaction?.id === id && hasStatus(error, 404);
    changed();
  }
  if (store.transaction?.state !== "OPEN" || store.transactionForgotten) await refreshDeliveriesOf(id);
}

/**
 * @param {string} transaction
 * @returns {Promise<void>}
 */
async function refreshDeliveriesOf(transaction) {
  const affected = [...store.deliveries.values()].filter((held) => isLeased(held) && held.delivery.transaction === transaction);
  await Promise.all(affected.map(refreshDelivery));
}

/**
 * @param {Outgoing} message
 * @param {string} [transaction]
 * @returns {Promise<string>} the message's id
 */
export async function send({ to, body, contentType, headers = [] }, transaction) {
  /** @type {Call["headers"]} */
  const prefixed = headers.map(([name, value]) => [`Message-Header-${name}`, value]);
  try {
    /** @type {{message_id: string}} */
    const sent = await requestJSON({
      method: "POST", path: [...to, "messages"], query: { transaction }, headers: [["Content-Type", contentType], ...prefixed], body,
    });
    return sent.message_id;
  } finally {
    if (transaction) await refreshTransaction();
  }
}

/**
 * @param {Source} source
 * @param {string} lease
 * @returns {Promise<Held | undefined>} nothing if no message is waiting
 */
export async function receive(source, lease) {
  /** @type {{deliveries: Delivery[]}} */
  const { deliveries: [delivery] } = await requestJSON({
    method: "POST", path: [...source.path, "receive"], query: { wait: "1s", lease },
  });
  return delivery && hold(delivery, source, lease);
}

/**
 * @param {Held} held
 * @param {"ack" | "nack" | "extend"} verb
 * @param {{transaction?: string, requeue?: string, lease?: string}} [query]
 * @returns {Promise<void>}
 */
export async function actOn(held, verb, query = {}) {
  try {
    updateDelivery(held, await requestJSON({ method: "POST", path: ["deliveries", held.delivery.id, verb], query }));
  } catch (error) {
    await refreshDelivery(held);
    throw error;
  } finally {
    if (query.transaction) await refreshTransaction();
  }
}

/**
 * @param {Held} held
 * @returns {Promise<Blob>} typed so that no browser renders it
 */
export async function fetchBody(held) {
  const response = await request({ method: "GET", path: ["deliveries", held.delivery.id, "body"] });
  return new Blob([await response.blob()], { type: "application/octet-stream" });
}

/** @returns {Promise<Transaction>} */
export async function begin() {
  const random = Array.from(crypto.getRandomValues(new Uint8Array(4)), (byte) => byte.toString(16).padStart(2, "0"));
  /** @type {Transaction} */
  const transaction = await requestJSON({
    method: "POST", path: ["transactions"], body: JSON.stringify({ id: `t-${random.join("")}`, timeout: humanPace() }),
  });
  store.transaction = transaction;
  store.transactionForgotten = false;
  changed();
  return transaction;
}

/**
 * The API's default lease and timeout suit a program. A person who is reading needs longer.
 * @returns {string} five minutes, or the gateway's limit if that is less
 */
export function humanPace() {
  const limit = store.broker?.limits.max_lease ?? "";
  return /^([1-4]m)?[\d.]+m?s$/.test(limit) ? limit : "5m";
}

/**
 * @param {string} id
 * @param {Call} call
 * @returns {Promise<void>}
 */
async function end(id, call) {
  try {
    updateTransaction(await requestJSON(call));
    await refreshDeliveriesOf(id);
  } catch (error) {
    await refreshTransaction();
    throw error;
  }
}

/**
 * The count makes the gateway refuse unless it holds exactly the operations that the page shows.
 * @param {Transaction} transaction
 * @returns {Promise<void>}
 */
export function commit({ id, operations }) {
  return end(id, {
    method: "POST", path: ["transactions", id, "commit"], body: JSON.stringify({ operation_count: operations.length }),
  });
}

/**
 * @param {Transaction} transaction
 * @param {boolean} release
 * @returns {Promise<void>}
 */
export function abort({ id }, release) {
  return end(id, { method: "DELETE", path: ["transactions", id], query: { release: release ? "true" : undefined } });
}
