package txn

import (
	"context"
	"strings"
	"time"

	"stompgate/internal/failure"
	"stompgate/internal/ids"
	"stompgate/internal/message"
	"stompgate/internal/session"
)

const (
	// MaxMove is the most that one Move takes.
	MaxMove   = 100_000
	moveBatch = 64
	moveLease = time.Minute
)

// Move takes up to limit messages from one queue to another, each as an ack and a copy in one transaction.
// It stops early when the source is empty, or when a message that it has moved comes back as a new dead letter.
func (m *Manager) Move(ctx context.Context, caller message.Caller, from, to string, limit int) (moved int, err error) {
	switch {
	case limit < 1 || limit > MaxMove:
		return 0, failure.New(failure.InvalidRequest, "max is %d. Use 1 to %d.", limit, MaxMove)
	case from == to:
		return 0, failure.New(failure.InvalidRequest, "to names the source queue itself. Name another queue.")
	}
	destination := message.Destination{Name: to}
	if err := m.driver.CheckSend(&message.Send{To: destination}); err != nil {
		return 0, err
	}
	began, seen := time.Now(), map[string]bool{}
	for moved < limit && ctx.Err() == nil {
		req := session.Request{Source: message.Source{Queue: from}, Max: min(moveBatch, limit-moved), Lease: moveLease}
		deliveries, err := m.sessions.Receive(ctx, caller, req)
		if err != nil || len(deliveries) == 0 {
			return moved, err
		}
		var fresh, returned []session.Delivery
		for _, d := range deliveries {
			if seen[d.Message.ID] && deadLetteredSince(&d.Message, began) {
				returned = append(returned, d)
			} else {
				fresh = append(fresh, d)
			}
		}
		m.sessions.GiveBack(caller, returned)
		if err := m.moveBatch(caller, fresh, destination); err != nil {
			return moved, err
		}
		if moved += len(fresh); len(returned) > 0 {
			break
		}
		for _, d := range fresh {
			seen[strings.Clone(d.Message.ID)] = true // a copy, which lets the frame go
		}
	}
	return moved, nil
}

func deadLetteredSince(m *message.Message, since time.Time) bool {
	at, err := time.Parse(time.RFC3339Nano, m.Header(message.HeaderDeadLetterTime))
	return err == nil && at.After(since)
}

func (m *Manager) moveBatch(caller message.Caller, deliveries []session.Delivery, to message.Destination) (err error) {
	plan := &session.Plan{Owner: &session.Owner{ID: m.cfg.IDs.Issue(ids.Transaction), Until: time.Now().Add(moveLease)}}
	defer func() {
		if err != nil {
			session.Release(plan.Owner, plan.Leases)
			m.sessions.GiveBack(caller, deliveries)
		}
	}()
	for _, d := range deliveries {
		if err := m.checkCopy(d.Message); err != nil {
			return err
		}
		claim, err := m.sessions.Hold(caller, plan.Owner, d.ID, &session.Settlement{})
		if err != nil {
			return err
		}
		plan.Leases = append(plan.Leases, claim.Lease)
		plan.Steps = append(plan.Steps,
			session.Step{Lease: claim.Lease, Operation: failure.NoOperation},
			session.Step{Send: &message.Send{To: to, Message: d.Message}, Operation: failure.NoOperation})
	}
	_, err = m.sessions.Commit(caller, plan)
	return err
}
