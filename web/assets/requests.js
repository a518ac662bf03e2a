// Lists the user's requests as curl lines.

import { element, find, setText } from "./dom.js";

const mostRequests = 50;
const list = find("#requests", HTMLOListElement);

/**
 * @param {HTMLElement} line
 * @param {HTMLButtonElement} button
 * @returns {Promise<void>}
 */
async function copy(line, button) {
  try {
    await navigator.clipboard.writeText(line.textContent);
    button.textContent = "Copied";
  } catch {
    // Over plain HTTP, away from localhost, a page has no clipboard.
    getSelection()?.selectAllChildren(line);
    button.textContent = "Selected";
  }
  setTimeout(() => setText(button, "Copy"), 1500);
}

/**
 * @param {string} curlLine
 * @returns {{finish: (status: number | undefined, problem?: string) => void}}
 */
export function logRequest(curlLine) {
  const badge = element("span", "badge", "…");
  const line = element("pre", "", curlLine);
  const text = element("div", "", line);
  const button = element("button", "quiet", "Copy");
  button.addEventListener("click", () => copy(line, button));
  list.prepend(element("li", "", badge, text, button));
  list.children[mostRequests]?.remove();

  return {
    finish(status, problem) {
      badge.textContent = String(status ?? "none");
      badge.dataset.tone = problem !== undefined ? "bad" : status === 202 ? "pending" : "good";
      if (problem) text.append(element("p", "", problem));
    },
  };
}
