// Starts Swagger UI on the gateway's own specification.

const { SwaggerUIBundle } = /** @type {{SwaggerUIBundle: (options: object) => void}} */ (/** @type {unknown} */ (window));

/**
 * @typedef {{keySeq(): Iterable<string>}} HeaderMap
 * @typedef {{get(key: "headers"): HeaderMap | undefined, setIn(path: string[], value: string): ShownRequest}} ShownRequest
 * @typedef {{React: {createElement(component: unknown, props: object): unknown}}} System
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

SwaggerUIBundle({
  plugins: [() => ({ wrapComponents: { curl: hideCredentials } })],
  url: "openapi.yaml",
  dom_id: "#reference",
  // The default sends the specification's address to a public validator.
  validatorUrl: null,
  deepLinking: true,
  defaultModelsExpandDepth: 0,
  displayRequestDuration: true,
});

export {};
