// Draws the guided example: its steps, the order, the transaction and the invoice.

/** @import { Held } from "./store.js" */
/** @import { Tone } from "./views.js" */
import { element, find, setChildren, setText, setVisible } from "./dom.js";
import { followWorkbench, invoices, orderBody, orders, run } from "./guide-run.js";
import { currentScene, stepNames } from "./guide-script.js";
import { onPress } from "./problems.js";
import { onChange, store } from "./store.js";
import { badge, setOperations, setPreview, setTone, stateOf, statusOf } from "./views.js";

const next = find("#guide-next", HTMLButtonElement);
const other = find("#guide-other", HTMLButtonElement);
const steps = stepNames.map((name) => element("li", "", element("span", "", name)));

/**
 * @param {"input" | "transaction" | "output"} role
 * @param {(Node | string)[]} heading
 * @param {Tone | undefined} tone
 * @param {Node[] | string} content or what to say of its absence
 * @returns {void}
 */
function renderStage(role, heading, tone, content) {
  const stage = find(`#stage-${role}`, HTMLElement);
  setTone(stage, tone);
  setChildren(stage, [
    element("div", "heading", element("h3", "", role), ...heading),
    ...(typeof content === "string" ? [element("p", "vacant", content)] : content),
  ]);
}

/**
 * @param {Held} held
 * @returns {Node[]}
 */
function messageOf(held) {
  return [setPreview(element("pre", ""), held.preview), element("div", "status", ...statusOf(held))];
}

/** @returns {void} */
function renderInput() {
  const heading = [element("code", "", orders.name)];
  if (run.order) renderStage("input", heading, stateOf(run.order)[1], messageOf(run.order));
  else if (run.sent)
    renderStage("input", heading, "live", [element("pre", "", orderBody), element("p", "hint", "Sent, and not yet received here")]);
  else renderStage("input", heading, undefined, "The order arrives here");
}

/** @returns {void} */
function renderTransaction() {
  if (!run.opened) {
    renderStage("transaction", [], undefined, "The ack and the send wait here");
    return;
  }
  const { transaction } = run.opened;
  const [state, tone] = stateOf(run.opened);
  const content = transaction.operations.length > 0 ? [setOperations(element("ol", "operations"), transaction)] : "No operations";
  renderStage("transaction", [element("code", "", transaction.id), badge(state, tone)], tone, content);
}

/** @returns {void} */
function renderOutput() {
  const { invoice } = run;
  const watching = store.watches.has(invoices.name);
  const heading = [element("code", "", invoices.name), ...(watching ? [badge("watching")] : [])];
  if (invoice) renderStage("output", heading, "good", messageOf(invoice));
  else renderStage("output", heading, undefined, watching ? "The invoice has not arrived" : "The invoice comes out here");
}

/** @returns {void} */
function render() {
  followWorkbench();
  const scene = currentScene();
  steps.forEach((step, index) => {
    step.classList.toggle("done", index < scene.step);
    step.ariaCurrent = index === scene.step ? "step" : null;
  });
  renderInput();
  renderTransaction();
  renderOutput();
  setText(find("#guide-headline", HTMLElement), scene.headline);
  setText(find("#guide-text", HTMLElement), scene.text);
  setText(next, scene.next.label);
  setText(other, scene.other?.label ?? "");
  setVisible(other, scene.other !== undefined, next);
}

/**
 * An operator who has hidden the guide does not want it back at every visit.
 * @returns {void}
 */
function rememberHiding() {
  const guide = find("#guide", HTMLDetailsElement);
  try {
    guide.open = localStorage.getItem("stompgate-guide") !== "hidden";
    guide.addEventListener("toggle", () => localStorage.setItem("stompgate-guide", guide.open ? "shown" : "hidden"));
  } catch {
    // The browser has storage turned off, so the guide starts open.
  }
}

/** @returns {void} */
export function startGuide() {
  rememberHiding();
  find("#guide-steps", HTMLElement).append(...steps);
  onPress(next, () => currentScene().next.act());
  onPress(other, async () => currentScene().other?.act());
  onChange(render);
}
