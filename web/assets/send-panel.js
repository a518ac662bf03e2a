// The form that sends a message, at once or in the open transaction.

/** @import { Outgoing } from "./actions.js" */
/** @import { Opened } from "./store.js" */
import { send } from "./actions.js";
import { Failure } from "./api.js";
import { find, setText, setVisible } from "./dom.js";
import { pause } from "./pointer.js";
import { onSubmit } from "./problems.js";
import { offers, onChange, openTransaction } from "./store.js";

const form = find("#send-form", HTMLFormElement);
const kind = find("#send-kind", HTMLSelectElement);
const name = find("#send-name", HTMLInputElement);
const routingKey = find("#send-key", HTMLInputElement);
const delay = find("#send-delay", HTMLInputElement);
const text = find("#send-body", HTMLTextAreaElement);
const file = find("#send-file", HTMLInputElement);
const headers = find("#send-headers", HTMLTextAreaElement);
const sendNow = find("#send-now", HTMLButtonElement);
const sendStaged = find("#send-staged", HTMLButtonElement);
const result = find("#send-result", HTMLElement);

/** @type {Opened | undefined} the transaction that the result speaks of */
let addedTo;

/** @returns {string} */
function format() {
  return find("[name=format]:checked", HTMLInputElement, form).value;
}

/** @returns {Pick<Outgoing, "body" | "contentType">} */
function readBody() {
  if (format() === "text") return { body: text.value, contentType: "text/plain; charset=utf-8" };
  if (format() === "file") {
    const chosen = file.files?.[0];
    if (!chosen) throw new Failure("No file is chosen", "Choose the file whose bytes are to be the message.");
    return { body: chosen, contentType: chosen.type || "application/octet-stream" };
  }
  try {
    // Only a check: what is sent is the text as it was typed.
    JSON.parse(text.value);
  } catch (error) {
    throw new Failure("That is not JSON", `${error instanceof Error ? error.message : error}. Correct it, or send it as text.`);
  }
  return { body: text.value, contentType: "application/json" };
}

/** @returns {[string, string][]} */
function readHeaders() {
  /** @type {Map<string, string>} */
  const read = new Map();
  for (const [index, line] of headers.value.split("\n").entries()) {
    if (line.trim() === "") continue;
    const [, header, value = ""] = /^ *([\w!#$%&'*+.^`|~-]+) *:[ \t]*(\P{Cc}*?)[ \t]*$/u.exec(line) ?? [];
    if (!header) {
      throw new Failure(
        `Header line ${index + 1} cannot be sent`,
        "Write name: value, with no space in the name and no control character.",
      );
    }
    // fetch would join the two values with a comma.
    if (read.has(header.toLowerCase()))
      throw new Failure(`The header ${header} is there twice`, "A message has one value for each header.");
    read.set(header.toLowerCase(), value);
  }
  return [...read];
}

/** @returns {string | undefined} */
function readDelay() {
  return (offers("delay") && delay.value.trim()) || undefined;
}

/** @returns {Outgoing} */
function readMessage() {
  const key = kind.value === "exchanges" ? routingKey.value : "";
  return { to: [kind.value, name.value], routingKey: key || undefined, delay: readDelay(), headers: readHeaders(), ...readBody() };
}

/**
 * @param {HTMLElement} pressed
 * @returns {Promise<void>}
 */
async function submit(pressed) {
  setText(result, "");
  const opened = pressed === sendStaged ? openTransaction() : undefined;
  if (pressed === sendStaged && !opened) throw new Failure("No transaction is open", "Nothing was sent.");
  const delayed = readDelay();
  const { message_id: id, pending } = await send(readMessage, opened);
  addedTo = opened;
  if (opened) setText(result, `Added to ${opened.transaction.id}, as message ${id}.`);
  else if (delayed) setText(result, `The ledger took message ${id}, to send after ${delayed}.`);
  else if (pending) setText(result, `The ledger took message ${id}. The outbox shows it until the broker has confirmed it.`);
  else setText(result, `The broker confirmed message ${id}.`);
}

/** @returns {void} */
function render() {
  const exchange = find("[value=exchanges]", HTMLOptionElement, kind);
  exchange.hidden = exchange.disabled = !offers("exchanges");
  find("#send-key-field", HTMLElement).hidden = kind.value !== "exchanges";
  find("#send-delay-field", HTMLElement).hidden = !offers("delay");
  file.hidden = format() !== "file";
  text.hidden = !file.hidden;
  setText(sendNow, readDelay() ? "Send later" : "Send now");
  // An Enter that was meant for the transaction would now send at once.
  if (!sendStaged.hidden && !openTransaction()) pause(sendNow);
  setVisible(sendStaged, openTransaction() !== undefined, sendNow);
  // Enter presses the form's first submit button, which should be this one whenever it is there.
  sendStaged.type = sendStaged.hidden ? "button" : "submit";
  if (addedTo && addedTo !== openTransaction()) {
    addedTo = undefined;
    setText(result, "");
  }
}

/** @returns {void} */
export function startSendPanel() {
  onSubmit(form, submit);
  form.addEventListener("input", render);
  form.addEventListener("change", render);
  onChange(render);
}
