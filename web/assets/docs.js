// Starts Swagger UI on the gateway's own specification.

const { SwaggerUIBundle } = /** @type {{SwaggerUIBundle: (options: object) => void}} */ (/** @type {unknown} */ (window));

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
    const url = new URL(".", location.href).href + operation.get("path").slice(1);
    const note =
      "**A stream cannot be tried here**, since this page shows an answer only once it has ended. " +
      `Press Watch on [the demo page](./), or fill in the braces and run \`curl -N '${url}'\`.`;
    const explained = operation.set("allowTryItOut", false).updateIn(["op", "description"], (text = "") => `${text}\n\n${note}`);
    return system.React.createElement(Original, { ...props, operation: explained });
  };
}

SwaggerUIBundle({
  plugins: [() => ({ wrapComponents: { curl: hideCredentials, operation: explainStreams } })],
  url: "openapi.yaml",
  dom_id: "#reference",
  // The default sends the specification's address to a public validator.
  validatorUrl: null,
  deepLinking: true,
  defaultModelsExpandDepth: 0,
  displayRequestDuration: true,
});

export {};
