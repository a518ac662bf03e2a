// Package faults breaks the gateway, its brokers and the links between them, and checks the final queues
// against what each HTTP call was told. docs/guarantees.md has the figures.
//
// The real binary reaches its broker through a proxy that can cut the link at any frame. Eight workers relay messages
// in batches of 1 to 64, abort one transaction in ten, and act on each answer as docs/transactions.md says. An independent
// client then empties the queues, and checks that:
//
//   - Every input is still queued, or a transaction that acknowledged it has all of its outputs.
//   - Nothing of an ABORTED transaction appears, and everything of a COMMITTED one does.
//   - No transaction's output appears twice, however often its request was repeated.
//   - On ActiveMQ, no transaction appears in part, and no input is relayed twice.
//
// TestLedgerStorm adds kills of PostgreSQL, ledger writes whose answers are lost, frozen gateways, and acks from two
// queues. TestClusterStorm sends each request to the next gateway, and freezes and cuts off both gateways and nodes.
package faults
