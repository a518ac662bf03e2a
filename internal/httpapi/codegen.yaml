package: httpapi
output: routes.gen.go
generate:
  chi-server: true
  models: true
output-options:
  name-normalizer: ToCamelCaseWithInitialisms
  overlay:
    path: codegen-overlay.yaml
