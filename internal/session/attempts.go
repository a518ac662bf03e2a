package session

import (
	"hash/maphash"
	"time"

	"stompgate/internal/driver"
	"stompgate/internal/message"
	"stompgate/internal/ttlmap"
)

const (
	attemptsKept      = 1 << 16
	attemptsRetention = 7 * 24 * time.Hour
)

// attemptTable remembers the attempts and delays of messages that went back to the broker. Without it a message that
// kills its worker would start afresh in each session and never be dead-lettered.
type attemptTable struct {
	seed  maphash.Seed
	table *ttlmap.Table[uint64, attemptRecord]
}

type attemptRecord struct {
	used int
	// unleased is how many of the broker's deliveries went back without an attempt.
	unleased        int
	deadLetterTried bool
	notBefore       time.Time
}

func newAttemptTable() *attemptTable {
	return &attemptTable{
		seed:  maphash.MakeSeed(),
		table: ttlmap.New(ttlmap.Config[uint64, attemptRecord]{Retention: attemptsRetention, MaxWeight: attemptsKept}),
	}
}

// key includes the body, for messages that have no lasting id, or that share one.
func (t *attemptTable) key(from message.Source, id string, h *held) uint64 {
	type identity struct {
		from message.Source
		id   string
		body uint64
	}
	digest := h.digest
	if !h.bodyDropped {
		digest = h.Digest()
	}
	return maphash.Comparable(t.seed, identity{from, id, digest})
}

// recall moves what is known of a message that has just arrived out of the table and into it. Deliveries that this
// gateway did not give back count as attempts, but may be another's give-backs. So until the broker's limit is
// near, they leave the message one lease here.
func (m *Manager) recall(from message.Source, h *held) {
	if h.New {
		return
	}
	h.before, _ = m.attempts.table.Take(m.attempts.key(from, h.Identity, h))
	h.nearLimit = m.isNearLimit(h.EarlierDeliveries)
	elsewhere := h.EarlierAttempts + max(0, h.EarlierDeliveries-h.before.unleased)
	if !h.nearLimit && !from.IsDeadLetterQueue() {
		elsewhere = min(elsewhere, m.cfg.MaxAttempts-1)
	}
	h.before.used = max(h.before.used, elsewhere)
	h.attempts, h.deadLetterTried, h.notBefore = h.before.used, h.before.deadLetterTried, h.before.notBefore
}

func (m *Manager) isNearLimit(earlierDeliveries int) bool {
	return 4*earlierDeliveries >= 3*m.cfg.DeliveryLimit
}

// record is what must be known of a message if it comes again.
func (h *held) record() attemptRecord {
	record := attemptRecord{used: h.attempts, deadLetterTried: h.deadLetterTried}
	if now := time.Now(); h.setAside {
		record.notBefore = now.Add(h.session.source.manager.cfg.MaxLease)
	} else if h.notBefore.After(now) {
		record.notBefore = h.notBefore
	}
	return record
}

// gaveBack notes a message that goes back to the broker.
func (t *attemptTable) gaveBack(from message.Source, h *held, traits driver.Traits) {
	record := h.record()
	if record.unleased = h.before.unleased; h.attempts == h.before.used && (traits.CountsDeliveries || h.session.consumer == nil) {
		record.unleased++
	}
	t.note(from, h.Identity, h, record)
}

func (t *attemptTable) note(from message.Source, id string, h *held, record attemptRecord) {
	if key := t.key(from, id, h); record == (attemptRecord{}) {
		t.table.Take(key)
	} else {
		t.table.Put(key, record, 1)
	}
}
