// Carries the work in hand over a reload, in the tab's own storage. It saves ids and states, never a body, a header or
// credentials, and shows nothing of it as current until the gateway has been asked again.

/** @import { Held, Opened } from "./store.js" */
import { run } from "./guide-run.js";
import { hasOutcome, isLeased, onChange, store } from "./store.js";

/**
 * @typedef {object} Saved
 * @property {Held[]} deliveries
 * @property {Opened} [opened]
 * @property {{sent: boolean, order?: Held, opened?: Opened, invoice?: Held}} run
 */

// A proxy may serve several gateways under one origin.
const key = `stompgate-work-1 ${location.pathname}`;
let saving = true;

/**
 * @param {Held} held
 * @returns {Held}
 */
function savedHeld(held) {
  const { id, message_id, state, acknowledged, transaction, attempt, redelivered, lease_expires_at } = held.delivery;
  const delivery = { id, message_id, state, acknowledged, transaction, attempt, redelivered, lease_expires_at, headers: {} };
  return { ...held, delivery, preview: undefined, trust: isLeased(held) ? "stale" : held.trust, asOf: 0 };
}

/**
 * @param {Opened} opened
 * @returns {Opened}
 */
function savedOpened(opened) {
  const trust = opened.trust === "current" && !hasOutcome(opened) ? "stale" : opened.trust;
  // The real reason can quote a body.
  const missing = opened.missing.map(({ what }) => ({ what, why: "it was not confirmed before the page was reloaded." }));
  return { transaction: opened.transaction, missing, trust, asOf: 0 };
}

/** @returns {void} */
function save() {
  /** @type {Saved} */
  const saved = {
    deliveries: [...store.deliveries.values()].map(savedHeld),
    opened: store.opened && savedOpened(store.opened),
    run: {
      sent: run.sent,
      order: run.order && savedHeld(run.order),
      opened: run.opened && savedOpened(run.opened),
      invoice: run.invoice && savedHeld(run.invoice),
    },
  };
  try {
    if (saving) sessionStorage.setItem(key, JSON.stringify(saved));
  } catch {
    // The browser has storage turned off. After a reload, the leases and the transaction time out.
  }
}

/** @returns {Saved | null} */
function load() {
  try {
    return JSON.parse(sessionStorage.getItem(key) ?? "null");
  } catch {
    return null;
  }
}

/** @returns {void} */
export function restoreWork() {
  const saved = load();
  if (!saved) return;
  store.deliveries = new Map(saved.deliveries.map((held) => [held.delivery.id, held]));
  store.opened = saved.opened;
  const { sent, order, opened, invoice } = saved.run;
  run.sent = sent;
  run.invoice = invoice;
  run.order = order && (store.deliveries.get(order.delivery.id) ?? order);
  run.opened = opened?.transaction.id === store.opened?.transaction.id ? store.opened : opened;
}

/** @returns {void} */
export function startSaving() {
  onChange(save);
  // A page that the browser has kept for Back would bring back older work, and credentials from before a sign-out.
  addEventListener("pagehide", () => {
    saving = false;
  });
  addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
}

/**
 * Starts the page afresh, with nothing of this user's left in it.
 * @returns {void}
 */
export function discardWork() {
  saving = false;
  try {
    sessionStorage.removeItem(key);
  } finally {
    location.reload();
  }
}
