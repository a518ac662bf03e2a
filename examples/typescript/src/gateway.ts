// The client. Its paths, parameters and bodies are typed by schema.d.ts, which `npm run generate` writes.

import createClient, { type Client } from "openapi-fetch";
import type { components, paths } from "./schema.js";

export type Gateway = Client<paths>;
export type Schemas = components["schemas"];

// Longer than a long poll, and than the gateway's --commit-timeout.
const timeout = 45_000;

export function connect(baseUrl: string, token?: string): Gateway {
  return createClient<paths>({
    baseUrl,
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    fetch: (request) => fetch(request, { signal: AbortSignal.timeout(timeout) }),
  });
}

/** The gateway's own answer that a request failed. */
export class Refusal extends Error {
  constructor(readonly problem: Schemas["Problem"]) {
    super(`${problem.code}: ${problem.detail}`);
  }
}

/** Gives a successful answer's data, or throws: a Refusal if the gateway answered, another error if it did not. */
export async function unwrap<Data>(
  call: Promise<{ data?: Data; error?: Schemas["Problem"]; response: Response }>,
): Promise<Data> {
  const { data, error, response } = await call;
  if (data !== undefined) return data;
  if (error && response.headers.get("Content-Type")?.startsWith("application/problem+json")) throw new Refusal(error);
  throw new Error(`unexpected answer: ${response.status}`);
}
