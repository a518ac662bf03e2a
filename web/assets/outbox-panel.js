// Lists the sends that wait in the ledger, and cancels or redirects them.

/** @import { OutboxChange, OutboxPage, OutboxSend } from "../types.js" */
import { Failure, requestJSON } from "./api.js";
import { timeOfDay } from "./clock.js";
import { find, Parts, plural, setRows, setText, setVisible } from "./dom.js";
import { destinationOf } from "./message.js";
import { keepAsking } from "./polling.js";
import { onPress } from "./problems.js";
import { confirm, prompt } from "./question.js";
import { changed, offers, onChange, store } from "./store.js";
import { refreshTransaction } from "./tracking.js";

const interval = 2000;
const pageSize = 20;

const panel = find("#outbox", HTMLElement);
const firstPage = find("#outbox-first", HTMLButtonElement);
const nextPage = find("#outbox-next", HTMLButtonElement);

/** @type {string | undefined} where the page that is shown starts */
let from;
/** @type {OutboxPage | undefined} nothing while it cannot be listed */
let page;
let note = "";
/** @type {Map<string, Parts>} */
const rows = new Map();

/**
 * @param {string} id
 * @returns {OutboxSend | undefined}
 */
function sendOf(id) {
  return page?.sends.find((send) => send.id === id);
}

/**
 * @param {OutboxSend} send
 * @param {string} [to] the queue that it goes to instead; without one it is cancelled
 * @returns {Promise<void>}
 */
async function change(send, to) {
  /** @type {OutboxChange} */
  const { may_have_been_sent } = await requestJSON({ method: "DELETE", path: ["outbox", send.id], query: { to } });
  const doubt = may_have_been_sent ? ` An earlier try may have reached ${destinationOf(send)}.` : "";
  setText(find("#outbox-result", HTMLElement), `Message ${send.message_id} ${to ? `goes to ${to}` : "is cancelled"}.${doubt}`);
  // An outcome records what became of its sends.
  if (store.opened) await refreshTransaction(store.opened);
}

/**
 * @param {string} id
 * @returns {Parts}
 */
function makeRow(id) {
  const row = new Parts("#outbox-template");
  onPress(row.part("cancel"), async () => {
    const send = sendOf(id);
    if (!send) return;
    const text = [`Message ${send.message_id} is discarded for good. The rest of its transaction stays committed.`];
    if (await confirm({ title: `Cancel the send to ${destinationOf(send)}?`, text, verb: "Discard the message" })) await change(send);
  });
  onPress(row.part("redirect"), async () => {
    const send = sendOf(id);
    if (!send) return;
    const text = [`Message ${send.message_id} goes to this queue instead. A delayed one keeps its time.`];
    const to = await prompt({ title: `Redirect the send to ${destinationOf(send)}`, text, verb: "Redirect" }, "Queue", "");
    if (to !== undefined) await change(send, to);
  });
  return row;
}

/** @returns {void} */
function render() {
  panel.hidden = !offers("outbox");
  const sends = page?.sends ?? [];
  const ids = sends.map(({ id }) => id);
  setRows(find("#outbox-sends", HTMLElement), rows, ids, makeRow, panel);
  for (const send of sends) {
    const row = rows.get(send.id);
    if (!row) continue;
    setText(row.part("to"), destinationOf(send));
    setText(row.part("id"), send.message_id);
    setText(row.part("due"), `due ${timeOfDay(send.due_at)}${send.tries > 0 ? `, tried ${plural(send.tries, "time")}` : ""}`);
    setText(row.part("error"), send.last_error ?? "");
  }
  setText(find("#outbox-note", HTMLElement), note);
  setVisible(firstPage, from !== undefined, panel);
  setVisible(nextPage, page?.next !== undefined, panel);
}

/** @returns {Promise<number>} */
async function list() {
  if (!offers("outbox")) return interval;
  const asked = from;
  try {
    /** @type {OutboxPage} */
    const listed = await requestJSON({ method: "GET", path: ["outbox"], query: { max: String(pageSize), from }, background: true });
    if (asked !== from) return 0;
    page = listed;
    note = listed.sends.length > 0 ? "" : `No ${from ? "more sends of yours are" : "send of yours is"} waiting.`;
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    page = undefined;
    note = `It cannot be listed: ${error.reason}`;
  }
  changed();
  return interval;
}

/** @returns {void} */
export function startOutboxPanel() {
  onPress(firstPage, async () => {
    from = undefined;
  });
  onPress(nextPage, async () => {
    from = page?.next;
  });
  onChange(render);
  keepAsking(list);
}
