// One delivery, with the buttons that settle it.

/** @import { Held, Opened } from "./store.js" */
import { actOn, fetchBody } from "./actions.js";
import { countdown } from "./clock.js";
import { element, Parts, setChildren, setFacts, setText } from "./dom.js";
import { factsOf, fileNameOf } from "./message.js";
import { pause } from "./pointer.js";
import { onPress } from "./problems.js";
import { prompt } from "./question.js";
import { isLeased, openTransaction, store } from "./store.js";
import { setPreview, statusOf } from "./views.js";

/**
 * @param {Held} held
 * @returns {Promise<void>}
 */
async function saveBody(held) {
  const link = element("a", "");
  link.href = URL.createObjectURL(await fetchBody(held));
  link.download = fileNameOf(held.delivery);
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 10_000);
}

/**
 * @param {Held} held
 * @param {Opened | undefined} opened
 * @returns {Promise<void>}
 */
async function nackWithDelay(held, opened) {
  const text = [`The message is offered again after the delay, as a further attempt. The longest is ${store.broker?.limits.max_lease}.`];
  const delay = await prompt(
    { title: "Nack with a delay", text, verb: opened ? "Add to transaction" : "Nack" },
    "Delay, such as 30s or 5m",
    "30s",
  );
  if (delay !== undefined) await actOn(held, "nack", { delay }, opened);
}

/**
 * @param {Held} held
 * @returns {string} what stands in place of the buttons, if they are of no use
 */
function endingOf({ delivery, trust, lapsed, preview }) {
  switch (delivery.state) {
    case "RECEIVED":
      if (trust === "forgotten") return "The gateway no longer knows this delivery, as after a restart.";
      return preview ? "" : "Asking the gateway for it…";
    case "ACK":
      return "It has left its queue.";
    case "REQUEUED":
      return "It was given back, to be offered again.";
    case "REJECTED":
      return "It was dead-lettered.";
    case "EXPIRED":
      return lapsed ? "Its lease ended before it was settled." : "Its lease ended early, as when the link to the broker breaks.";
    case "UNKNOWN":
      return "The gateway cannot tell whether its ack took effect.";
  }
}

export class DeliveryCard extends Parts {
  /** @type {Opened | undefined} the transaction that its buttons add to */
  #opened;
  #held;

  /** @param {Held} held */
  constructor(held) {
    super("#delivery-template");
    this.#held = held;
    setText(this.part("source"), held.source.name);
    setText(this.part("attempt"), `attempt ${held.delivery.attempt}`);
    onPress(this.part("ack"), () => actOn(held, "ack", {}, this.#opened));
    onPress(this.part("nack"), () => actOn(held, "nack", {}, this.#opened));
    onPress(this.part("delay"), () => nackWithDelay(held, this.#opened));
    onPress(this.part("reject"), () => actOn(held, "nack", { requeue: "false" }, this.#opened));
    onPress(this.part("extend"), () => actOn(held, "extend", { lease: held.lease }));
    onPress(this.part("save"), () => saveBody(held));
  }

  /**
   * @param {Opened | undefined} opened
   * @returns {void}
   */
  render(opened) {
    // A press that was meant for the transaction would now take effect alone. A finger gives no sign of where it is heading.
    if (this.#opened && !openTransaction()) this.root.querySelectorAll(".staged").forEach(pause);
    this.#opened = opened;
    const held = this.#held;
    const { delivery, source } = held;
    const ending = endingOf(held);
    this.root.dataset.state = delivery.state;
    setPreview(this.part("body"), held.preview);
    setFacts(this.part("facts"), [["Delivery id", delivery.id], ...factsOf(delivery)]);
    const owner = delivery.transaction ? [element("span", "", "in ", element("code", "", delivery.transaction))] : [];
    setChildren(this.part("status"), [...statusOf(held), ...owner]);
    setText(this.part("lease"), isLeased(held) && held.trust === "current" ? `lease ends in ${countdown(delivery.lease_expires_at)}` : "");

    setText(this.part("ending"), ending);
    // Buttons that go keep their room, so that the cards below stay where they are.
    this.offer("extend", !ending);
    this.offer("save", !ending && !delivery.body_unavailable);
    for (const name of ["ack", "nack", "delay", "reject"]) {
      this.offer(name, !ending && !delivery.transaction);
      this.part(name).classList.toggle("staged", opened !== undefined);
    }
    // A dead letter has nowhere further to go.
    this.show("reject", source.path[0] !== "queues" || !source.name.endsWith(".dlq"));
  }

  /**
   * @param {string} name
   * @param {boolean} offered
   * @returns {void}
   */
  offer(name, offered) {
    const button = this.part(name);
    if (!offered && button === document.activeElement) this.root.focus({ preventScroll: true });
    button.style.visibility = offered ? "" : "hidden";
  }
}
