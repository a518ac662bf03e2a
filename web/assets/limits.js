// Keeps the durations that the page chooses by itself within what the gateway allows.

import { store } from "./store.js";

/** @type {Record<string, number>} */
const secondsIn = { h: 3600, m: 60, s: 1, ms: 0.001 };

/**
 * @param {string} duration as the gateway prints it, such as 1m30s
 * @returns {number}
 */
function secondsOf(duration) {
  return [...duration.matchAll(/([\d.]+)([^\d.]+)/g)].reduce(
    (sum, [, count, unit = ""]) => sum + Number(count) * (secondsIn[unit] ?? 0),
    0,
  );
}

/**
 * @param {string} duration
 * @param {"max_lease" | "max_wait"} name
 * @returns {string} duration, or the limit if that is less
 */
export function withinLimit(duration, name) {
  const limit = store.broker?.limits[name] ?? duration;
  return secondsOf(limit) < secondsOf(duration) ? limit : duration;
}

/**
 * The API's default lease and timeout suit a program. A person who is reading needs longer.
 * @returns {string}
 */
export function humanPace() {
  return withinLimit("5m", "max_lease");
}

/** @returns {string} how long a receive waits before the page says that there is no message */
export function briefWait() {
  return withinLimit("1s", "max_wait");
}
