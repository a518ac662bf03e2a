package session

import (
	"cmp"
	"slices"

	"stompgate/internal/failure"
	"stompgate/internal/message"
)

const (
	reasonRejected     = "rejected"
	reasonUsedUp       = "attempts used up"
	maxReasonBytes     = 1024
	maxDeadLetterBatch = 100
)

// DeadLetter is a message that is to go to its source's dead-letter queue.
type DeadLetter struct {
	From     message.Source
	Message  message.Message
	Attempts int
	Reason   string
}

// checkReason makes sure that a nack's reason can be a header of the dead letter.
func (m *Manager) checkReason(how *Settlement) error {
	switch {
	case how == nil || how.Reason == "":
		return nil
	case len(how.Reason) > maxReasonBytes:
		return failure.New(failure.InvalidRequest, "reason is %d bytes long. Use at most %d.", len(how.Reason), maxReasonBytes)
	}
	return m.driver.CheckSend(&message.Send{
		To:      message.Destination{Name: "any.dlq"},
		Message: message.Message{Headers: []message.Header{{Name: message.HeaderDeadLetterReason, Value: how.Reason}}},
	})
}

// DeadLetter is for a frozen lease. It is nil unless the settlement dead-letters the message.
func (l *Lease) DeadLetter() *DeadLetter {
	if !l.deadLetters(l.settlement) {
		return nil
	}
	reason := reasonUsedUp
	if l.settlement.Reject {
		reason = reasonRejected
	}
	return &DeadLetter{From: l.source.key.from, Message: l.message.Message, Attempts: l.attempt, Reason: cmp.Or(l.settlement.Reason, reason)}
}

// deadLetterLater is for a message whose attempts ran out with no nack. The gateway takes a lease of its own on it,
// which has no id and no time: if the commit fails, it expires at once and the message is offered again.
func (sess *session) deadLetterLater(h *held, expired *pastDelivery) {
	s := sess.source
	h.lease = &Lease{source: s, session: sess, message: h, attempt: h.attempts, settlement: Settlement{Nack: true}, settling: true, follows: expired}
	sess.busy++
	s.pendingDeadLetters = append(s.pendingDeadLetters, h.lease)
}

// startDeadLettering commits one batch at a time, all from one session.
func (s *source) startDeadLettering() {
	pending := s.pendingDeadLetters
	if s.deadLettering || len(pending) == 0 || pending[0].session.consumer == nil {
		return
	}
	m, caller, owner := s.manager, s.caller, &Owner{}
	var batch []*Lease
	for _, l := range pending[:min(len(pending), maxDeadLetterBatch)] {
		if l.session != pending[0].session {
			break
		}
		l.owner, l.message.deadLetterTried, batch = owner, true, append(batch, l)
	}
	s.pendingDeadLetters, s.deadLettering = slices.Delete(pending, 0, len(batch)), true
	m.spawn(func() {
		if err := m.cfg.Settle(caller, owner, batch); err != nil {
			m.cfg.Logger.Warn("messages whose attempts are used up could not be dead-lettered, and are offered again",
				"source", s.key.from.Name(), "count", len(batch), "cause", err.Error())
		}
		s.mu.Lock()
		defer s.advanceAndUnlock()
		s.deadLettering = false
	})
}
