// The page's view of the API. schema.d.ts is generated from api/openapi.yaml, so a change there fails the page's type check.
import type { components } from "./schema.js";

export type Broker = components["schemas"]["Broker"];
export type Delivery = components["schemas"]["Delivery"];
export type Message = components["schemas"]["Message"];
export type OutboxChange = components["schemas"]["OutboxChange"];
export type OutboxPage = components["schemas"]["OutboxPage"];
export type OutboxSend = components["schemas"]["OutboxSend"];
export type Problem = components["schemas"]["Problem"];
export type QueueState = components["schemas"]["QueueState"];
export type SendResult = components["schemas"]["SendResult"];
export type Transaction = components["schemas"]["Transaction"];
