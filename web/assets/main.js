// Starts the page. Opening it asks only which broker this is: no message is taken until the user says so.

import { refreshDelivery, refreshTransaction } from "./actions.js";
import { startBrokerPanel } from "./broker-panel.js";
import { secondsUntil } from "./clock.js";
import { startGuide } from "./guide.js";
import { startReceivePanel } from "./receive-panel.js";
import { startSendPanel } from "./send-panel.js";
import { isLeased, openTransaction, store } from "./store.js";
import { startTransactionPanel } from "./transaction-panel.js";

/**
 * When a lease or a transaction is due to have ended, asks the gateway what became of it.
 * @returns {Promise<never>}
 */
async function followDeadlines() {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, 1000));
    const open = openTransaction();
    const committing = store.transaction?.state === "COMMITTING" && !store.transactionForgotten;
    if (committing || (open && secondsUntil(open.expires_at) === 0)) await refreshTransaction();
    for (const held of [...store.deliveries.values()]) {
      if (isLeased(held) && secondsUntil(held.delivery.lease_expires_at) === 0) await refreshDelivery(held);
    }
  }
}

startGuide();
startSendPanel();
startReceivePanel();
startTransactionPanel();
await Promise.all([startBrokerPanel(), followDeadlines()]);
