// The form that sends a message, at once or in the open transaction.

/** @import { Outgoing } from "./actions.js" */
import { send } from "./actions.js";
import { Failure } from "./api.js";
import { find, setVisible } from "./dom.js";
import { onSubmit } from "./problems.js";
import { onChange, openTransaction } from "./store.js";

const form = find("#send-form", HTMLFormElement);
const kind = find("#send-kind", HTMLSelectElement);
const name = find("#send-name", HTMLInputElement);
const text = find("#send-body", HTMLTextAreaElement);
const file = find("#send-file", HTMLInputElement);
const headers = find("#send-headers", HTMLTextAreaElement);
const sendNow = find("#send-now", HTMLButtonElement);
const sendStaged = find("#send-staged", HTMLButtonElement);
const result = find("#send-result", HTMLElement);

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
    const [, header, value = ""] = /^ *([\w!#$%&'*+.^`|~-]+) *:[ \t]*([^\x00-\x1f\x7f]*?)[ \t]*$/.exec(line) ?? [];
    if (!header) {
      throw new Failure(`Header line ${index + 1} cannot be sent`, "Write name: value, with no space in the name and no control character.");
    }
    // fetch would join the two values with a comma.
    if (read.has(header.toLowerCase())) throw new Failure(`The header ${header} is there twice`, "A message has one value for each header.");
    read.set(header.toLowerCase(), value);
  }
  return [...read];
}

/** @returns {void} */
export function startSendPanel() {
  const showBodyField = () => {
    file.hidden = format() !== "file";
    text.hidden = !file.hidden;
  };
  form.addEventListener("change", showBodyField);
  showBodyField();

  onSubmit(form, async (pressed) => {
    result.textContent = "";
    const transaction = pressed === sendStaged ? openTransaction()?.id : undefined;
    if (pressed === sendStaged && !transaction) throw new Failure("No transaction is open", "Nothing was sent.");
    const id = await send({ to: [kind.value, name.value], headers: readHeaders(), ...readBody() }, transaction);
    result.textContent = transaction ? `Added to ${transaction}, as message ${id}.` : `The broker confirmed message ${id}.`;
  });
  onChange(() => setVisible(sendStaged, openTransaction() !== undefined, sendNow));
}
