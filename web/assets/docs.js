// Starts Swagger UI on the gateway's own specification.

const { SwaggerUIBundle } = /** @type {{SwaggerUIBundle: (options: object) => void}} */ (/** @type {unknown} */ (window));

SwaggerUIBundle({
  url: "openapi.yaml",
  dom_id: "#reference",
  // The default sends the specification's address to a public validator.
  validatorUrl: null,
  deepLinking: true,
  defaultModelsExpandDepth: 0,
  displayRequestDuration: true,
});

export {};
