// Asks for credentials when the gateway wants them. They live in this module's memory and nowhere else.

import { find } from "./dom.js";

/** @typedef {{authorization: string, curlArguments: string, variables: string}} Credentials */

const dialog = find("#credentials", HTMLDialogElement);
const form = find("#credentials-form", HTMLFormElement);
const user = find("#credentials-user", HTMLInputElement);
const secret = find("#credentials-secret", HTMLInputElement);
const refusal = find("#credentials-refusal", HTMLElement);

/** @type {Credentials | undefined} */
let credentials;
/** @type {{answer: Promise<boolean>, resolve: (entered: boolean) => void} | undefined} */
let question;
let basic = false;

/** @returns {Credentials | undefined} */
export function currentCredentials() {
  return credentials;
}

/**
 * @param {Credentials | undefined} refused they may have been replaced while their request was on its way
 * @returns {void}
 */
export function forgetCredentials(refused) {
  if (credentials === refused) credentials = undefined;
}

/**
 * Requests that are refused together share one dialog.
 * @param {string} challenge the WWW-Authenticate header
 * @param {string} reason why the last credentials were refused, if there were any
 * @returns {Promise<boolean>} whether there are new ones to try
 */
export function askForCredentials(challenge, reason) {
  if (question) return question.answer;
  if (credentials) return Promise.resolve(true);
  basic = /^basic\b/i.test(challenge);
  user.required = basic;
  find("#credentials-user-field", HTMLElement).hidden = !basic;
  find("#credentials-secret-name", HTMLElement).textContent = basic ? "Password" : "Token";
  refusal.textContent = reason;
  dialog.showModal();

  /** @type {(entered: boolean) => void} */
  let resolve = () => {};
  /** @type {Promise<boolean>} */
  const answer = new Promise((settle) => (resolve = settle));
  question = { answer, resolve };
  return answer;
}

/** @returns {Credentials | undefined} nothing if the token could not go in a header */
function readForm() {
  if (basic) {
    const bytes = new TextEncoder().encode(`${user.value}:${secret.value}`);
    const encoded = btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
    return { authorization: `Basic ${encoded}`, curlArguments: '-u "$LOGIN:$PASSWORD"', variables: "$LOGIN and $PASSWORD" };
  }
  // People paste it as they have it in a curl line.
  const token = secret.value.trim().replace(/^(authorization:\s*)?bearer\s+/i, "");
  if (!/^[!-~]+$/.test(token)) return undefined;
  return { authorization: `Bearer ${token}`, curlArguments: '-H "Authorization: Bearer $TOKEN"', variables: "$TOKEN" };
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  credentials = readForm();
  if (credentials) dialog.close();
  else refusal.textContent = "A token is one word of ASCII characters.";
});

find("#credentials-cancel", HTMLButtonElement).addEventListener("click", () => dialog.close());

dialog.addEventListener("close", () => {
  secret.value = "";
  question?.resolve(credentials !== undefined);
  question = undefined;
});
