// One pass through the guided example: what it has made so far, and the steps that it takes.

/** @import { Transaction } from "../types.js" */
/** @import { Held, Opened, Source } from "./store.js" */
import { actOn, begin, receive, send } from "./actions.js";
import { Failure } from "./api.js";
import { humanPace } from "./limits.js";
import { isEmbedded, isLeased, openTransaction, store } from "./store.js";
import { stopWatching, watch } from "./watch.js";

/** @type {Source} */
export const orders = { name: "demo.orders", path: ["queues", "demo.orders"] };
/** @type {Source} */
export const invoices = { name: "demo.invoices", path: ["queues", "demo.invoices"] };

export const orderBody = '{"order":42,"total":"19.90"}';
const invoiceBody = '{"invoice":"INV-42","due":"19.90"}';

/** @type {{sent: boolean, order?: Held, opened?: Opened, invoice?: Held}} */
export const run = { sent: false };

/** @returns {Transaction["operations"][number] | undefined} the send of an invoice in this run's transaction */
export function invoiceOperation() {
  return run.opened?.transaction.operations.find(
    ({ queue, cancelled, redirected_to }) => queue === invoices.name && !cancelled && !redirected_to,
  );
}

/** @returns {Transaction["operations"][number] | undefined} the ack or nack of the order in this run's transaction */
export function orderOperation() {
  return run.order && run.opened?.transaction.operations.find(({ delivery }) => delivery === run.order?.delivery.id);
}

/**
 * Takes up a transaction that is opened while the order is leased, wherever on the page, unless an earlier one may
 * have sent the invoice; and the latest delivery of that invoice.
 * @returns {void}
 */
export function followWorkbench() {
  const mayHaveSent = invoiceOperation() && run.opened?.transaction.state !== "ABORTED";
  if (run.order && isLeased(run.order) && !mayHaveSent) run.opened = openTransaction() ?? run.opened;
  const id = invoiceOperation()?.message_id;
  const all = [...store.deliveries.values()];
  run.invoice = all.findLast(({ delivery, source }) => source.name === invoices.name && delivery.message_id === id) ?? run.invoice;
}

/** @returns {Promise<void>} */
export async function sendOrder() {
  await send(() => ({ to: orders.path, body: orderBody, contentType: "application/json" }));
  run.sent = true;
}

/** @returns {Promise<void>} */
export async function receiveOrder() {
  const order = await receive(orders, humanPace());
  Object.assign(run, { sent: order !== undefined, order, opened: undefined, invoice: undefined });
  if (order) return;
  const causes = `Another receiver may have it${isEmbedded() ? ", or a restart of the gateway may have erased it" : ""}`;
  throw new Failure(`No order is waiting in ${orders.name}`, `${causes}. Send a new one.`);
}

/** @returns {Promise<void>} */
export function watchInvoices() {
  return watch(invoices, humanPace());
}

/** @returns {Promise<void>} */
export async function openAndWatch() {
  await watchInvoices();
  await begin();
}

/**
 * @param {Opened} opened
 * @returns {Promise<unknown>}
 */
export function addInvoice(opened) {
  return send(() => ({ to: invoices.path, body: invoiceBody, contentType: "application/json" }), opened);
}

/** @returns {void} */
export function startAgain() {
  Object.assign(run, { sent: false, order: undefined, opened: undefined, invoice: undefined });
  stopWatching(invoices.name);
}

/**
 * @param {Held} invoice
 * @returns {Promise<void>}
 */
export async function ackAndStartAgain(invoice) {
  stopWatching(invoices.name);
  if (isLeased(invoice)) await actOn(invoice, "ack");
  startAgain();
}
