// Shows which broker the gateway is on, what it guarantees, whether it can take work, and who is signed in.

/** @import { Broker } from "../types.js" */
import { Failure, request, requestJSON, Unanswered } from "./api.js";
import { currentCredentials } from "./credentials.js";
import { find, setFacts, setText, setVisible } from "./dom.js";
import { onPress } from "./problems.js";
import { confirm } from "./question.js";
import { discardWork } from "./saved-work.js";
import { changed, isEmbedded, isLeased, onChange, openTransaction, store } from "./store.js";
import { distrustAll } from "./tracking.js";
import { setTone } from "./views.js";

const interval = 2000;

const panel = find("#broker", HTMLDetailsElement);
const guarantee = find("#broker-guarantee", HTMLElement);
const signIn = find("#sign-in", HTMLButtonElement);
const signOut = find("#sign-out", HTMLButtonElement);

/** @type {Record<Broker["guarantee"], string>} */
const meanings = {
  "exactly-once": "A commit is all or nothing, and no message that came through the gateway is committed twice, whatever crashes.",
  atomic: "A commit is all or nothing, whatever crashes.",
  "at-least-once": "A commit has its sends confirmed first and acks its inputs after, so a crash can repeat work but not lose it.",
};

/** @returns {[name: string, meaning: string]} */
function describe() {
  const { broker, outage, locked } = store;
  if (locked) return ["Not signed in", "This gateway needs credentials."];
  if (outage) return [outage.title, `${outage.problem ? `${outage.message} ` : ""}This page keeps asking.`];
  if (!broker) return ["Asking the gateway…", ""];
  if (isEmbedded()) return ["Embedded broker, in memory only", `${meanings[broker.guarantee]} This broker keeps nothing across a restart.`];
  return [broker.server || "Unnamed broker", meanings[broker.guarantee]];
}

/** @returns {void} */
function render() {
  const { broker, locked } = store;
  const outage = locked ? undefined : store.outage;
  const ready = broker !== undefined && !outage && !locked;
  const [name, meaning] = describe();
  panel.dataset.ready = outage ? "false" : ready ? "true" : "";
  setText(find("#broker-name", HTMLElement), name);
  setText(find("#broker-meaning", HTMLElement), meaning);
  setText(find("#outage", HTMLElement), outage ? `${outage.title}. This page keeps asking.` : "");
  guarantee.hidden = !ready;
  setText(guarantee, broker?.guarantee ?? "");
  setTone(guarantee, broker?.guarantee === "at-least-once" ? "pending" : "good");
  setFacts(find("#broker-facts", HTMLElement), [
    ["server", broker?.server],
    ["protocol", broker && `${broker.protocol} ${broker.stomp_version}`.trim()],
    ["dialect", broker?.dialect],
    ["ledger", broker?.ledger],
    ["features", broker?.features.join(" ")],
    ...Object.entries(broker?.limits ?? {}),
  ]);

  const credentials = currentCredentials();
  const summary = find("summary", HTMLElement, panel);
  setVisible(signIn, locked, summary);
  setVisible(signOut, credentials !== undefined, summary);
  setText(find("#requests-login", HTMLElement), credentials ? `Set ${credentials.variables} in your shell before you run one.` : "");
}

/**
 * /v1/broker describes the broker that was last reached. Only /readyz says whether it can be reached now.
 * @param {boolean} background
 * @returns {Promise<number>} the milliseconds until it is worth asking again
 */
export async function checkBroker(background) {
  try {
    store.broker = await requestJSON({ method: "GET", path: ["broker"], background });
    await request({ method: "GET", path: ["readyz"], unversioned: true, background: true });
    store.outage = undefined;
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    store.outage = error.problem?.status === 401 ? undefined : error;
    if (error instanceof Unanswered) distrustAll();
  }
  changed();
  return interval;
}

/** @returns {Promise<void>} */
async function leave() {
  const busy = openTransaction() !== undefined || [...store.deliveries.values()].some(isLeased);
  const text = ["An open transaction is aborted when it times out, and leased messages are offered again when their leases end."];
  if (!busy || (await confirm({ title: "Sign out in the middle of work?", text, verb: "Sign out" }))) discardWork();
}

/** @returns {void} */
export function startBrokerPanel() {
  onPress(signIn, () => checkBroker(false));
  onPress(signOut, leave);
  document.addEventListener("click", ({ target }) => {
    panel.open &&= target instanceof Node && panel.contains(target);
  });
  panel.addEventListener("keydown", ({ key }) => {
    panel.open &&= key !== "Escape";
  });
  onChange(render);
}
