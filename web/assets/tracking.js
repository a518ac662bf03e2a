// Follows the page's deliveries and its transaction, which a timeout, an outage or another client can end.

/** @import { Delivery, Transaction } from "../types.js" */
/** @import { Held, Opened, Standing } from "./store.js" */
import { Failure, requestJSON } from "./api.js";
import { isDue } from "./clock.js";
import { previewOf } from "./message.js";
import { keepAsking } from "./polling.js";
import { changed, hasOutcome, isLeased, onChange, store } from "./store.js";

const interval = 1000;
// In the other rounds, a delivery with a large body is asked only for its state.
const roundsPerLargeFetch = 10;
let rounds = 0;

// Answers can cross. Each question takes a number, and an answer to an earlier one never replaces that to a later.
let questions = 0;

/**
 * @param {Standing} subject
 * @param {number} question
 * @param {() => void} change
 * @returns {void}
 */
function report(subject, question, change) {
  if (question < subject.asOf) return;
  subject.asOf = question;
  const before = JSON.stringify(subject);
  change();
  if (JSON.stringify(subject) !== before) changed();
}

/**
 * @param {Held} held
 * @param {Delivery} delivery
 * @param {number} [question] by default, it is the newest report there is
 * @returns {void}
 */
export function reportDelivery(held, delivery, question = ++questions) {
  // A delivery never goes back to RECEIVED, and an ending is the last word whenever it was asked for.
  if (held.delivery.state !== "RECEIVED") return;
  report(held, delivery.state === "RECEIVED" ? question : ++questions, () => {
    if (delivery.body !== undefined) held.preview ??= previewOf(delivery);
    const headers = { ...held.delivery.headers, ...delivery.headers };
    held.delivery = { ...held.delivery, transaction: undefined, ...delivery, headers, body: undefined };
    held.lapsed = delivery.state === "EXPIRED" && isDue(delivery.lease_expires_at);
    held.trust = "current";
  });
}

/**
 * @param {Opened} opened
 * @param {Transaction} transaction
 * @param {number} [question] by default, it is the newest report there is
 * @returns {void}
 */
export function reportTransaction(opened, transaction, question = ++questions) {
  // Likewise an outcome is final, though its count of pending sends goes on falling.
  if (hasOutcome(opened) && transaction.state !== opened.transaction.state) return;
  report(opened, question, () => Object.assign(opened, { transaction, trust: "current" }));
}

/**
 * For when a request that may have changed subject got no answer.
 * @param {Standing} subject
 * @returns {void}
 */
export function distrust(subject) {
  report(subject, ++questions, () => {
    if (subject.trust === "current") subject.trust = "stale";
  });
}

/**
 * For when the gateway has stopped answering. To wait for each question to time out would leave the last looking current.
 * @returns {void}
 */
export function distrustAll() {
  [...store.deliveries.values()].filter(isLeased).forEach(distrust);
  if (store.opened && !hasOutcome(store.opened)) distrust(store.opened);
}

/**
 * @param {Standing} subject
 * @param {number} forgottenStatus what the gateway answers for an id that it does not know
 * @param {(question: number) => Promise<void>} ask
 * @returns {Promise<void>}
 */
async function refresh(subject, forgottenStatus, ask) {
  const question = ++questions;
  try {
    await ask(question);
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    report(subject, question, () => {
      subject.trust = error.problem?.status === forgottenStatus || subject.trust === "forgotten" ? "forgotten" : "stale";
    });
  }
}

/**
 * @param {Held} held
 * @param {boolean} [onlyIfEnded] saves fetching the body, which comes with a delivery for as long as that is leased
 * @returns {Promise<void>}
 */
export function refreshDelivery(held, onlyIfEnded = false) {
  const path = ["deliveries", held.delivery.id];
  return refresh(held, 410, async (question) => {
    const state = onlyIfEnded && (await requestJSON({ method: "GET", path: [...path, "attributes", "state"], background: true }));
    if (state !== "RECEIVED") reportDelivery(held, await requestJSON({ method: "GET", path, background: true }), question);
  });
}

/**
 * Asks about the transaction, and about its deliveries if it has changed.
 * @param {Opened} opened
 * @returns {Promise<void>}
 */
export async function refreshTransaction(opened) {
  const before = JSON.stringify(opened.transaction);
  const path = ["transactions", opened.transaction.id];
  await refresh(opened, 404, async (question) =>
    reportTransaction(opened, await requestJSON({ method: "GET", path, background: true }), question),
  );
  if (JSON.stringify(opened.transaction) !== before) await refreshDeliveriesOf(opened);
}

/**
 * @param {Opened} opened
 * @returns {Promise<void>}
 */
export async function refreshDeliveriesOf({ transaction: { id, operations } }) {
  for (const held of [...store.deliveries.values()]) {
    const belongs = held.delivery.transaction === id || operations.some(({ delivery }) => delivery === held.delivery.id);
    if (belongs && isLeased(held)) await refreshDelivery(held);
  }
}

/** @returns {Promise<number>} */
async function followDeliveries() {
  const thrifty = ++rounds % roundsPerLargeFetch !== 0;
  for (const held of [...store.deliveries.values()]) {
    if (!isLeased(held) || store.locked) continue;
    await refreshDelivery(held, thrifty && held.preview?.large && held.trust === "current" && !isDue(held.delivery.lease_expires_at));
  }
  return interval;
}

/** @returns {Promise<number>} */
async function followTransaction() {
  const { opened } = store;
  if (opened && opened.trust !== "forgotten" && (!hasOutcome(opened) || opened.transaction.pending)) await refreshTransaction(opened);
  return interval;
}

/** @returns {void} */
export function startTracking() {
  keepAsking(followTransaction);
  keepAsking(followDeliveries);
  onChange(() => store.locked && distrustAll());
}
