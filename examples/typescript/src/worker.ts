// Turns each message of the queue orders into an invoice and a shipment, or into neither.
// It reads the gateway's address from GATEWAY_URL, and a token, if one is needed, from GATEWAY_TOKEN.

import { setTimeout as sleep } from "node:timers/promises";
import { connect, unwrap } from "./gateway.js";
import { Message } from "./message.js";
import { type Transaction, transact } from "./transaction.js";

/** A failure that no further attempt would mend. */
class BadOrder extends Error {}

const gateway = connect(process.env.GATEWAY_URL || "http://127.0.0.1:8080", process.env.GATEWAY_TOKEN);

async function fulfil(transaction: Transaction, order: Message): Promise<void> {
  // The id is derived from the order's, so that a receiver can recognise the repeat that at-least-once allows.
  const send = (queue: string, body: string): Promise<void> =>
    transaction.send({ queue, body, content_type: "application/json", message_id: `${queue}:${order.get("message_id")}` });

  if (!order.fields) throw new BadOrder("bad order: it is not a JSON object");
  await transaction.ack(order);
  // The order's own text keeps every digit, which parsing and printing it would not.
  await send("invoices", `{"invoice_for":${order.get("body")}}`);
  const address = order.get("address");
  if (typeof address !== "string") throw new BadOrder("bad order: it has no address");
  await send("shipments", JSON.stringify({ ship_to: address }));
}

/** Leaves an order that it could not settle to its lease, at whose end it is offered again. */
async function handleNext(): Promise<void> {
  const { deliveries } = await unwrap(
    gateway.POST("/v1/queues/{queue}/receive", { params: { path: { queue: "orders" }, query: { wait: "20s" } } }),
  );
  for (const delivery of deliveries) {
    try {
      await transact(gateway, (transaction) => fulfil(transaction, new Message(delivery)));
      console.log(`committed ${delivery.message_id}`);
    } catch (error) {
      if (!(error instanceof BadOrder)) throw error;
      const params = { path: { id: delivery.id }, query: { requeue: false, reason: error.message } };
      await unwrap(gateway.POST("/v1/deliveries/{id}/nack", { params }));
      console.log(`rejected ${delivery.message_id}: ${error.message}`);
    }
  }
}

for (;;) {
  try {
    await handleNext();
  } catch (error) {
    console.error(String(error));
    await sleep(1000);
  }
}
