// Package limits overloads the gateway's binary and stalls its clients, and checks that memory stays
// within the configured bounds and that other clients are served. docs/performance.md has the figures.
package limits
