// Counts down by the gateway's clock, which may differ from this machine's.

// The Date header has whole seconds, so a difference of up to this many says nothing.
const tolerance = 2;

let skew = 0;

/**
 * @param {string | null} date an answer's Date header
 * @returns {void}
 */
export function noteGatewayTime(date) {
  const difference = Date.parse(date ?? "") - Date.now();
  if (!Number.isNaN(difference)) skew = Math.abs(difference) > tolerance * 1000 ? difference : 0;
}

/**
 * @param {string} time RFC 3339
 * @returns {number} zero once it has passed
 */
function secondsUntil(time) {
  return Math.max(0, Math.ceil((Date.parse(time) - Date.now() - skew) / 1000));
}

/**
 * @param {string} time RFC 3339
 * @returns {boolean} whether it may have passed for the gateway
 */
export function isDue(time) {
  return secondsUntil(time) <= tolerance + 1;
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
 * @param {string | number} time RFC 3339, or Unix milliseconds
 * @returns {string} in the reader's time zone, with the date unless that is today
 */
export function timeOfDay(time) {
  const date = new Date(time);
  if (Number.isNaN(date.getTime())) return String(time);
  return date.toDateString() === new Date().toDateString() ? date.toLocaleTimeString() : date.toLocaleString();
}
