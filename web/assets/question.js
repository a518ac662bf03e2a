// Asks the user before something that cannot be undone, or for one more value.

import { element, find, setChildren, setText } from "./dom.js";

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {string[]} text its paragraphs
 * @property {string} verb what the button that goes ahead says
 */

const dialog = find("#question", HTMLDialogElement);
const field = find("#question-field", HTMLElement);
const input = find("#question-value", HTMLInputElement);
const yes = find("#question-yes", HTMLButtonElement);
const no = find("#question-no", HTMLButtonElement);

find("form", HTMLFormElement, dialog).addEventListener("submit", (event) => {
  event.preventDefault();
  dialog.close("yes");
});
no.addEventListener("click", () => dialog.close());

/**
 * @param {Question} question
 * @param {HTMLElement} focus
 * @returns {Promise<boolean>}
 */
function show({ title, text, verb }, focus) {
  setText(find("#question-title", HTMLElement), title);
  setChildren(
    find("#question-text", HTMLElement),
    text.map((paragraph) => element("p", "", paragraph)),
  );
  setText(yes, verb);
  input.required = focus === input;
  field.hidden = !input.required;
  yes.className = input.required ? "primary" : "danger";
  dialog.returnValue = "";
  dialog.showModal();
  focus.focus();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true }));
}

/**
 * Enter declines, as Escape does.
 * @param {Question} question
 * @returns {Promise<boolean>}
 */
export async function confirm(question) {
  // One answer must not serve two questions, as when a slow commit needs to ask while another is shown.
  return !dialog.open && show(question, no);
}

/**
 * @param {Question} question
 * @param {string} label
 * @param {string} suggestion
 * @returns {Promise<string | undefined>} nothing if the user declines
 */
export async function prompt(question, label, suggestion) {
  if (dialog.open) return undefined;
  setText(find("#question-label", HTMLElement), label);
  input.value = suggestion;
  const answer = show(question, input);
  input.select();
  return (await answer) ? input.value.trim() : undefined;
}
