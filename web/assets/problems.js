// Runs what the user asked for, and shows what went wrong.

import { Failure } from "./api.js";
import { find } from "./dom.js";
import { suspend } from "./pointer.js";
import { askNow } from "./polling.js";
import { changed } from "./store.js";

const notice = find("#problem", HTMLElement);
find("#problem-dismiss", HTMLButtonElement).addEventListener("click", () => {
  notice.hidden = true;
});

/**
 * @param {unknown} error
 * @returns {void}
 */
export function showProblem(error) {
  if (!(error instanceof Failure)) console.error(error);
  const { title, message, problem } = error instanceof Failure ? error : new Failure("This page failed", String(error));
  notice.hidden = false;
  find("#problem-title", HTMLElement).textContent = title;
  find("#problem-detail", HTMLElement).textContent = message;
  find("#problem-code", HTMLElement).textContent = problem ? `${problem.status} ${problem.code}` : "";
}

/**
 * Ignores further presses of button until action ends.
 * @param {HTMLElement} button
 * @param {() => Promise<unknown>} action
 * @returns {Promise<void>}
 */
async function perform(button, action) {
  const resume = suspend(button);
  button.ariaBusy = "true";
  notice.hidden = true;
  try {
    await action();
  } catch (error) {
    showProblem(error);
  } finally {
    changed();
    button.ariaBusy = null;
    resume();
    askNow();
  }
}

/**
 * @param {HTMLElement} button
 * @param {() => Promise<unknown>} action
 * @returns {void}
 */
export function onPress(button, action) {
  button.addEventListener("click", () => perform(button, action));
}

/**
 * @param {HTMLFormElement} form
 * @param {(pressed: HTMLElement) => Promise<unknown>} action
 * @returns {void}
 */
export function onSubmit(form, action) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const pressed = event.submitter ?? form;
    perform(pressed, () => action(pressed));
  });
}
