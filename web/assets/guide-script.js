// What the guided example says and offers. It is worked out from the gateway's reports alone, so the guide keeps up
// with whatever is done in the workbench or from curl, and with leases and transactions that run out.

/** @import { Held, Opened } from "./store.js" */
import { abort, actOn, commit } from "./actions.js";
import {
  ackAndStartAgain,
  addInvoice,
  invoiceOperation,
  invoices,
  openAndWatch,
  orderOperation,
  orders,
  receiveOrder,
  run,
  sendOrder,
  startAgain,
  watchInvoices,
} from "./guide-run.js";
import { askNow } from "./polling.js";
import { hasOutcome, isEmbedded, isLeased, store } from "./store.js";

/**
 * @typedef {{label: string, act: () => Promise<unknown>}} Choice
 * @typedef {{step: number, headline: string, text: string, next: Choice, other?: Choice}} Scene
 */

export const stepNames = ["Send an order", "Receive it", "Open a transaction", "Add the ack", "Add the invoice", "Commit"];

/** @type {Choice} */
const again = { label: "Start again", act: async () => startAgain() };
/** @type {Choice} */
const askAgain = { label: "Ask again", act: async () => askNow() };

/**
 * @param {Held} order
 * @returns {string}
 */
function fateOf(order) {
  switch (order.delivery.state) {
    case "RECEIVED":
      return isLeased(order)
        ? "The order is still leased, and is offered again unless you ack it."
        : "The gateway no longer knows the order's lease.";
    case "ACK":
      return "The order was acked, but not together with an invoice.";
    case "REJECTED":
      return "The order was rejected, and is now a dead letter.";
    case "REQUEUED":
      return "The order was given back.";
    case "EXPIRED":
      return order.lapsed
        ? "The lease on the order has ended."
        : "The lease on the order ended early, as when the link to the broker breaks.";
    case "UNKNOWN":
      return "The gateway cannot tell whether the order was acked.";
  }
}

/**
 * The transaction has committed an invoice.
 * @param {Held} order
 * @param {Opened} opened
 * @returns {Scene}
 */
function invoicedScene(order, { transaction }) {
  const { invoice } = run;
  const ackable = invoice?.preview && isLeased(invoice) && !invoice.delivery.transaction;
  const next = ackable ? { label: "Ack the invoice and start again", act: () => ackAndStartAgain(invoice) } : again;
  if (orderOperation()?.op !== "ack") {
    return { step: 3, headline: "The invoice was committed without the order's ack.", text: fateOf(order), next };
  }
  if (transaction.unsettled.includes(order.delivery.id)) {
    const text = "The order may come again, and be invoiced twice. At-least-once repeats work rather than lose it.";
    return { step: 5, headline: "The invoice is out, but the broker did not confirm the order's ack.", text, next };
  }
  if (invoice) {
    const text =
      transaction.guarantee === "at-least-once"
        ? "This commit was at-least-once: the send came first, so a crash can repeat an invoice but not lose an order."
        : `This commit was ${transaction.guarantee}: the ack and the send happen together or not at all.`;
    return { step: 6, headline: "Committed, and only now does the invoice appear.", text, next };
  }
  const text =
    transaction.pending || invoiceOperation()?.delay
      ? "The ledger has it, and the gateway sends it from the outbox."
      : `The broker has confirmed it. Another receiver of ${invoices.name} may get it first.`;
  const other = store.watches.has(invoices.name) ? undefined : { label: "Watch for it", act: watchInvoices };
  return { step: 6, headline: "Committed, but the invoice has not reached this page.", text, next, other };
}

/**
 * @param {Held} order
 * @param {Opened} opened
 * @returns {Scene}
 */
function openScene(order, opened) {
  const giveUp = { label: "Abort", act: () => abort(opened, false) };
  const settlement = orderOperation();
  if (!isLeased(order)) {
    return {
      step: 3,
      headline: fateOf(order),
      text: "This transaction can no longer ack it. Abort, so that no invoice goes out alone.",
      next: giveUp,
    };
  }
  if (settlement?.op === "nack") {
    const headline = `The transaction would ${settlement.requeue === false ? "reject" : "nack"} the order, not ack it.`;
    return { step: 3, headline, text: "An operation cannot be taken out again. Abort to try once more.", next: giveUp };
  }
  if (!settlement) {
    const watching = store.watches.has(invoices.name)
      ? `The page is watching ${invoices.name}, so you will see whatever arrives there. `
      : "";
    return {
      step: 3,
      headline:
        opened.transaction.operations.length > 0
          ? "The transaction is open, without the order's ack."
          : "The transaction is open, and empty.",
      text: `${watching}What you add waits in the gateway.`,
      next: { label: "Add the ack", act: () => actOn(order, "ack", {}, opened) },
    };
  }
  if (!invoiceOperation()) {
    return {
      step: 4,
      headline: "“acknowledged” is true at once, but “state” is still RECEIVED.",
      text: "The gateway has noted what you want. The broker keeps the order until you commit.",
      next: { label: "Add the invoice", act: () => addInvoice(opened) },
    };
  }
  return {
    step: 5,
    headline: "The invoice is in the transaction, and nobody can see it.",
    text: "Commit to ack the order and publish the invoice. Or abort, as a failing worker would, and lose nothing.",
    next: { label: "Commit", act: () => commit(opened) },
    other: giveUp,
  };
}

/**
 * @param {Held} order
 * @param {Opened} opened
 * @returns {Scene | undefined} nothing if the transaction has ended with no invoice
 */
function transactionScene(order, opened) {
  const { state } = opened.transaction;
  if (state === "COMMITTED") return invoiceOperation() && invoicedScene(order, opened);
  if (state === "ABORTED") return undefined;
  const step = invoiceOperation() ? 5 : 3;
  if (state === "UNKNOWN") {
    const text = "The commit failed on its way. Any part of it may have taken effect, but never an ack without its sends.";
    return { step, headline: "The outcome is UNKNOWN, and the gateway will not guess.", text, next: again };
  }
  if (opened.trust === "forgotten") {
    const text = isEmbedded()
      ? "A restart also erases the embedded broker's messages."
      : "If anyone asked to commit, it may have committed. If not, the broker offers the order again.";
    return { step, headline: "The gateway no longer knows the transaction, as after a restart.", text, next: again };
  }
  if (opened.trust === "stale") {
    return {
      step,
      headline: "The gateway has not said where the transaction stands.",
      text: "It may have ended. This page keeps asking.",
      next: askAgain,
    };
  }
  if (state === "COMMITTING" || opened.committing) {
    return {
      step,
      headline: "The commit is on its way.",
      text: "Any part of it may have taken effect. Waiting for its outcome.",
      next: askAgain,
    };
  }
  return openScene(order, opened);
}

/**
 * The order's lease has ended, and no transaction of this run has sent its invoice.
 * @param {Held} order
 * @returns {Scene}
 */
function settledScene(order) {
  const headline = fateOf(order);
  const receiveAgain = { label: "Receive it again", act: receiveOrder };
  switch (order.delivery.state) {
    case "ACK":
      return { step: 2, headline, text: "That is the loss that one transaction for both prevents.", next: again };
    case "REJECTED":
      return { step: 2, headline, text: `To bring it back, show the queue ${orders.name} below.`, next: again };
    case "RECEIVED":
      if (isEmbedded()) return { step: 1, headline, text: "A restart also erases the embedded broker's messages.", next: again };
      return { step: 1, headline, text: "Unless it was acked, the broker offers it again.", next: receiveAgain };
    default:
      return { step: 1, headline, text: "A message that was not acked is offered again.", next: receiveAgain };
  }
}

/** @returns {Scene} */
export function currentScene() {
  const { sent, order, opened } = run;
  if (!sent) {
    return {
      step: 0,
      headline: "Ack first, and a crash loses the order. Send first, and a failed job leaves its invoice behind.",
      text: `A transaction makes the two one step. Try it in six clicks, on this gateway's queues ${orders.name} and ${invoices.name}.`,
      next: { label: "Send an order", act: sendOrder },
    };
  }
  if (!order) {
    return {
      step: 1,
      headline: "The order is sent.",
      text: "Now be the worker. Receiving only leases a message: if you vanish, it is offered again.",
      next: { label: "Receive it", act: receiveOrder },
    };
  }
  const scene = opened && transactionScene(order, opened);
  if (scene) return scene;
  if (!isLeased(order)) return settledScene(order);
  // After an outcome, the order's own report follows in a moment.
  if (order.trust === "stale" || (hasOutcome(opened) && order.delivery.transaction === opened?.transaction.id)) {
    return { step: 2, headline: "The gateway has not said where the order stands.", text: "This page keeps asking.", next: askAgain };
  }
  const aborted = opened?.transaction.state === "ABORTED";
  return {
    step: 2,
    headline: aborted
      ? "Aborted: no invoice appeared, and the order is still yours."
      : "The order is yours, for as long as its lease lasts.",
    text: aborted
      ? "“acknowledged” is false again, as if nothing had happened. Try once more, and commit this time."
      : "Two things must now happen together: the order is acked, and its invoice is sent.",
    next: { label: "Open a transaction", act: openAndWatch },
  };
}
