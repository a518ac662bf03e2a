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
	t, past, err := m.lock(caller.Name, id)
	switch {
	case err != nil:
		return nil, err
	case past != nil && past.cause != nil && past.cause.Code == failure.CommitInterrupted:
		return &past.Transaction, notOpen(&past.Transaction) // its 503 would invite a retry that can never succeed
	case past != nil:
		return past.answerCommit(&req)
	}
	if t.awaitCommit(); !t.ended && t.state == Unknown { // a panic cut the commit short, so it must not run again
		m.end(t, Unknown, driver.ErrDefect.Error(), driver.ErrDefect.Cause)
	}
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
	t.noteRefusal(Refusal{Commit: true, Operations: len(req.Operations) > 0}) // in advance: it matters only if t stays open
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
	return m.commit(t, caller, last)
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
		err = cmp.Or(m.findForgotten(t.opener, ops), err)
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

// commit is called with the lock held. last is taken back if the transaction stays open,
// so that the same request can be made again.
func (m *Manager) commit(t *transaction, caller message.Caller, last *addition) (*Transaction, error) {
	var unsettled []string
	var err error
	began, plan := time.Now(), t.plan(caller)
	t.whileCommitting(func() { unsettled, err = m.commits.Commit(plan) })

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

// whileCommitting lets go of the lock while the broker works, and then wakes the requests that waited for that.
func (t *transaction) whileCommitting(work func()) {
	t.state = Committing
	t.mu.Unlock()
	defer func() {
		t.mu.Lock()
		t.state = Unknown // until the caller knows better
		if t.commitDone != nil {
			close(t.commitDone)
			t.commitDone = nil
		}
	}()
	work()
}

func stateAfter(err error) State {
	if err == nil {
		return Committed
	}
	return [...]State{driver.NotSent: Open, driver.Refused: Aborted, driver.OutcomeUnknown: Unknown}[driver.ProgressOf(err)]
}

func (m *Manager) report(state State, g driver.Guarantee, began time.Time) {
	if m.cfg.OnCommit != nil {
		m.cfg.OnCommit(state, g, time.Since(began))
	}
}
