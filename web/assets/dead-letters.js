// Moves dead letters back to their queue.

/** @import { Delivery, Message, Transaction } from "../types.js" */
import { humanPace, newId } from "./actions.js";
import { Failure, request, requestJSON } from "./api.js";
import { plural } from "./dom.js";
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

/**
 * Senders can give two messages one id, and one message can be dead-lettered twice.
 * @param {Delivery} delivery
 * @param {Message} message
 * @returns {boolean}
 */
function isSame(delivery, message) {
  const time = "dead-letter-time";
  return delivery.message_id === message.message_id && delivery.headers[time] === message.headers[time] && delivery.body === message.body;
}

/**
 * The API's move takes the first message, whichever that is by now. So this receives until it has the chosen one, and
 * commits that one's ack and copy with a nack for each of the others. A dead letter's attempts are unlimited.
 * @param {string} from
 * @param {string} to
 * @param {Message} chosen
 * @returns {Promise<void>}
 */
export async function moveChosen(from, to, chosen) {
  const id = newId("move");
  const { max_receive = 1, max_operations = 2 } = store.broker?.limits ?? {};
  const most = Math.min(mostSearched, max_operations - 1);
  const lease = humanPace();
  await request({ method: "POST", path: ["transactions"], body: JSON.stringify({ id, timeout: lease }) });
  try {
    /** @type {string[]} */
    const taken = [];
    /** @type {Delivery | undefined} */
    let found;
    while (!found && taken.length < most) {
      const query = { max: String(Math.min(10, max_receive, most - taken.length)), wait: "1s", lease, transaction: id };
      /** @type {{deliveries: Delivery[]}} */
      const { deliveries } = await requestJSON({ method: "POST", path: ["queues", from, "receive"], query });
      if (deliveries.length === 0) break;
      taken.push(...deliveries.map((delivery) => delivery.id));
      found = deliveries.find((delivery) => isSame(delivery, chosen));
    }
    if (!found)
      throw new Failure(
        "That dead letter was not found",
        `It is no longer among the first of ${from}, or someone has it leased. Nothing moved.`,
      );

    const moving = found.id;
    const operations = [
      ...taken.map((delivery) => ({ op: delivery === moving ? "ack" : "nack", delivery })),
      { op: "send", queue: to, copy: moving },
    ];
    const body = JSON.stringify({ operations, operation_count: operations.length });
    /** @type {Transaction} */
    const { unsettled } = await requestJSON({ method: "POST", path: ["transactions", id, "commit"], body });
    if (unsettled.includes(moving))
      throw new Failure("It may now be in both queues", `Its copy is in ${to}, but the broker did not confirm its ack.`);
  } catch (error) {
    // If the commit has begun this is refused, and changes nothing.
    await request({ method: "DELETE", path: ["transactions", id], query: { release: "true" } }).catch(() => {});
    throw error;
  }
}
