// Opens, shows and ends a transaction.

/** @import { Transaction } from "../types.js" */
import { abort, begin, commit } from "./actions.js";
import { countdown, onTick } from "./clock.js";
import { element, find, setFacts, setText, setVisible } from "./dom.js";
import { onPress } from "./problems.js";
import { onChange, openTransaction, store } from "./store.js";
import { setOperations, setTone, toneOf } from "./views.js";

const panel = find("#transaction", HTMLElement);
const state = find("#transaction-state", HTMLElement);
const facts = find("#transaction-facts", HTMLElement);
const release = find("#transaction-release", HTMLInputElement);
const remaining = element("dd", "");

/**
 * @param {Transaction | undefined} transaction
 * @returns {string}
 */
function meaningOf(transaction) {
  if (!transaction) return "A transaction collects acks, nacks and sends. None takes effect until you commit.";
  if (store.transactionForgotten) {
    return "The gateway no longer remembers it, perhaps after a restart. If you asked to commit, it may have committed.";
  }
  const reason = transaction.reason ? ` Reason: ${transaction.reason}` : "";
  switch (transaction.state) {
    case "OPEN":
      return transaction.operations.length > 0 ? "None of this has taken effect yet." : "Ack or nack a delivery, or add a message from Send.";
    case "COMMITTING":
      return "Waiting for the broker.";
    case "COMMITTED":
      return transaction.unsettled.length > 0
        ? `Every send is confirmed, but ${transaction.unsettled.length} of its deliveries could not be settled and will come again.`
        : "All of it has taken effect.";
    case "ABORTED":
      return `None of it took effect.${reason}`;
    case "UNKNOWN":
      return `Any part may have taken effect, but never an ack without its sends.${reason}`;
  }
}

/** @returns {void} */
function renderRemaining() {
  const open = openTransaction();
  if (open) setText(remaining, countdown(open.expires_at));
}

/** @returns {void} */
function render() {
  const { transaction, transactionForgotten } = store;
  const open = openTransaction() !== undefined;
  state.hidden = !transaction || transactionForgotten;
  setText(state, transaction?.state ?? "");
  setTone(state, transaction && toneOf[transaction.state]);
  setFacts(facts, [["Id", transaction?.id], ["Guarantee", transaction?.guarantee]]);
  if (open) facts.append(element("dt", "", "Times out in"), remaining);
  renderRemaining();
  setOperations(find("#transaction-operations", HTMLElement), transaction);
  setText(find("#transaction-meaning", HTMLElement), meaningOf(transaction));
  setVisible(find("#transaction-ending", HTMLElement), open, panel);
  setVisible(find("#transaction-opening", HTMLElement), !open, panel);
}

/** @returns {void} */
export function startTransactionPanel() {
  onPress(find("#transaction-open", HTMLButtonElement), begin);
  onPress(find("#transaction-commit", HTMLButtonElement), async () => store.transaction && commit(store.transaction));
  onPress(find("#transaction-abort", HTMLButtonElement), async () => store.transaction && abort(store.transaction, release.checked));
  onChange(render);
  onTick(renderRemaining);
}
