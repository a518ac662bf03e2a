// Describes a message, whether it is leased or only looked at.

/** @import { Delivery, Message } from "../types.js" */

/**
 * @typedef {object} Preview
 * @property {string} text the body, or a description of it
 * @property {boolean} exact the text is the whole body
 * @property {boolean} large the body is too much to fetch again and again
 */

const longestPreview = 16 * 1024;

// A browser runs a saved HTML or SVG file when it is opened, so those are saved as plain text.
/** @type {[RegExp, string][]} */
const extensions = [
  [/[/+]json$/, "json"],
  [/^text\/csv$/, "csv"],
  [/^text\/|[/+]xml$/, "txt"],
  [/^image\/png$/, "png"],
  [/^image\/jpeg$/, "jpg"],
  [/^application\/pdf$/, "pdf"],
];

/**
 * The body is shown as it came and never parsed, which would round a number such as 9007199254740993.
 * @param {Delivery | Message} message
 * @returns {Preview}
 */
export function previewOf({ body = "", encoding, body_unavailable }) {
  const large = body.length > longestPreview;
  if (body_unavailable) return { text: "The broker has a body for this message, but does not deliver it over STOMP", exact: false, large };
  if (body === "") return { text: "An empty body", exact: false, large };
  if (encoding === "base64") {
    const bytes = (body.length / 4) * 3 - (body.slice(-2).split("=").length - 1);
    return { text: `${bytes.toLocaleString("en")} bytes that are not text`, exact: false, large };
  }
  if (!large) return { text: body, exact: true, large };
  // A plain slice would keep the whole body in memory.
  return { text: `${structuredClone(body.slice(0, longestPreview))}\n… cut short here.`, exact: false, large };
}

/**
 * @param {Delivery | Message} message
 * @returns {[string, string | number | undefined][]}
 */
export function factsOf(message) {
  // A typed number is in "headers" too, where its digits are exact.
  const typed = Object.entries(message.typed_headers ?? {}).filter(([name]) => !Object.hasOwn(message.headers, name));
  return [
    ["Message id", message.message_id],
    ["Content type", message.content_type],
    ["Correlation id", message.correlation_id],
    ["Reply to", message.reply_to],
    ["Group", message.group],
    ["Priority", message.priority],
    ["Exchange", message.exchange],
    ["Routing key", message.routing_key],
    ...Object.entries(message.headers),
    ...typed.map(/** @returns {[string, string]} */ ([name, value]) => [name, JSON.stringify(value)]),
  ];
}

/**
 * @param {Delivery} delivery
 * @returns {string} a name for its body as a file
 */
export function fileNameOf({ message_id, content_type = "" }) {
  const type = content_type.replace(/;.*/, "").trim().toLowerCase();
  const extension = extensions.find(([pattern]) => pattern.test(type))?.[1] ?? "bin";
  return `${message_id.replace(/[^\w-]+/g, "_").slice(0, 100) || "message"}.${extension}`;
}

/**
 * @param {{queue?: string, topic?: string, exchange?: string, routing_key?: string}} send
 * @returns {string}
 */
export function destinationOf({ queue, topic, exchange, routing_key }) {
  if (exchange !== undefined) return `exchange ${exchange}${routing_key ? `, key ${routing_key}` : ""}`;
  return queue ?? `topic ${topic}`;
}
