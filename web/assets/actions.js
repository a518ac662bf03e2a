// What the user can do with messages and transactions. The guide and the workbench both act through here.

/** @import { Delivery, SendResult, Transaction } from "../types.js" */
/** @import { Call } from "./api.js" */
/** @import { Held, Opened, Source } from "./store.js" */
import { Failure, request, requestJSON, Unanswered } from "./api.js";
import { plural } from "./dom.js";
import { briefWait, humanPace } from "./limits.js";
import { confirm } from "./question.js";
import { changed, hasOutcome, hold, isLeased, store } from "./store.js";
import { distrust, refreshDeliveriesOf, refreshDelivery, refreshTransaction, reportDelivery, reportTransaction } from "./tracking.js";

/**
 * @typedef {object} Outgoing
 * @property {string[]} to ["queues", name], ["topics", name] or ["exchanges", name]
 * @property {string | File} body
 * @property {string} contentType
 * @property {[string, string][]} [headers]
 * @property {string} [routingKey]
 * @property {string} [delay]
 */

const mostMissing = 20;

/**
 * Adds to a transaction. The addition counts as missing from the press until the gateway confirms it, so that neither
 * a refusal, a lost request, a reload nor a commit that overtakes it can let the rest commit unnoticed.
 * @template Result
 * @param {Opened} opened
 * @param {string} what
 * @param {() => Promise<Result>} add
 * @returns {Promise<Result>}
 */
async function addTo(opened, what, add) {
  const entry = { what, why: "the gateway has not confirmed it.", awaited: true };
  opened.missing = [...opened.missing.slice(1 - mostMissing), entry];
  changed();
  try {
    const result = await add();
    opened.missing = opened.missing.filter((other) => other !== entry);
    return result;
  } catch (error) {
    if (error instanceof Failure && !(error instanceof Unanswered)) entry.why = error.message;
    entry.awaited = false;
    throw error;
  } finally {
    await refreshTransaction(opened);
  }
}

/**
 * @param {() => Outgoing} compose it may fail, as for a body that is not JSON
 * @param {Opened} [opened] the transaction to add it to
 * @returns {Promise<SendResult>}
 */
export function send(compose, opened) {
  /** @returns {Promise<SendResult>} */
  const post = async () => {
    const { to, body, contentType, headers = [], routingKey, delay } = compose();
    /** @type {[string, string][]} */
    const prefixed = headers.map(([name, value]) => [`Message-Header-${name}`, value]);
    const query = { routing_key: routingKey, delay, transaction: opened?.transaction.id };
    return requestJSON({
      method: "POST",
      path: [...to, "messages"],
      query,
      headers: [["Content-Type", contentType], ...prefixed],
      body,
      key: newId("send"),
    });
  };
  return opened ? addTo(opened, "A send", post) : post();
}

/**
 * @param {Source} source
 * @param {string} lease
 * @returns {Promise<Held | undefined>} nothing if no message is waiting
 */
export async function receive(source, lease) {
  /** @type {{deliveries: Delivery[]}} */
  const { deliveries } = await requestJSON({ method: "POST", path: [...source.path, "receive"], query: { wait: briefWait(), lease } });
  return deliveries[0] && hold(deliveries[0], source, lease);
}

/**
 * @param {Held} held
 * @param {"ack" | "nack" | "extend"} verb
 * @param {{requeue?: string, delay?: string, lease?: string}} [query]
 * @param {Opened} [opened] the transaction to add it to
 * @returns {Promise<void>}
 */
export function actOn(held, verb, query = {}, opened = undefined) {
  const transaction = opened?.transaction.id;
  const post = async () => {
    try {
      reportDelivery(
        held,
        await requestJSON({ method: "POST", path: ["deliveries", held.delivery.id, verb], query: { ...query, transaction } }),
      );
    } catch (error) {
      if (error instanceof Unanswered) distrust(held);
      await refreshDelivery(held);
      // A card that has ended says how, and one that is in doubt says that.
      if (opened || !(error instanceof Unanswered) || (isLeased(held) && held.trust === "current")) throw error;
    }
  };
  return opened ? addTo(opened, verb === "ack" ? "An ack" : "A nack", post) : post();
}

/**
 * @param {Held} held
 * @returns {Promise<Blob>} typed so that no browser renders it
 */
export async function fetchBody(held) {
  const response = await request({ method: "GET", path: ["deliveries", held.delivery.id, "body"] });
  return new Blob([await response.blob()], { type: "application/octet-stream" });
}

/**
 * @param {string} prefix
 * @returns {string} an id for a transaction or a key. A ledger may remember those for days.
 */
export function newId(prefix) {
  return `${prefix}-${Array.from(crypto.getRandomValues(new Uint8Array(6)), (byte) => byte.toString(16).padStart(2, "0")).join("")}`;
}

/** @returns {Promise<void>} */
export async function begin() {
  /** @type {Transaction} */
  const transaction = await requestJSON({
    method: "POST",
    path: ["transactions"],
    body: JSON.stringify({ id: newId("t"), timeout: humanPace() }),
  });
  store.opened = { transaction, missing: [], trust: "current", asOf: 0 };
  changed();
}

/**
 * @param {Opened} opened
 * @param {Call} call
 * @returns {Promise<void>}
 */
async function end(opened, call) {
  try {
    reportTransaction(opened, await requestJSON(call));
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    if (error.problem?.transaction) reportTransaction(opened, error.problem.transaction);
    else {
      if (!hasOutcome(opened)) distrust(opened);
      await refreshTransaction(opened);
    }
    if (!(error instanceof Unanswered)) throw error;
    // In every other case the transaction shows what is known, and goes on asking.
    if (opened.transaction.state === "OPEN" && opened.trust === "current") {
      throw new Failure(error.title, "The transaction was still open when the page asked afterwards. It is safe to try again.");
    }
  } finally {
    await refreshDeliveriesOf(opened);
  }
}

/**
 * @param {Opened} opened
 * @param {number} [count]
 * @returns {Promise<void>}
 */
async function commitWithCount(opened, count) {
  opened.committing = true;
  changed();
  try {
    await end(opened, {
      method: "POST",
      path: ["transactions", opened.transaction.id, "commit"],
      body: JSON.stringify({ operation_count: count }),
    });
  } finally {
    opened.committing = false;
    changed();
  }
}

/**
 * An operation_count tells the gateway that nothing is missing, which only the user can say. Without one, it refuses
 * to commit after any refused addition, also another client's.
 * @param {Opened} opened
 * @returns {Promise<void>}
 */
export async function commit(opened) {
  if (opened.missing.length === 0) {
    try {
      return await commitWithCount(opened);
    } catch (error) {
      if (!(error instanceof Failure) || error.problem?.code !== "transaction_incomplete") throw error;
      opened.missing = [{ what: "A request by another client", why: "the gateway refused it." }];
      changed();
    }
  }
  const count = opened.transaction.operations.length;
  const sure = await confirm({
    title: "Commit only part of the work?",
    text: [
      ...opened.missing.map(({ what, why }) => `${what} may be missing: ${why}`),
      `The transaction has ${plural(count, "operation")}: ${opened.transaction.operations.map(({ op }) => op).join(", ") || "none"}.`,
    ],
    verb: `Commit ${plural(count, "operation")}`,
  });
  if (sure) await commitWithCount(opened, count);
}

/**
 * @param {Opened} opened
 * @param {boolean} release
 * @returns {Promise<void>}
 */
export function abort(opened, release) {
  return end(opened, { method: "DELETE", path: ["transactions", opened.transaction.id], query: { release: release ? "true" : undefined } });
}
