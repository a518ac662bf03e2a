// Shows the queue that the user names, beside its dead letters.

import { find, setText } from "./dom.js";
import { keepAsking } from "./polling.js";
import { onSubmit } from "./problems.js";
import { QueueView } from "./queue-view.js";
import { changed, offers, onChange, store } from "./store.js";

/** @type {[messages: QueueView, deadLetters: QueueView] | []} */
let views = [];

/** @returns {string} what this broker cannot do here, or does at a price */
function caveat() {
  if (!offers("look")) {
    const cure = store.broker?.dialect === "rabbitmq" ? " An amqp:// broker URL does all three." : "";
    return `Over STOMP this broker cannot count, look at or purge a queue.${cure} To read its messages or dead letters, receive them in the workbench.`;
  }
  if (!offers("queues")) return "Over STOMP this broker cannot count or purge a queue.";
  if (store.broker?.dialect !== "rabbitmq") return "";
  return (
    "On a quorum queue, RabbitMQ counts a look as a delivery, and may reorder the messages. " +
    "Looks lose nothing if the queue's delivery limit is at least the gateway's --broker-delivery-limit."
  );
}

/** @returns {void} */
function render() {
  setText(find("#queue-caveat", HTMLElement), views.length > 0 && store.broker ? caveat() : "");
  for (const view of views) view.render();
}

/** @returns {Promise<void>} */
async function show() {
  const queue = new QueueView(find("#queue-name", HTMLInputElement).value.replace(/\.dlq$/, ""));
  const deadLetters = new QueueView(`${queue.name}.dlq`, queue);
  // The buttons depend on the counts.
  await Promise.all([queue.count(), deadLetters.count()]);
  views = [queue, deadLetters];
  find("#queue-views", HTMLElement).replaceChildren(queue.root, deadLetters.root);
}

/** @returns {void} */
export function startQueuePanel() {
  onSubmit(find("#queue-form", HTMLFormElement), show);
  onChange(render);
  for (const index of [0, 1]) {
    keepAsking(async () => {
      const time = await views[index]?.count();
      if (time) changed();
      return time ?? 60_000;
    });
  }
}
