// Starts Swagger UI on the gateway's own specification.

const { SwaggerUIBundle } = /** @type {{SwaggerUIBundle: (options: object) => void}} */ (/** @type {unknown} */ (window));

// Where the gateway's paths begin, which a proxy may have put under a prefix.
const mount = new URL(".", location.href).href.slice(0, -1);

/**
 * @typedef {{keySeq(): Iterable<string>}} HeaderMap
 * @typedef {{get(key: "headers"): HeaderMap | undefined, setIn(path: string[], value: string): ShownRequest}} ShownRequest
 * @typedef {{some(test: (response: {hasIn?(path: string[]): boolean}) => unknown): boolean}} Responses
 * @typedef {object} Operation
 * @property {(key: "path") => string} get
 * @property {(path: ["op", "responses"]) => Responses | undefined} getIn
 * @property {(key: string, value: unknown) => Operation} set
 * @property {(path: string[], change: (text?: string) => string) => Operation} updateIn
 * @typedef {object} System
 * @property {{createElement(component: unknown, props: object | null, ...children: unknown[]): unknown}} React
 * @property {(name: string, connected: boolean) => unknown} getComponent
 */

/**
 * Swagger UI would print the token or the password in its curl line.
 * @param {unknown} Curl the component that draws the line
 * @param {System} system
 * @returns {(props: {request: ShownRequest}) => unknown}
 */
function hideCredentials(Curl, system) {
  return ({ request, ...props }) => {
    const name = [...(request.get("headers")?.keySeq() ?? [])].find((key) => key.toLowerCase() === "authorization");
    return system.React.createElement(Curl, { ...props, request: name ? request.setIn(["headers", name], "(hidden)") : request });
  };
}

/**
 * Swagger UI shows an answer only once it has ended, and Cancel does not hang up. A stream would lease messages unseen
 * until they were dead-lettered, so its operation gets a note in place of "Try it out".
 * @param {unknown} Original the component that draws an operation
 * @param {System} system
 * @returns {(props: {operation: Operation}) => unknown}
 */
function explainStreams(Original, system) {
  return (props) => {
    const { operation } = props;
    if (!operation.getIn(["op", "responses"])?.some((response) => response.hasIn?.(["content", "text/event-stream"]))) {
      return system.React.createElement(Original, props);
    }
    const url = mount + operation.get("path");
    const note =
      "**A stream cannot be tried here**, since this page shows an answer only once it has ended. " +
      `Press Watch on [the demo page](./), or fill in the braces and run \`curl -N '${url}'\`.`;
    const explained = operation.set("allowTryItOut", false).updateIn(["op", "description"], (text = "") => `${text}\n\n${note}`);
    return system.React.createElement(Original, { ...props, operation: explained });
  };
}

/** A response's bytes, and their text if they are UTF-8. It is a Blob because Swagger UI hands one on untouched. */
class ExactBody extends Blob {
  /** @param {ArrayBuffer} bytes */
  constructor(bytes) {
    // Never the response's own type, with which a browser could open a message as a page.
    super([bytes], { type: "application/octet-stream" });
    try {
      this.utf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes);
    } catch {
      this.utf8 = undefined;
    }
  }
}

/**
 * Swagger UI would call the host's root, and keep only a decoded body, which has lost any byte that is not UTF-8.
 * @param {{url: string, loadSpec?: boolean, userFetch?: typeof fetch, responseInterceptor?: (response: object) => object}} request
 */
function adjustRequest(request) {
  if (request.loadSpec) return request;
  const { pathname, search } = new URL(request.url, location.href);
  request.url = mount + pathname + search;
  /** @type {ExactBody | undefined} */
  let body;
  request.userFetch = async (url, options) => {
    const response = await fetch(url, options);
    body = new ExactBody(await response.clone().arrayBuffer());
    return response;
  };
  request.responseInterceptor = (response) => ({ ...response, data: body });
  return request;
}

/**
 * @param {Blob} body
 * @param {string} name
 */
function download(body, name) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(body), download: name });
  link.click();
  URL.revokeObjectURL(link.href);
}

// Colouring makes an element of every token, which would stall the page on a large body.
const longestColoured = 100_000;

/**
 * Swagger UI would parse a body and print it again, which rounds numbers, drops repeated keys and reorders others.
 * @param {unknown} _Original the component that draws a response's body
 * @param {System} system
 * @returns {(props: {content: ExactBody, contentType?: string}) => unknown}
 */
function showBodyAsItCame(_Original, system) {
  const { createElement } = system.React;
  return ({ content, contentType = "" }) => {
    if (content.size === 0) return null;
    const isText = content.utf8 !== undefined;
    const isJSON = isText && /json/i.test(contentType);
    const name = `response.${isJSON ? "json" : isText ? "txt" : "bin"}`;
    return createElement(
      "div",
      { className: "exact-body" },
      createElement("h5", null, "Response body"),
      createElement(
        system.getComponent("HighlightCode", true),
        { language: isJSON && content.size <= longestColoured ? "json" : "text", canCopy: isText },
        content.utf8 ?? `${content.size} bytes that are not UTF-8`,
      ),
      createElement("button", { type: "button", className: "btn download", onClick: () => download(content, name) }, "Download"),
    );
  };
}

SwaggerUIBundle({
  plugins: [() => ({ wrapComponents: { curl: hideCredentials, operation: explainStreams, responseBody: showBodyAsItCame } })],
  requestInterceptor: adjustRequest,
  url: "openapi.yaml",
  dom_id: "#reference",
  // The default sends the specification's address to a public validator.
  validatorUrl: null,
  deepLinking: true,
  defaultModelsExpandDepth: 0,
  displayRequestDuration: true,
});

export {};
