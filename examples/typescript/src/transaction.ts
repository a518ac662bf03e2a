import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { type Gateway, Refusal, type Schemas, unwrap } from "./gateway.js";
import type { Message } from "./message.js";

/** Any part of the transaction may have taken effect, but never an ack without its sends. */
export class OutcomeUnknown extends Error {}

/** An open transaction. Nothing that is added to it takes effect before the commit. */
export interface Transaction {
  ack(message: Message): Promise<void>;
  send(message: Omit<Schemas["SendOperation"], "op">): Promise<void>;
}

// The pauses between tries double from firstPause, and so add up to about 25 s.
const commitTries = 9;
const firstPause = 100;

/**
 * Runs body in a transaction. It commits if body resolves, and aborts if body throws.
 * After any error but OutcomeUnknown nothing has taken effect.
 */
export async function transact(gateway: Gateway, body: (transaction: Transaction) => Promise<void>): Promise<void> {
  // The gateway keeps the outcome of a transaction that its client has named for the whole of --retention.
  const id = randomUUID();
  await unwrap(gateway.POST("/v1/transactions", { body: { id } }));

  let count = 0;
  const add = async (operation: Schemas["Operation"]): Promise<void> => {
    // Counted even if it fails, so that a body that swallows the error cannot commit half its work.
    count++;
    await unwrap(gateway.POST("/v1/transactions/{id}/operations", { params: { path: { id } }, body: { operations: [operation] } }));
  };
  try {
    await body({
      ack: (message) => add({ op: "ack", delivery: message.delivery.id }),
      send: (message) => add({ op: "send", ...message }),
    });
  } catch (error) {
    await abort(gateway, id); // If this is lost too, the transaction's timeout aborts it.
    throw error;
  }

  try {
    await commit(gateway, id, count);
  } catch (error) {
    // An unanswered commit may have run. Only the gateway's word that it is aborted proves otherwise.
    const state = await abort(gateway, id);
    if (state === "ABORTED") throw error;
    if (state !== "COMMITTED") throw new OutcomeUnknown(`outcome unknown: transaction ${id}: ${error}`, { cause: error });
  }
}

/** Repeats the same request until the gateway gives a final answer. The gateway runs it only once. */
async function commit(gateway: Gateway, id: string, count: number): Promise<void> {
  for (let tries = 1, pause = firstPause; ; tries++, pause *= 2) {
    try {
      await unwrap(gateway.POST("/v1/transactions/{id}/commit", { params: { path: { id } }, body: { operation_count: count } }));
      return;
    } catch (error) {
      if (tries === commitTries || (error instanceof Refusal && !error.problem.retryable)) throw error;
    }
    await sleep(pause);
  }
}

/** Gives the state that the transaction is then in, if the gateway says. */
async function abort(gateway: Gateway, id: string): Promise<Schemas["TransactionState"] | undefined> {
  try {
    return (await unwrap(gateway.DELETE("/v1/transactions/{id}", { params: { path: { id } } }))).state;
  } catch (error) {
    return error instanceof Refusal ? error.problem.transaction?.state : undefined;
  }
}
