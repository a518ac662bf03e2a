// Package client is the Go client for stompgate. Run go generate ./client to write it from the specification.
package client

//go:generate go tool oapi-codegen -config oapi-codegen.yaml ../../../api/openapi.yaml
