// One queue: its counts, a look at its messages, and what an operator can do with them.

/** @import { Message, QueueState } from "../types.js" */
import { Failure, requestJSON } from "./api.js";
import { timeOfDay } from "./clock.js";
import { mostMoved, moveChosen, moveFirst, reach } from "./dead-letters.js";
import { DepthPlot } from "./depth-plot.js";
import { element, find, Parts, plural, setChildren, setFacts, setText } from "./dom.js";
import { factsOf, previewOf } from "./message.js";
import { pause } from "./pointer.js";
import { onPress } from "./problems.js";
import { confirm } from "./question.js";
import { offers, store } from "./store.js";
import { setPreview, setTone } from "./views.js";

const countInterval = 2000;
// RabbitMQ logs an error each time that it is asked for a queue that is missing or forbidden.
const refusedInterval = 30_000;

export class QueueView extends Parts {
  /** @type {QueueState | Failure | undefined} */
  #counts;
  /** While RabbitMQ shows messages it does not count them as ready, so a count that overlaps a look is too low. */
  #lookEndedAt = 0;
  #plot;
  #origin;

  /**
   * @param {string} name
   * @param {QueueView} [origin] the queue whose dead letters these are
   */
  constructor(name, origin) {
    super("#queue-template");
    this.name = name;
    this.#origin = origin;
    this.#plot = new DepthPlot(find("path", SVGPathElement, this.root), this.part("scale"));
    this.root.id = origin ? "dead-letters" : "queue-messages";
    setText(this.part("role"), origin ? "Dead letters" : "Messages");
    setText(this.part("name"), name);
    onPress(this.part("look"), () => this.#look());
    onPress(this.part("purge"), () => this.#purge());
    onPress(this.part("move-first"), () => this.#moveBack(1));
    onPress(this.part("move-all"), () => this.#moveAll());
  }

  /** @returns {Promise<number>} the milliseconds until it is worth counting again */
  async count() {
    if (!offers("queues")) return countInterval;
    const askedAt = performance.now();
    try {
      /** @type {QueueState} */
      const counts = await requestJSON({ method: "GET", path: ["queues", this.name], background: true });
      if (askedAt < this.#lookEndedAt) return countInterval;
      this.#counts = counts;
      if (counts.ready !== undefined) this.#plot.add(counts.ready);
      return countInterval;
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      this.#counts = error;
      return error.problem?.retryable === false ? refusedInterval : countInterval;
    }
  }

  /** @returns {QueueState | undefined} */
  get #state() {
    return this.#counts instanceof Failure ? undefined : this.#counts;
  }

  /** @returns {boolean} */
  get #missing() {
    return this.#counts instanceof Failure && this.#counts.problem?.code === "queue_not_found";
  }

  /**
   * A subscription's dead letters are in "topic:subscription.dlq". To move them to a queue of that name would hide them.
   * @returns {string | undefined} where they can go back to
   */
  get #home() {
    const origin = this.#origin;
    return origin && (!origin.name.includes(":") || origin.#state) ? origin.name : undefined;
  }

  /** @returns {string} */
  #describeCounts() {
    if (this.#missing) return this.#origin ? "None. The first dead letter creates this queue." : "This queue does not exist.";
    if (!(this.#counts instanceof Failure)) return "";
    return `It cannot be counted: ${this.#counts.reason}`;
  }

  /** @returns {void} */
  render() {
    const state = this.#state;
    /** @type {[string, number | undefined][]} */
    const counts = [
      ["ready", state?.ready],
      ["leased", state?.leased],
      ["consumers", state?.consumers],
    ];
    setChildren(
      this.part("counts"),
      counts.flatMap(([name, count]) =>
        count === undefined ? [] : [element("span", "", element("strong", "", count.toLocaleString("en")), " ", name)],
      ),
    );
    setText(this.part("trouble"), this.#describeCounts());
    this.#plot.render();
    this.show("figures", offers("queues"));
    this.show("plot", !this.#missing);
    this.show("look", offers("look") && !this.#missing);
    this.show("purge", offers("queues") && !this.#missing);
    const movable = this.#home !== undefined && !this.#missing;
    this.show("move-all", movable);
    // Where they can be looked at, each has a button of its own.
    this.show("move-first", movable && !offers("look"));
    this.show("homeless", this.#origin !== undefined && !this.#home && !this.#missing);
  }

  /**
   * @param {Message} message
   * @param {number} place from 0
   * @returns {HTMLElement}
   */
  #rowOf(message, place) {
    const row = new Parts("#message-template");
    setPreview(row.part("body"), previewOf(message));
    setFacts(row.part("facts"), factsOf(message));
    const { "dead-letter-reason": reason, "dead-letter-attempts": attempts, "dead-letter-time": time } = message.headers;
    row.show("death", this.#origin !== undefined);
    setText(row.part("reason"), reason ?? "No reason is recorded");
    setText(row.part("when"), [attempts && `attempt ${attempts}`, time && timeOfDay(time)].filter(Boolean).join(", "));
    const home = this.#home;
    row.show("move", home !== undefined && !message.body_unavailable && place < reach());
    onPress(row.part("move"), async () => {
      if (home === undefined) return;
      const ending = await moveChosen(this.name, home, message);
      setText(row.part("moved"), ending);
      setTone(row.part("moved"), ending === "moved back" ? "good" : "pending");
      // The row stays, so that no other takes its place under the pointer.
      row.show("move", false);
      row.show("moved", true);
    });
    return row.root;
  }

  /**
   * Only when the user asks, since a look can count as a delivery.
   * @returns {Promise<void>}
   */
  async #look() {
    this.#lookEndedAt = Number.POSITIVE_INFINITY;
    /** @type {{messages: Message[]}} */
    const { messages } = await requestJSON({ method: "GET", path: ["queues", this.name, "messages"] }).finally(() => {
      this.#lookEndedAt = performance.now();
    });
    const list = this.part("messages");
    const replacing = list.hasChildNodes();
    list.replaceChildren(...messages.map((message, place) => this.#rowOf(message, place)));
    if (replacing) list.querySelectorAll("button").forEach(pause);
    const found = messages.length > 0 ? `${plural(messages.length, "message")} from its head, as seen` : "No message was waiting";
    setText(this.part("result"), `${found} at ${timeOfDay(Date.now())}. Leased and delayed ones are not shown.`);
  }

  /** @returns {void} */
  #forgetLook() {
    setText(this.part("result"), "");
    this.part("messages").replaceChildren();
  }

  /** @returns {string} such as " (3 at the last count)" */
  #lastCount() {
    const ready = this.#state?.ready;
    return ready === undefined ? "" : ` (${ready.toLocaleString("en")} at the last count)`;
  }

  /** @returns {Promise<void>} */
  async #purge() {
    const text = [`Every message that is waiting in it${this.#lastCount()} is discarded for good. Leased and delayed messages stay.`];
    if (!(await confirm({ title: `Purge ${this.name}?`, text, verb: "Purge" }))) return;
    this.#forgetLook();
    /** @type {{purged: number}} */
    const { purged } = await requestJSON({ method: "DELETE", path: ["queues", this.name, "messages"] });
    setText(this.part("result"), `Discarded ${plural(purged, "message")}.`);
  }

  /** @returns {Promise<void>} */
  async #moveAll() {
    const text = [
      `Every dead letter${this.#lastCount()} goes to the end of ${this.#home}, with ${store.broker?.limits.max_attempts} fresh attempts.`,
    ];
    if (await confirm({ title: `Move all of ${this.name} back?`, text, verb: "Move all back" })) await this.#moveBack(mostMoved);
  }

  /**
   * @param {number} max
   * @returns {Promise<void>}
   */
  async #moveBack(max) {
    const home = this.#home;
    if (home === undefined) return;
    this.#forgetLook();
    const moved = await moveFirst(this.name, home, max);
    setText(
      this.part("result"),
      `Moved ${plural(moved, "message")} to ${home}.${moved === mostMoved ? " That is the most at a time." : ""}`,
    );
  }
}
