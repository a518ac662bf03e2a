// Pieces that both the guide and the workbench show.

/** @import { Delivery, Transaction } from "../types.js" */
/** @import { Held } from "./store.js" */
import { element } from "./dom.js";
import { store } from "./store.js";

/** @typedef {"live" | "pending" | "good" | "bad"} Tone */

/** @type {Record<Delivery["state"] | Transaction["state"], Tone | undefined>} */
export const toneOf = {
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
 * @param {Held} held
 * @returns {HTMLElement[]} its state, and whether it is acknowledged
 */
export function statusOf({ delivery: { state, acknowledged }, forgotten }) {
  if (forgotten) return [element("span", "", "The gateway no longer remembers this delivery.")];
  const ackTone = state === "RECEIVED" ? "pending" : "good";
  return [
    element("span", "", "state ", badge(state, toneOf[state])),
    element("span", "", "acknowledged ", badge(String(acknowledged), acknowledged ? ackTone : undefined)),
  ];
}

/**
 * @param {HTMLElement} list
 * @param {Transaction | undefined} transaction
 * @returns {void}
 */
export function setOperations(list, transaction) {
  list.dataset.state = transaction?.state ?? "";
  list.replaceChildren(
    ...(transaction?.operations ?? []).map(({ op, queue, topic, delivery = "", requeue }) => {
      const source = store.deliveries.get(delivery)?.source.name;
      const subject = op === "send" ? `to ${queue ?? `topic ${topic}`}` : source ? `from ${source}` : delivery;
      return element("li", "", element("code", "", op), " ", subject, requeue === false ? ", to its dead letters" : "");
    }),
  );
}
