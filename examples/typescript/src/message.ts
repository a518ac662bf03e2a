import type { Schemas } from "./gateway.js";

/** A delivery, and the fields of its JSON body. */
export class Message {
  /** The body's fields, if it is a JSON object. JSON.parse rounds integers above 2^53: `delivery.body` keeps them. */
  readonly fields: Record<string, unknown> | undefined;

  constructor(readonly delivery: Schemas["Delivery"]) {
    this.fields = delivery.encoding === "utf8" ? parseObject(delivery.body ?? "") : undefined;
  }

  /** Looks name up on the delivery first, then in the body. Failing those, `keys` and `items` list the body. */
  get(name: string): unknown {
    const delivery: Record<string, unknown> = this.delivery;
    if (Object.hasOwn(delivery, name)) return delivery[name];
    if (!this.fields) return undefined;
    if (Object.hasOwn(this.fields, name)) return this.fields[name];
    if (name === "keys") return Object.keys(this.fields);
    if (name === "items") return Object.entries(this.fields);
    return undefined;
  }
}

function parseObject(text: string): Record<string, unknown> | undefined {
  try {
    const value: unknown = JSON.parse(text);
    return typeof value === "object" && value !== null && !Array.isArray(value) ? { ...value } : undefined;
  } catch {
    return undefined;
  }
}
