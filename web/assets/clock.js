// Counts down by the gateway's clock, which may differ from this machine's.

let skew = 0;

/**
 * @param {string | null} date an answer's Date header
 * @returns {void}
 */
export function noteGatewayTime(date) {
  const difference = Date.parse(date ?? "") - Date.now();
  // The header has whole seconds, so a small difference says nothing.
  if (!Number.isNaN(difference)) skew = Math.abs(difference) > 2000 ? difference : 0;
}

/**
 * @param {string} time RFC 3339
 * @returns {number} zero once it has passed
 */
export function secondsUntil(time) {
  return Math.max(0, Math.ceil((Date.parse(time) - Date.now() - skew) / 1000));
}

/**
 * @param {string} time RFC 3339
 * @returns {string} such as 4:07
 */
export function countdown(time) {
  const seconds = secondsUntil(time);
  return `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
}

/**
 * @param {() => void} render called every second
 * @returns {void}
 */
export function onTick(render) {
  setInterval(render, 1000);
}
