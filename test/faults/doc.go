// Package faults breaks the gateway, its brokers and the links between them, and checks the final queues
// against what each HTTP call was told. docs/guarantees.md explains the method and has the figures.
package faults
