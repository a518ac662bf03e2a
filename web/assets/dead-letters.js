// Moves dead letters back to their queue.

/** @import { Delivery, Message, Transaction } from "../types.js" */
import { newId } from "./actions.js";
import { Failure, request, requestJSON } from "./api.js";
import { plural } from "./dom.js";
import { briefWait, humanPace } from "./limits.js";
import { factsOf } from "./message.js";
import { store } from "./store.js";

/** The most that the gateway moves in one request. */
export const mostMoved = 100_000;

// A look shows ten, and a broker may have reordered them since.
const mostSearched = 50;

/**
 * @param {string} from
 * @param {string} to
 * @param {number} max
 * @returns {Promise<number>} how many moved
 */
export async function moveFirst(from, to, max) {
  try {
    /** @type {{moved: number}} */
    const { moved } = await requestJSON({
      method: "POST",
      path: ["queues", from, "move"],
      query: { to, max: String(max) },
      key: newId("move"),
    });
    return moved;
  } catch (error) {
    if (error instanceof Failure && error.problem?.moved) error.message += ` ${plural(error.problem.moved, "message")} had moved by then.`;
    throw error;
  }
}

/** @returns {number} how far into a queue moveChosen can reach, since each message that it passes takes an operation */
export function reach() {
  return Math.min(mostSearched, (store.broker?.limits.max_operations ?? 0) - 1);
}

/**
 * Senders can give two messages one id, so all else must match too.
 * @param {Delivery | Message} message
 * @returns {string} all of it but its id
 */
function contentOf(message) {
  return JSON.stringify([message.body, factsOf({ ...message, message_id: "" }).sort()]);
}

/**
 * Receives into a transaction until it has the chosen message, or can reach no further.
 * @param {string} from
 * @param {Message} chosen
 * @param {string} transaction
 * @returns {Promise<{taken: string[], found: string | undefined}>} ids of deliveries
 */
async function search(from, chosen, transaction) {
  const content = contentOf(chosen);
  /** @type {string[]} */
  const taken = [];
  /** @type {string | undefined} */
  let alike;
  while (taken.length < reach()) {
    const max = Math.min(10, store.broker?.limits.max_receive ?? 1, reach() - taken.length);
    const query = { max: String(max), wait: briefWait(), lease: humanPace(), transaction };
    /** @type {{deliveries: Delivery[]}} */
    const { deliveries } = await requestJSON({ method: "POST", path: ["queues", from, "receive"], query });
    if (deliveries.length === 0) break;
    taken.push(...deliveries.map(({ id }) => id));
    for (const delivery of deliveries.filter((other) => contentOf(other) === content)) {
      if (delivery.message_id === chosen.message_id) return { taken, found: delivery.id };
      alike ??= delivery.id;
    }
  }
  // What RabbitMQ itself dead-lettered may have no id, and then shows a new one each time. The gateway's own always have one.
  const mayLackId = store.broker?.protocol === "amqp" && !("dead-letter-time" in chosen.headers);
  return { taken, found: mayLackId ? alike : undefined };
}

/**
 * Aborts a transaction and gives its deliveries back, unless its commit has begun.
 * @param {string} id
 * @returns {Promise<Transaction | undefined>} it, if the gateway says that it has committed
 */
async function abandon(id) {
  const refusal = await request({ method: "DELETE", path: ["transactions", id], query: { release: "true" } }).catch((error) => error);
  const transaction = refusal instanceof Failure ? refusal.problem?.transaction : undefined;
  return transaction?.state === "COMMITTED" ? transaction : undefined;
}

/**
 * The API's move takes the first message, whichever that is by now. So this receives until it has the chosen one, and
 * commits that one's ack and copy with a nack for each of the others. A dead letter's attempts are unlimited.
 * @param {string} from
 * @param {string} to
 * @param {Message} chosen
 * @returns {Promise<"moved back" | "in the outbox" | "may be in both queues">}
 */
export async function moveChosen(from, to, chosen) {
  const id = newId("move");
  await request({ method: "POST", path: ["transactions"], body: JSON.stringify({ id, timeout: humanPace() }) });
  /** @type {Transaction | undefined} */
  let committed;
  try {
    const { taken, found } = await search(from, chosen, id);
    if (!found)
      throw new Failure("That dead letter was not found", `It has left the head of ${from}, or is leased. This press moved nothing.`);
    const operations = [
      ...taken.map((delivery) => ({ op: delivery === found ? "ack" : "nack", delivery })),
      { op: "send", queue: to, copy: found },
    ];
    const body = JSON.stringify({ operations, operation_count: operations.length });
    committed = /** @type {Transaction} */ (await requestJSON({ method: "POST", path: ["transactions", id, "commit"], body }));
  } catch (error) {
    committed = await abandon(id);
    if (!committed) throw error;
  }
  const { operations, unsettled, pending } = committed;
  if (operations.some(({ op, delivery = "" }) => op === "ack" && unsettled.includes(delivery))) return "may be in both queues";
  return pending ? "in the outbox" : "moved back";
}
