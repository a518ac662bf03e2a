// Package txn is the transaction's state machine. Operations wait here, validated, until the commit, so an
// open transaction holds nothing on the broker, and nothing reaches a broker that it would answer by closing the
// connection. Commit, abort and expiry compete under one lock for the step out of OPEN. After a failed commit the state
// follows from its driver.Progress: OPEN if it was not sent, ABORTED if it was refused, and otherwise UNKNOWN.
//
// A method that fails because of a transaction's state returns that transaction beside its error. For a transaction
// that a peer has, it fails with that Gateway.
package txn

import (
	"time"

	"stompgate/internal/cluster"
	"stompgate/internal/commit"
	"stompgate/internal/driver"
	"stompgate/internal/failure"
	"stompgate/internal/ids"
	"stompgate/internal/ledger"
	"stompgate/internal/message"
	"stompgate/internal/quota"
	"stompgate/internal/session"
)

// Config sets a Manager's limits.
type Config struct {
	IDs                                       *ids.Issuer
	MaxOperations, MaxHeaders, MaxHeaderBytes int
	MaxBodyBytes, MaxTransactionBytes         int64
	// HistoryBytes bounds the outcomes of transactions with generated ids, of which the oldest are dropped.
	HistoryBytes int64
	Retention    time.Duration
	// Open counts open transactions, and QueuedBytes their messages.
	Open, QueuedBytes *quota.Pool
	// Keyed and KeyedBytes count the outcomes that clients named, which are never dropped early.
	Keyed, KeyedBytes *quota.Pool
	// SoleGateway is set if no other gateway can have the ledger.
	SoleGateway bool
	// OnCommit, if set, hears how each commit ended, and each send outside a transaction.
	OnCommit func(state State, g driver.Guarantee, took time.Duration)
}

// Manager holds the transactions of all callers.
type Manager struct {
	sessions *session.Manager
	commits  *commit.Committer
	driver   driver.Driver
	// ledger is nil without one.
	ledger *ledger.Ledger
	// cluster is nil for a gateway that has no peers.
	cluster  *cluster.Cluster
	cfg      Config
	registry *registry
}

// New makes a Manager, which must be closed before its sessions.
func New(sessions *session.Manager, commits *commit.Committer, cfg Config) *Manager {
	m, retention := &Manager{sessions: sessions, commits: commits, driver: commits.Driver, ledger: commits.Ledger, cluster: commits.Cluster, cfg: cfg}, cfg.Retention
	if m.ledger != nil { // then only the keys of additions are named in memory, and days of those would not fit
		retention = min(retention, 15*time.Minute)
	}
	m.registry = newRegistry(newMemoryStore(cfg, retention))
	m.servePeers()
	return m
}

// Close aborts every open transaction, and refuses new ones. Commits in flight go on, and repeats still get their answers.
func (m *Manager) Close() {
	for _, t := range m.registry.close() {
		t.mu.Lock()
		if t.isOpen() {
			session.Release(&t.owner, t.leases)
			m.end(t, Aborted, "the gateway shut down", nil)
		}
		t.mu.Unlock()
	}
}

// Get returns a transaction, also after it has ended.
func (m *Manager) Get(caller message.Caller, id string) (*Transaction, error) {
	t, past, err := m.lock(caller.Name, id)
	switch {
	case err != nil:
		return nil, err
	case past != nil:
		return &past.Transaction, nil
	}
	defer t.mu.Unlock()
	if m.cluster != nil && m.noticeAbort(t) {
		return &t.outcome.Transaction, nil
	}
	return t.snapshot(), nil
}

// lock returns one of: a transaction that has not ended, locked; an outcome; or an error.
func (m *Manager) lock(caller, id string) (*transaction, *outcome, error) {
	t, past, err := m.find(key{caller, id})
	if t != nil {
		if t.lock(); m.cluster.MaySeemGone() {
			m.noticeAbort(t)
		}
		if !t.ended {
			return t, nil, nil
		}
		past = t.outcome
		if t.mu.Unlock(); past == nil && m.ledger != nil { // which may know what this gateway could not
			return m.lock(caller, id)
		}
	}
	switch {
	case err != nil:
		return nil, nil, err
	case past != nil && past.isTransaction():
		return nil, past, nil
	case m.ledger != nil:
		return nil, nil, failure.New(failure.TransactionNotFound,
			"The ledger has no transaction %.128q. This does not mean that it was aborted: its request may still be on its way, and outcomes are kept for %s.", id, m.cfg.Retention)
	case m.cfg.IDs.IsForeign(ids.Transaction, id):
		return nil, nil, errOnOtherGateway(id)
	}
	return nil, nil, failure.New(failure.TransactionNotFound,
		"This gateway does not remember transaction %.128q. This does not mean that it was aborted: outcomes are kept only in the memory of the gateway that ran them, for %s, and not across a restart.", id, m.cfg.Retention)
}

func errOnOtherGateway(id string) error {
	return failure.New(failure.TransactionOnOtherGateway,
		"Transaction %q was opened on another gateway, which alone knows what became of it. This does not mean that it was aborted. Keep each client on one gateway, or give all --advertise and the same --ledger and --auth.", id)
}

// lockOpen returns an open transaction, locked, or else an error and how the transaction stands.
func (m *Manager) lockOpen(caller message.Caller, id string) (*transaction, *Transaction, error) {
	t, past, err := m.lock(caller.Name, id)
	switch {
	case err != nil:
		return nil, nil, err
	case past != nil:
		return nil, &past.Transaction, notOpen(&past.Transaction)
	case t.state != Open:
		defer t.mu.Unlock()
		tx := t.snapshot()
		return nil, tx, notOpen(tx)
	}
	return t, nil, nil
}

func notOpen(tx *Transaction) error {
	if tx.State == Aborted {
		return failure.New(failure.TransactionAborted, "Transaction %q was aborted (%s). Nothing of it took effect; open another.", tx.ID, tx.Reason)
	}
	return failure.New(failure.TransactionNotOpen, "Transaction %q is %s, so it can no longer be changed or aborted.", tx.ID, tx.State)
}

// CheckID says whether a client may name a transaction so.
func CheckID(id string) error {
	const maxLength = 128
	if id == "" || len(id) > maxLength || id == "." || id == ".." {
		return failure.New(failure.InvalidRequest, "The transaction id %.140q is not 1 to %d characters long, or is only dots.", id, maxLength)
	}
	for _, r := range id {
		if !message.IsPortable(r) {
			return failure.New(failure.InvalidRequest, "The transaction id %q contains %q. Use letters, digits and . _ - :", id, string(r))
		}
	}
	return nil
}
