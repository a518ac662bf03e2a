package session

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"stompgate/internal/driver"
	"stompgate/internal/failure"
	"stompgate/internal/message"
)

const (
	reasonRejected = "rejected"
	reasonUsedUp   = "attempts used up"
	maxReasonBytes = 1024
	maxBurials     = 100
)

// burial is a message whose attempts ran out with no nack.
type burial struct {
	message *held
	// expired is its last delivery, or nil if that was in an earlier session.
	expired *pastDelivery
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

func (l *Lease) rejectionReason() string {
	if l.settlement.Reject {
		return cmp.Or(l.settlement.Reason, reasonRejected)
	}
	return cmp.Or(l.settlement.Reason, reasonUsedUp)
}

// deadLetter is the copy of a message that goes to the dead-letter queue.
func (s *source) deadLetter(h *held, attempts int, reason string) *message.Send {
	letter := &message.Send{To: s.key.from.DeadLetterQueue(), Message: h.Message}
	if cut := s.manager.driver.Fit(&letter.Message); len(cut) > 0 {
		const maxNamed = 10
		reason += " (cut short to fit the broker: " + strings.Join(cut[:min(len(cut), maxNamed)], ", ") + ")"
	}
	own := slices.DeleteFunc(slices.Clone(letter.Message.Headers), func(h message.Header) bool { return message.IsDeadLetterHeader(h.Name) })
	own = append(own,
		message.Header{Name: message.HeaderDeadLetterReason, Value: reason},
		message.Header{Name: message.HeaderDeadLetterOrigin, Value: s.key.from.Name()},
		message.Header{Name: message.HeaderDeadLetterAttempts, Value: strconv.Itoa(attempts)},
		message.Header{Name: message.HeaderDeadLetterTime, Value: time.Now().UTC().Format(time.RFC3339Nano)},
	)
	letter.Message.Headers = own
	return letter
}

// startBurying commits one batch of burials at a time, all from one session.
func (s *source) startBurying() {
	if s.burying || len(s.toBury) == 0 || s.toBury[0].message.session.consumer == nil {
		return
	}
	m, sess := s.manager, s.toBury[0].message.session
	n := 1
	for n < min(len(s.toBury), maxBurials) && s.toBury[n].message.session == sess {
		n++
	}
	batch := slices.Clone(s.toBury[:n])
	s.toBury, s.burying = slices.Delete(s.toBury, 0, n), true

	c := &commit{manager: m, caller: s.caller, sessions: []*session{sess}}
	for _, b := range batch {
		b.message.spared = true
		c.add(sess, driver.Step{Kind: driver.StepAck, Token: b.message.Token})
		c.add(nil, driver.Step{Kind: driver.StepSend, Send: s.deadLetter(b.message, b.message.attempts, reasonUsedUp)})
	}
	m.spawn(func() { s.bury(c, batch) })
}

func (s *source) bury(c *commit, batch []burial) {
	m, sess := s.manager, c.sessions[0]
	info, err := m.driver.Info()
	if err == nil {
		c.atomic = info.Guarantee == driver.Atomic
		if err = c.run(); err == nil {
			err = c.failures[sess]
		}
		c.endDoubtfulSessions()
	}
	if err != nil {
		m.cfg.Logger.Warn("messages whose attempts are used up could not be dead-lettered, and are offered again",
			"source", s.key.from.Name(), "count", len(batch), "cause", err.Error())
	}
	s.mu.Lock()
	defer s.unlock()
	s.burying = false
	for _, b := range batch {
		sess.busy--
		if err != nil {
			sess.makeReady(b.message)
			continue
		}
		sess.acknowledged(b.message)
		m.deadLetters.Add(1)
		if b.expired != nil {
			rejected := *b.expired
			rejected.State = Rejected
			m.deliveries.retire(&rejected)
		}
	}
}
