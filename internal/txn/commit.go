package txn

import (
	"cmp"
	"time"

	"stompgate/internal/driver"
	"stompgate/internal/failure"
	"stompgate/internal/message"
	"stompgate/internal/session"
)

// Commit ends a transaction.
type Commit struct {
	// Operations are added last, and only if the commit goes ahead.
	Operations []Operation
	// OperationCount, if set, is how many operations the client expects in all.
	OperationCount *int
	// Fingerprint is needed only with Operations.
	Fingerprint Fingerprint
}

// Commit commits, or repeats the answer of the commit that did. It takes no context: a client that hangs up
// does not stop a commit.
func (m *Manager) Commit(caller message.Caller, id string, req Commit) (*Transaction, error) {
	t, past, err := m.lock(caller, id)
	switch {
	case err != nil:
		return nil, err
	case past != nil && past.cause != nil && past.cause.Code == failure.CommitInterrupted:
		return &past.Transaction, notOpen(&past.Transaction) // its 503 would invite a retry that can never succeed
	case past != nil:
		return past.answerCommit(&req)
	}
	t.awaitCommit()
	if t.ended {
		past = t.outcome
		t.mu.Unlock()
		if past == nil {
			return m.Commit(caller, id, req)
		}
		return past.answerCommit(&req)
	}
	defer t.mu.Unlock()

	incomplete := t.refused || t.lastOperationsOwed && len(req.Operations) == 0
	if len(req.Operations) > 0 {
		t.lastOperationsOwed = true // of no account once it has ended
	}
	last, err := m.add(t, req.Operations, false)
	if err != nil {
		return m.refuseLastOperations(t, req.Operations, err)
	}
	if err := checkComplete(len(t.operations), incomplete, req.OperationCount); err != nil {
		last.undo(t)
		return t.snapshot(), err
	}
	if t.commitPrint = (Fingerprint{}); len(req.Operations) > 0 {
		t.commitPrint = req.Fingerprint
	}
	return m.commit(t, last)
}

// awaitCommit is called with the lock held, and returns with it held and no commit in flight.
func (t *transaction) awaitCommit() {
	for t.state == Committing {
		if t.commitDone == nil {
			t.commitDone = make(chan struct{})
		}
		done := t.commitDone
		t.mu.Unlock()
		<-done
		t.mu.Lock()
	}
}

func checkComplete(have int, refused bool, expected *int) error {
	switch {
	case expected != nil && *expected != have:
		return failure.New(failure.TransactionIncomplete, "operation_count is %d, but the transaction has %d operations. Look at them, and add what is missing or abort.", *expected, have)
	case expected == nil && refused:
		return failure.New(failure.TransactionIncomplete,
			"An earlier request to add to this transaction was refused, so it may hold only part of the work. Abort it, or commit with operation_count to say that its %d operations are all.", have)
	}
	return nil
}

// answerCommit never reports success for operations that the transaction did not have.
func (o *outcome) answerCommit(req *Commit) (*Transaction, error) {
	tx := &o.Transaction
	if o.State != Aborted {
		if len(req.Operations) > 0 && req.Fingerprint != o.commitPrint {
			return tx, failure.New(failure.IdempotencyConflict, "Transaction %q is already %s, and this request is not the commit that ended it. Its operations were not added.", o.ID, o.State)
		}
		if err := checkComplete(len(o.Operations), false, req.OperationCount); err != nil {
			return tx, err
		}
	}
	return tx, o.commitError()
}

func (o *outcome) commitError() error {
	switch {
	case o.cause != nil:
		return o.cause
	case o.State == Aborted:
		return notOpen(&o.Transaction)
	}
	return nil
}

// refuseLastOperations ends a commit whose own operations could not be added.
func (m *Manager) refuseLastOperations(t *transaction, ops []Operation, err error) (*Transaction, error) {
	if failure.CodeOf(err) == failure.LeaseLost {
		err = cmp.Or(m.findForgotten(t.caller, ops), err)
	}
	switch cause := failure.From(err); {
	case cause.Code == failure.LeaseLost:
		session.Release(&t.owner, t.leases)
		m.report(Aborted, t.guarantee, time.Now())
		return m.end(t, Aborted, cause.Detail, cause), err
	// An earlier try may have committed before a restart, so not even ABORTED can be claimed.
	case cause.Code == failure.DeliveryUnknown, cause.Code == failure.DeliveryOnOtherGateway, !t.staysOpen:
		m.forget(t)
		return nil, err
	}
	return t.snapshot(), err
}

func (m *Manager) findForgotten(caller message.Caller, ops []Operation) error {
	for i := range ops {
		if id := cmp.Or(ops[i].Delivery, ops[i].Copy); id != "" {
			if _, err := m.sessions.Get(caller, id); err != nil {
				return failure.At(i, err)
			}
		}
	}
	return nil
}

// commit is called with the lock held, and lets go of it while the broker works. last is taken back if the
// transaction stays open, so that the same request can be made again.
func (m *Manager) commit(t *transaction, last *addition) (*Transaction, error) {
	t.state = Committing
	began, caller, plan := time.Now(), t.caller, t.plan()
	t.mu.Unlock()
	unsettled, err := m.sessions.Commit(caller, plan)
	t.mu.Lock()
	if t.commitDone != nil {
		close(t.commitDone)
		t.commitDone = nil
	}

	state := stateAfter(err)
	if state == Open && !t.staysOpen {
		state = Aborted
	}
	m.report(state, t.guarantee, began)
	switch state {
	case Committed:
		return m.end(t, state, "", nil, unsettled...), nil
	case Open:
		t.state = Open
		last.undo(t)
		t.timeout.Reset(time.Until(t.owner.Until)) // it may have fired meanwhile
		return t.snapshot(), err
	default:
		session.Release(&t.owner, t.leases)
		cause := failure.From(err)
		return m.end(t, state, cause.Detail, cause), err
	}
}

// stateAfter is Open when nothing was written.
func stateAfter(err error) State {
	switch failure.CodeOf(err) {
	case "":
		return Committed
	case failure.LeaseLost, failure.BrokerDenied, failure.BrokerRefused, failure.CommitInterrupted, failure.InvalidName:
		return Aborted
	case failure.BrokerUnavailable, failure.Overloaded, failure.ShuttingDown, failure.Unauthenticated:
		return Open
	default:
		return Unknown
	}
}

func (m *Manager) report(state State, g driver.Guarantee, began time.Time) {
	if m.cfg.OnCommit != nil {
		m.cfg.OnCommit(state, g, time.Since(began))
	}
}
