// Package api holds the HTTP contract.
package api

import _ "embed" // for go:embed

// Spec is the OpenAPI document.
//
//go:embed openapi.yaml
var Spec []byte
