package txn

import (
	"crypto/sha256"
	"encoding/base64"
	"strings"
	"time"

	"stompgate/internal/commit"
	"stompgate/internal/driver"
	"stompgate/internal/failure"
	"stompgate/internal/ids"
	"stompgate/internal/message"
	"stompgate/internal/session"
)

// Retry is what lets a request be repeated safely.
type Retry struct {
	// Key is the Idempotency-Key, or "".
	Key         string
	Fingerprint Fingerprint
}

// id is the name under which a key's outcome is kept, which is also its transaction's id.
func (r Retry) id() string {
	sum := sha256.Sum256([]byte(r.Key))
	return "key:" + base64.RawURLEncoding.EncodeToString(sum[:18])
}

var errKeyReused = failure.New(failure.IdempotencyConflict,
	"This transaction id or Idempotency-Key was used for a different request. Nothing was done; repeat that request exactly, or choose a new one.")

// Begin opens a transaction.
type Begin struct {
	// ID is generated when empty. One that the client chose makes the request repeatable.
	ID            string
	Timeout       time.Duration
	RequireAtomic bool
	// Commit ends the transaction in the same request.
	Commit     bool
	Operations []Operation
	Retry      Retry
}

// Begin opens a transaction, and commits it if asked to. A repeat does nothing, and is reported as such.
func (m *Manager) Begin(caller message.Caller, req Begin) (tx *Transaction, repeated bool, err error) {
	t, err := m.newTransaction(caller, &req)
	if err != nil {
		return nil, false, err
	}
	switch tx, past, err := m.claim(t); {
	case past != nil:
		tx, err = past.answerRepeat(t)
		return tx, true, err
	case tx != nil || err != nil:
		return tx, tx != nil, err
	}
	defer t.mu.Unlock()
	defer func() {
		if !t.ended && t.timeout == nil { // only after a panic; nothing else would ever end it
			m.forget(t)
		}
	}()
	tx, err = m.start(t, req.Operations)
	return tx, false, err
}

// claim gives t its id, and then returns nothing and leaves t locked. If the id is taken, it returns how that
// transaction stands or else its outcome.
func (m *Manager) claim(t *transaction) (*Transaction, *outcome, error) {
	for {
		t.mu.Lock() // before anybody else can find it
		holder, past, err := m.admit(t)
		if holder == nil && past == nil && err == nil {
			return nil, nil, nil
		}
		t.mu.Unlock()
		if holder == nil {
			return nil, past, err
		}
		if tx, past := holder.await(t); tx != nil {
			return tx, nil, holder.conflictWith(t)
		} else if past != nil {
			return nil, past, nil
		}
		// It was dropped without an outcome, so the id is free again.
	}
}

func (m *Manager) newTransaction(caller message.Caller, req *Begin) (*transaction, error) {
	info, err := m.driver.Info()
	if err != nil {
		return nil, err
	}
	if req.RequireAtomic && info.Guarantee != driver.Atomic {
		return nil, failure.New(failure.NotAtomic, "This broker (%s dialect) commits %s, never atomically. Leave out \"require\", and let consumers drop repeats by message_id.", info.Dialect, info.Guarantee)
	}
	now := time.Now()
	t := &transaction{
		owner: session.Owner{Until: now.Add(req.Timeout)}, createdAt: now, named: true, fingerprint: req.Retry.Fingerprint,
		requireAtomic: req.RequireAtomic, staysOpen: !req.Commit, opener: caller, state: Open, contents: contents{guarantee: info.Guarantee},
	}
	switch {
	case req.ID != "":
		t.owner.ID, err = strings.Clone(req.ID), CheckID(req.ID)
	case req.Retry.Key != "":
		t.owner.ID = req.Retry.id()
	default:
		t.owner.ID, t.named = m.cfg.IDs.Issue(ids.Transaction), false
	}
	return t, err
}

// admit answers a repeat even when no more transactions can be opened.
func (m *Manager) admit(t *transaction) (*transaction, *outcome, error) {
	holder, past, err := m.registry.admit(t)
	if holder != nil || past != nil || err != nil || !t.staysOpen || m.cfg.Open.Take(t.opener.Name, 1) {
		return holder, past, err
	}
	t.ended = true
	m.registry.retire(t)
	return nil, nil, failure.New(failure.Overloaded, "As many transactions are open as --max-transactions allows. End some, or commit in one request with \"commit\":true.")
}

func (m *Manager) start(t *transaction, ops []Operation) (*Transaction, error) {
	if !t.staysOpen {
		if _, err := m.add(t, ops, false); err != nil {
			return m.refuseLastOperations(t, ops, err)
		}
		return m.commit(t, t.opener, nil)
	}
	if _, err := m.add(t, ops, true); err != nil {
		m.forget(t)
		return nil, err
	}
	t.timeout = time.AfterFunc(time.Until(t.owner.Until), func() { m.expire(t) })
	return t.snapshot(), nil
}

// await returns how a transaction stands, or else its outcome. A repeat of a request that commits waits for it.
func (t *transaction) await(repeat *transaction) (*Transaction, *outcome) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.staysOpen && t.conflictWith(repeat) == nil {
		t.awaitCommit()
	}
	if t.ended {
		return nil, t.outcome
	}
	return t.snapshot(), nil
}

func (t *transaction) conflictWith(repeat *transaction) error {
	if t.fingerprint != repeat.fingerprint {
		return errKeyReused
	}
	return nil
}

func (o *outcome) answerRepeat(repeat *transaction) (*Transaction, error) {
	switch {
	case !o.isTransaction():
		return nil, errKeyReused
	case o.fingerprint != repeat.fingerprint:
		return &o.Transaction, errKeyReused
	case repeat.staysOpen:
		return &o.Transaction, nil
	}
	return &o.Transaction, o.commitError()
}

// Send publishes one message outside any transaction, and returns once the broker has confirmed it.
func (m *Manager) Send(caller message.Caller, op Operation, retry Retry) (messageID string, tx *Transaction, err error) {
	op.Kind = Send
	if retry.Key != "" {
		tx, _, err = m.Begin(caller, Begin{Commit: true, Operations: []Operation{op}, Retry: retry})
		if err != nil {
			return "", tx, failure.At(failure.NoOperation, err)
		}
		return tx.Operations[0].MessageID, nil, nil
	}
	began := time.Now()
	send, err := m.prepareSend(caller, &op)
	if err != nil {
		return "", nil, err
	}
	_, err = m.commits.Commit(&commit.Plan{Caller: caller, Owner: &session.Owner{}, Steps: []commit.Step{{Send: send, Operation: failure.NoOperation}}})
	if info, infoErr := m.driver.Info(); infoErr == nil {
		m.report(stateAfter(err), info.Guarantee, began)
	}
	if err != nil {
		return "", nil, err
	}
	return send.Message.ID, nil, nil
}
