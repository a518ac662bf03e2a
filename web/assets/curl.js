// Writes a request as a line for a POSIX shell. Whatever the user typed is quoted, so it reaches curl as data.

/** @import { Call } from "./api.js" */

// A system limits the length of an argument, but not of what a shell's own printf is given.
const longestInlineBody = 16 * 1024;

// A terminal would act on these when the line is pasted. A line feed is harmless inside quotes.
// biome-ignore lint/suspicious/noControlCharactersInRegex: they are what it looks for
const controls = /[\x00-\x09\x0b-\x1f\x7f]/g;

/**
 * @param {string} word
 * @returns {string}
 */
function quote(word) {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/**
 * @param {string} text
 * @returns {string} a command that prints text, written without control characters
 */
function printCommand(text) {
  const escaped = text.replaceAll("\\", "\\\\").replace(controls, (control) => `\\0${control.charCodeAt(0).toString(8).padStart(3, "0")}`);
  return `printf %b ${quote(escaped)}`;
}

/**
 * @param {Call} call
 * @param {URL} url
 * @param {string} login curl's arguments for the credentials, naming a shell variable in place of the secret
 * @returns {string}
 */
export function curlLine({ method, headers = [], body, streaming }, url, login) {
  const words = ["curl"];
  if (streaming) words.push("-N");
  if (method !== "GET" && body === undefined) words.push("-X", method);
  // curl reads the brackets of an IPv6 address as a range.
  if (url.href.includes("[")) words.push("-g");
  words.push(quote(url.href));
  if (login) words.push(login);
  // "Name:" would remove the header; "Name;" is how curl sends an empty one.
  for (const [name, value] of headers) words.push("-H", quote(value ? `${name}: ${value}` : `${name};`));

  if (body instanceof File) {
    // Given @FILE, curl sends an empty message if the file is not there. A shell refuses to start it.
    words.push("--data-binary", "@-", "<", quote(`./${body.name.replace(controls, "_")}`));
  } else if (body !== undefined && (body.length > longestInlineBody || body.search(controls) >= 0)) {
    return [printCommand(body), "|", ...words, "--data-binary", "@-"].join(" ");
  } else if (body !== undefined) {
    words.push("--data-raw", quote(body));
  }
  return words.join(" ");
}
