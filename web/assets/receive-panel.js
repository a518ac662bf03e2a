// The form that receives or watches, and the list of what it got.

/** @import { Held, Source, Watch } from "./store.js" */
import { receive } from "./actions.js";
import { request } from "./api.js";
import { DeliveryCard } from "./delivery-card.js";
import { find, Parts, setRows, setText, setVisible } from "./dom.js";
import { withinLimit } from "./limits.js";
import { onPress, onSubmit } from "./problems.js";
import { confirm } from "./question.js";
import { changed, isLeased, offers, onChange, openTransaction, store } from "./store.js";
import { stopWatching, watch } from "./watch.js";

const form = find("#receive-form", HTMLFormElement);
const kind = find("#receive-kind", HTMLSelectElement);
const name = find("#receive-name", HTMLInputElement);
const subscription = find("#receive-subscription", HTMLInputElement);
const lease = find("#receive-lease", HTMLInputElement);
const watchButton = find("#receive-watch", HTMLButtonElement);
const result = find("#receive-result", HTMLElement);
const staged = find("#settle-staged", HTMLInputElement);
const clear = find("#deliveries-clear", HTMLButtonElement);
const list = find("#deliveries", HTMLElement);

/** @type {Map<Held, DeliveryCard>} */
const cards = new Map();
/** @type {Map<string, Parts>} */
const watchRows = new Map();

/** @returns {Source} */
function readSource() {
  if (kind.value === "queues") return { name: name.value, path: ["queues", name.value] };
  return { name: `${name.value} / ${subscription.value}`, path: ["topics", name.value, "subscriptions", subscription.value] };
}

/** @returns {void} */
function renderForm() {
  const topic = find("[value=topics]", HTMLOptionElement, kind);
  topic.hidden = topic.disabled = !offers("subscriptions");
  // This changes the field only until the user has typed in it.
  const allowed = withinLimit(lease.defaultValue, "max_lease");
  if (lease.defaultValue !== allowed) lease.defaultValue = allowed;
  subscription.required = kind.value === "topics";
  find("#receive-subscription-field", HTMLElement).hidden = !subscription.required;
}

/**
 * @param {string} watched
 * @returns {Parts}
 */
function makeWatchRow(watched) {
  const row = new Parts("#watch-template");
  setText(row.part("name"), `Watching ${watched}`);
  row.part("stop").ariaLabel = `Stop watching ${watched}`;
  onPress(row.part("stop"), async () => stopWatching(watched));
  return row;
}

/**
 * @param {Watch} watched
 * @returns {string} why it brings nothing just now, if there is a reason
 */
function pauseOf({ flowing, unsettled, max }) {
  if (!flowing && unsettled.size > 0) return "Interrupted. It resumes once its deliveries are settled.";
  if (!flowing || store.outage) return "Interrupted. It resumes by itself.";
  return unsettled.size >= max ? `${max} are unsettled. Settle one to get more.` : "";
}

/** @returns {void} */
function renderWatches() {
  setRows(find("#watches", HTMLElement), watchRows, store.watches.keys(), makeWatchRow, watchButton);
  for (const [watchedName, watched] of store.watches) {
    const row = watchRows.get(watchedName);
    if (!row) continue;
    setText(row.part("pause"), pauseOf(watched));
    row.root.classList.toggle("paused", pauseOf(watched) !== "");
  }
}

/**
 * Scrolls the list alone, and not the page.
 * @param {Held} held
 * @returns {void}
 */
function reveal(held) {
  const card = cards.get(held)?.root;
  if (card)
    list.scrollTop = Math.min(card.offsetTop - 4, Math.max(list.scrollTop, card.offsetTop + card.offsetHeight + 4 - list.clientHeight));
}

/** @returns {void} */
function renderDeliveries() {
  const all = [...store.deliveries.values()];
  const firstLeased = all.find(isLeased);
  const arrived = firstLeased && !cards.has(firstLeased);
  // New cards come last, where they move no other.
  setRows(list, cards, all, (held) => new DeliveryCard(held), watchButton);
  for (const card of cards.values()) card.render(staged.checked ? openTransaction() : undefined);
  find("#deliveries-empty", HTMLElement).hidden = all.length > 0 || store.watches.size > 0;
  find("#deliveries-tools", HTMLElement).hidden = all.length === 0;
  setVisible(find("#settle-staged-field", HTMLElement), openTransaction() !== undefined, watchButton);
  setVisible(clear, !all.every(isLeased), watchButton);
  // With no other card to settle, nobody is aiming at one.
  if (arrived && !list.matches(":hover")) reveal(firstLeased);
}

/** @returns {void} */
function clearSettled() {
  for (const [id, held] of store.deliveries) if (!isLeased(held)) store.deliveries.delete(id);
}

/** @returns {Promise<void>} */
async function deleteSubscription() {
  if (!form.reportValidity()) return;
  const source = readSource();
  const text = ["Its waiting messages are discarded for good, and it keeps no more. Its dead letters stay."];
  if (!(await confirm({ title: `Delete the subscription ${source.name}?`, text, verb: "Delete" }))) return;
  // A stream that was opened again would create it again.
  stopWatching(source.name);
  await request({ method: "DELETE", path: source.path });
  setText(result, `The subscription ${source.name} is deleted.`);
}

/** @returns {void} */
export function startReceivePanel() {
  onSubmit(form, async (pressed) => {
    const source = readSource();
    setText(result, "");
    if (pressed === watchButton) return watch(source, lease.value);
    const held = await receive(source, lease.value);
    if (!held) setText(result, `No message is waiting in ${source.name}.`);
    else if (!list.matches(":hover")) reveal(held);
  });
  onPress(find("#subscription-delete", HTMLButtonElement), deleteSubscription);
  onPress(clear, async () => clearSettled());
  kind.addEventListener("change", renderForm);
  staged.addEventListener("change", changed);
  onChange(renderForm);
  onChange(renderWatches);
  onChange(renderDeliveries);
}
