// Starts the page. Opening it only asks questions: no message is taken until the user says so.

import { checkBroker, startBrokerPanel } from "./broker-panel.js";
import { startGuide } from "./guide.js";
import { startOutboxPanel } from "./outbox-panel.js";
import { startPointerGuard } from "./pointer.js";
import { keepAsking } from "./polling.js";
import { startQueuePanel } from "./queue-panel.js";
import { startReceivePanel } from "./receive-panel.js";
import { restoreWork, startSaving } from "./saved-work.js";
import { startSendPanel } from "./send-panel.js";
import { changed } from "./store.js";
import { startTracking } from "./tracking.js";
import { startTransactionPanel } from "./transaction-panel.js";

restoreWork();
startPointerGuard();
startBrokerPanel();
startGuide();
startSendPanel();
startReceivePanel();
startTransactionPanel();
startQueuePanel();
startOutboxPanel();
startSaving();
// The countdowns move by themselves.
setInterval(changed, 1000);

// Unlike the page's own questions, this one asks for credentials if the gateway wants any.
checkBroker(false);
keepAsking(() => checkBroker(true));
startTracking();
