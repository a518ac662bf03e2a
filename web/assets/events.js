// Reads server-sent events from a fetch, because EventSource cannot send an Authorization header.

// Above the gateway's default limit on an answer, with room for JSON's escapes.
const longestEvent = 128 * 1024 * 1024;

/**
 * @param {ReadableStream<Uint8Array<ArrayBuffer>>} body
 * @returns {AsyncGenerator<{name: string, data: string}>}
 */
export async function* readEvents(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let partial = "";
  let name = "message";
  let data = "";
  try {
    for (;;) {
      const { done, value } = await reader.read();
      if (done) return;
      const lines = value.split("\n");
      lines[0] = partial + lines[0];
      partial = lines.pop() ?? "";
      for (const line of lines) {
        if (line.startsWith("event:")) name = line.slice("event:".length).trim();
        if (line.startsWith("data:")) data += `${line.slice("data:".length)}\n`;
        if (line !== "" && line !== "\r") continue;
        if (data) yield { name, data };
        name = "message";
        data = "";
      }
      if (partial.length + data.length > longestEvent) throw new RangeError("an event is too large for this page");
    }
  } finally {
    // A stream that nobody reads would go on leasing messages.
    reader.cancel().catch(() => {});
  }
}
