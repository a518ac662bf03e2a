// Pieces that both the guide and the workbench show.

/** @import { Delivery, Transaction } from "../types.js" */
/** @import { Preview } from "./message.js" */
/** @import { Held, Opened } from "./store.js" */
import { element, setChildren } from "./dom.js";
import { destinationOf } from "./message.js";
import { hasOutcome, store } from "./store.js";

/** @typedef {"live" | "pending" | "good" | "bad"} Tone */

/** @type {Record<Delivery["state"] | Transaction["state"], Tone | undefined>} */
const tones = {
  RECEIVED: "live",
  ACK: "good",
  REQUEUED: undefined,
  REJECTED: "bad",
  EXPIRED: undefined,
  OPEN: "pending",
  COMMITTING: "pending",
  COMMITTED: "good",
  ABORTED: undefined,
  UNKNOWN: "bad",
};

/**
 * @param {HTMLElement} target
 * @param {Tone | undefined} tone
 * @returns {void}
 */
export function setTone(target, tone) {
  if (tone) target.dataset.tone = tone;
  else delete target.dataset.tone;
}

/**
 * @param {string} text
 * @param {Tone} [tone]
 * @returns {HTMLElement}
 */
export function badge(text, tone) {
  const made = element("span", "badge", text);
  setTone(made, tone);
  return made;
}

/**
 * A state that can still change is shown only while the gateway confirms it.
 * @param {Held | Opened} subject
 * @returns {[text: string, tone: Tone | undefined]}
 */
export function stateOf(subject) {
  const [state, final] =
    "delivery" in subject
      ? [subject.delivery.state, subject.delivery.state !== "RECEIVED"]
      : [subject.transaction.state, hasOutcome(subject)];
  if (final || subject.trust === "current") return [state, tones[state]];
  return [subject.trust === "stale" ? "not confirmed" : "forgotten", undefined];
}

/**
 * @param {Held} held
 * @returns {HTMLElement[]} its state, and whether it is acknowledged
 */
export function statusOf(held) {
  const { state, acknowledged } = held.delivery;
  const [text, tone] = stateOf(held);
  const status = [element("span", "", "state ", badge(text, tone))];
  const ackTone = state === "RECEIVED" ? "pending" : "good";
  if (text === state) status.push(element("span", "", "acknowledged ", badge(String(acknowledged), acknowledged ? ackTone : undefined)));
  return status;
}

/**
 * @param {HTMLElement} target
 * @param {Preview | undefined} preview
 * @returns {HTMLElement} target
 */
export function setPreview(target, preview) {
  setChildren(target, [document.createTextNode(preview?.text ?? "The page keeps no body across a reload")]);
  target.classList.toggle("described", !preview?.exact);
  return target;
}

/**
 * @param {Transaction["operations"][number]} operation
 * @returns {string}
 */
function describeOperation(operation) {
  const { op, delivery = "", requeue, delay, cancelled, redirected_to } = operation;
  const source = store.deliveries.get(delivery)?.source.name;
  return [
    op === "send" ? `to ${destinationOf(operation)}` : source ? `from ${source}` : delivery,
    requeue === false && "to its dead letters",
    delay && `after ${delay.replace(/(?<=[hm])(0[ms])+$/, "")}`,
    cancelled && "cancelled since",
    redirected_to && `redirected to ${redirected_to}`,
  ]
    .filter(Boolean)
    .join(", ");
}

/**
 * @param {HTMLElement} list
 * @param {Transaction | undefined} transaction
 * @returns {HTMLElement} list
 */
export function setOperations(list, transaction) {
  list.dataset.state = transaction?.state ?? "";
  const operations = transaction?.operations ?? [];
  setChildren(
    list,
    operations.map((operation) => element("li", "", element("code", "", operation.op), " ", describeOperation(operation))),
  );
  return list;
}
