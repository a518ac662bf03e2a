// Keeps asking the gateway, so that the page shows what is so now, whoever made it so.

import { store } from "./store.js";

/** @type {Set<() => void>} */
const sleepers = new Set();
let wakings = 0;

/**
 * Cuts every wait short, for when something has probably changed.
 * @returns {void}
 */
export function askNow() {
  wakings++;
  for (const wake of sleepers) wake();
}

/**
 * @param {number} time in milliseconds, unless askNow comes first
 * @returns {Promise<void>}
 */
export function rest(time) {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      sleepers.delete(wake);
      resolve();
    };
    const timer = setTimeout(wake, time);
    sleepers.add(wake);
  });
}

/**
 * Calls ask for as long as the page is open, one call at a time, but not in a hidden tab or without the credentials for it.
 * @param {() => Promise<number>} ask returns the milliseconds until the next call
 * @returns {Promise<never>}
 */
export async function keepAsking(ask) {
  for (;;) {
    const woken = wakings;
    let time = 1000;
    try {
      if (!store.locked && !document.hidden) time = await ask();
    } catch (error) {
      // If the loop ended, the page would go on showing its last answers as current.
      reportError(error);
    }
    if (woken === wakings) await rest(time);
  }
}

document.addEventListener("visibilitychange", askNow);
