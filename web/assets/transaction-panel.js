// Opens, shows and ends a transaction.

/** @import { Transaction } from "../types.js" */
/** @import { Opened } from "./store.js" */
import { abort, begin, commit } from "./actions.js";
import { countdown } from "./clock.js";
import { element, find, plural, setChildren, setFacts, setText, setVisible } from "./dom.js";
import { onPress } from "./problems.js";
import { hasOutcome, onChange, openTransaction, store } from "./store.js";
import { setOperations, setTone, stateOf } from "./views.js";

const panel = find("#transaction", HTMLElement);
const state = find("#transaction-state", HTMLElement);
const release = find("#transaction-release", HTMLInputElement);

/**
 * @param {Transaction} transaction
 * @returns {string}
 */
function committedMeaning({ pending, unsettled, operations }) {
  const reservations = [
    pending && `The outbox holds ${plural(pending, "send")} that the broker has yet to confirm.`,
    operations.some(({ op, delay, cancelled }) => op === "send" && delay && !cancelled) && "A delayed send goes out only when it is due.",
    operations.some(({ cancelled }) => cancelled) && "A send has since been cancelled.",
    unsettled.length > 0 && `${unsettled.length} of its deliveries could not be settled, and may come again.`,
  ].filter(Boolean);
  return reservations.length > 0 ? `It is committed. ${reservations.join(" ")}` : "All of it has taken effect.";
}

/**
 * @param {Opened | undefined} opened
 * @returns {string}
 */
function meaningOf(opened) {
  if (!opened) return "A transaction collects acks, nacks and sends. None takes effect until you commit.";
  const { transaction, trust, committing } = opened;
  if (!hasOutcome(opened) && trust === "forgotten") {
    return "The gateway no longer remembers it, as after a restart. If anyone asked to commit, it may have committed.";
  }
  if (!hasOutcome(opened) && trust === "stale") return "It may have ended since the gateway last answered. This page keeps asking.";
  const reason = transaction.reason ? ` Reason: ${transaction.reason}` : "";
  switch (transaction.state) {
    case "OPEN":
      if (committing) return "The commit is on its way.";
      return transaction.operations.length > 0
        ? "None of this has taken effect yet."
        : "Ack or nack a delivery, or add a message from Send.";
    case "COMMITTING":
      return "The commit has begun, and any part of it may have taken effect. Waiting for its outcome.";
    case "COMMITTED":
      return committedMeaning(transaction);
    case "ABORTED":
      return `None of it took effect.${reason}`;
    case "UNKNOWN":
      return `Any part may have taken effect, but never an ack without its sends.${reason}`;
  }
}

/** @returns {void} */
function render() {
  const { opened } = store;
  const open = openTransaction();
  const [text, tone] = opened ? stateOf(opened) : ["", undefined];
  state.hidden = !opened;
  setText(state, text);
  setTone(state, tone);
  setFacts(find("#transaction-facts", HTMLElement), [
    ["Id", opened?.transaction.id],
    ["Guarantee", opened?.transaction.guarantee],
  ]);
  setText(
    find("#transaction-timeout", HTMLElement),
    open?.trust === "current" ? `Times out in ${countdown(open.transaction.expires_at)}` : "",
  );
  setOperations(find("#transaction-operations", HTMLElement), opened?.transaction);
  setChildren(
    find("#transaction-missing", HTMLElement),
    (open?.missing ?? [])
      .filter(({ awaited }) => !awaited)
      .map(({ what, why }) => element("li", "", element("strong", "", `${what} failed: `), why)),
  );
  setText(find("#transaction-meaning", HTMLElement), meaningOf(opened));
  setVisible(find("#transaction-ending", HTMLElement), open !== undefined, panel);
  // A new one would push this one off the page before its outcome is known.
  setVisible(find("#transaction-opening", HTMLElement), !opened || hasOutcome(opened) || opened.trust === "forgotten", panel);
}

/** @returns {void} */
export function startTransactionPanel() {
  onPress(find("#transaction-open", HTMLButtonElement), begin);
  onPress(find("#transaction-commit", HTMLButtonElement), async () => store.opened && commit(store.opened));
  onPress(find("#transaction-abort", HTMLButtonElement), async () => store.opened && abort(store.opened, release.checked));
  onChange(render);
}
