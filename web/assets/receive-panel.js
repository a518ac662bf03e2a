// The form that receives or watches, and the list of what it got.

/** @import { Held, Source } from "./store.js" */
import { receive } from "./actions.js";
import { onTick } from "./clock.js";
import { DeliveryCard } from "./delivery-card.js";
import { element, find } from "./dom.js";
import { onSubmit } from "./problems.js";
import { onChange, openTransaction, store } from "./store.js";
import { stopWatching, watch } from "./watch.js";

const form = find("#receive-form", HTMLFormElement);
const kind = find("#receive-kind", HTMLSelectElement);
const name = find("#receive-name", HTMLInputElement);
const subscription = find("#receive-subscription", HTMLInputElement);
const lease = find("#receive-lease", HTMLInputElement);
const watchButton = find("#receive-watch", HTMLButtonElement);
const result = find("#receive-result", HTMLElement);
const staged = find("#settle-staged", HTMLInputElement);
const watches = find("#watches", HTMLElement);
const list = find("#deliveries", HTMLElement);

// Rows are kept and updated in place, so that a change elsewhere does not move the focus or close a disclosure.
/** @type {Map<Held, DeliveryCard>} */
const cards = new Map();
/** @type {Map<string, HTMLElement>} */
const watchRows = new Map();

/** @returns {Source} */
function readSource() {
  if (kind.value === "queues") return { name: name.value, path: ["queues", name.value] };
  return { name: `${name.value} / ${subscription.value}`, path: ["topics", name.value, "subscriptions", subscription.value] };
}

/** @returns {void} */
function renderWatches() {
  for (const [watched, row] of watchRows) {
    if (store.watches.has(watched)) continue;
    if (row.contains(document.activeElement)) watchButton.focus();
    row.remove();
    watchRows.delete(watched);
  }
  for (const watched of store.watches.keys()) {
    if (watchRows.has(watched)) continue;
    const stop = element("button", "quiet", "Stop");
    stop.setAttribute("aria-label", `Stop watching ${watched}`);
    stop.addEventListener("click", () => stopWatching(watched));
    watchRows.set(watched, watches.appendChild(element("li", "", element("span", "dot"), `Watching ${watched}`, stop)));
  }
}

/** @returns {void} */
function renderDeliveries() {
  for (const [held, card] of cards) {
    if (store.deliveries.has(held.delivery.id)) continue;
    card.root.remove();
    cards.delete(held);
  }
  const transaction = staged.checked ? openTransaction()?.id : undefined;
  for (const held of store.deliveries.values()) {
    let card = cards.get(held);
    if (!card) {
      card = new DeliveryCard(held);
      cards.set(held, card);
      list.prepend(card.root);
    }
    card.render(transaction);
  }
  find("#deliveries-empty", HTMLElement).hidden = cards.size > 0 || store.watches.size > 0;
  find("#settle-staged-field", HTMLElement).hidden = cards.size === 0 || !openTransaction();
}

/** @returns {void} */
export function startReceivePanel() {
  const showSubscriptionField = () => {
    subscription.required = kind.value === "topics";
    find("#receive-subscription-field", HTMLElement).hidden = !subscription.required;
  };
  kind.addEventListener("change", showSubscriptionField);
  showSubscriptionField();

  onSubmit(form, async (pressed) => {
    const source = readSource();
    result.textContent = "";
    if (pressed === watchButton) await watch(source, lease.value);
    else if (!(await receive(source, lease.value))) result.textContent = `No message is waiting in ${source.name}.`;
  });
  staged.addEventListener("change", renderDeliveries);
  onChange(renderWatches);
  onChange(renderDeliveries);
  onTick(() => cards.forEach((card) => card.renderLease()));
}
