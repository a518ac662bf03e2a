// One delivery, with the buttons that settle it.

/** @import { Held } from "./store.js" */
import { actOn, fetchBody } from "./actions.js";
import { countdown } from "./clock.js";
import { element, find, setFacts, setText, setVisible } from "./dom.js";
import { onPress } from "./problems.js";
import { isLeased } from "./store.js";
import { statusOf } from "./views.js";

const template = find("#delivery-template", HTMLTemplateElement);

/**
 * @param {Held} held
 * @returns {Promise<void>}
 */
async function saveBody(held) {
  const link = element("a", "");
  link.href = URL.createObjectURL(await fetchBody(held));
  link.download = "message.bin";
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 10_000);
}

export class DeliveryCard {
  /** @type {string | undefined} the transaction that its buttons add to */
  #transaction;
  #held;

  /** @param {Held} held */
  constructor(held) {
    this.#held = held;
    this.root = find(".delivery", HTMLElement, document.importNode(template.content, true));
    const { delivery, source, preview, lease } = held;
    this.#part("source").textContent = source.name;
    this.#part("attempt").textContent = `attempt ${delivery.attempt}`;
    this.#part("body").textContent = preview.text;
    this.#part("body").classList.toggle("described", !preview.exact);
    setFacts(this.#part("facts"), [
      ["Delivery id", delivery.id],
      ["Message id", delivery.message_id],
      ["Content type", delivery.content_type],
      ["Correlation id", delivery.correlation_id],
      ["Reply to", delivery.reply_to],
      ["Priority", delivery.priority],
      ...Object.entries(delivery.headers),
    ]);

    onPress(this.#button("ack"), () => actOn(held, "ack", { transaction: this.#transaction }));
    onPress(this.#button("nack"), () => actOn(held, "nack", { transaction: this.#transaction }));
    onPress(this.#button("reject"), () => actOn(held, "nack", { transaction: this.#transaction, requeue: "false" }));
    onPress(this.#button("extend"), () => actOn(held, "extend", { lease }));
    onPress(this.#button("save"), () => saveBody(held));
  }

  /**
   * @param {string} name
   * @returns {HTMLElement}
   */
  #part(name) {
    return find(`[data-part=${name}]`, HTMLElement, this.root);
  }

  /**
   * @param {string} name
   * @returns {HTMLButtonElement}
   */
  #button(name) {
    return find(`[data-part=${name}]`, HTMLButtonElement, this.root);
  }

  /**
   * @param {string | undefined} transaction
   * @returns {void}
   */
  render(transaction) {
    this.#transaction = transaction;
    const leased = isLeased(this.#held);
    const owner = this.#held.delivery.transaction;
    this.root.dataset.state = this.#held.delivery.state;
    this.#part("status").replaceChildren(...statusOf(this.#held));
    if (owner) this.#part("status").append(element("span", "", "in ", element("code", "", owner)));
    setVisible(this.#part("actions"), leased, this.root);
    for (const name of ["ack", "nack", "reject"]) {
      setVisible(this.#button(name), !owner, this.root);
      this.#button(name).classList.toggle("staged", transaction !== undefined);
    }
    this.renderLease();
  }

  /** @returns {void} */
  renderLease() {
    const remaining = `lease ends in ${countdown(this.#held.delivery.lease_expires_at)}`;
    setText(this.#part("lease"), isLeased(this.#held) ? remaining : "");
  }
}
