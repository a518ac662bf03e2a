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

// attemptTable remembers the attempts of messages that went back to the broker. Without it a message that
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
}

func newAttemptTable() *attemptTable {
	return &attemptTable{
		seed:  maphash.MakeSeed(),
		table: ttlmap.New(ttlmap.Config[uint64, attemptRecord]{Retention: attemptsRetention, MaxWeight: attemptsKept}),
	}
}

// key includes the body, for messages that have no lasting id, or that share one.
func (t *attemptTable) key(from message.Source, h *held) uint64 {
	type identity struct {
		from message.Source
		id   string
		body uint64
	}
	return maphash.Comparable(t.seed, identity{from, h.Identity, h.Digest()})
}

// recall moves what is known of a message that has just arrived out of the table and into it.
func (t *attemptTable) recall(from message.Source, h *held) *held {
	if !h.New {
		h.before, _ = t.table.Take(t.key(from, h))
		h.before.used = max(h.before.used, h.EarlierDeliveries-h.before.unleased)
		h.attempts, h.deadLetterTried = h.before.used, h.before.deadLetterTried
	}
	return h
}

// gaveBack notes a message that goes back with its session's end.
func (t *attemptTable) gaveBack(from message.Source, h *held, traits driver.Traits) {
	record := attemptRecord{used: h.attempts, unleased: h.before.unleased, deadLetterTried: h.deadLetterTried}
	if h.attempts == h.before.used && traits.CountsDeliveries {
		record.unleased++
	}
	t.note(from, h, record)
}

func (t *attemptTable) note(from message.Source, h *held, record attemptRecord) {
	if key := t.key(from, h); record == (attemptRecord{}) {
		t.table.Take(key)
	} else {
		t.table.Put(key, record, 1)
	}
}
