package session

import (
	"cmp"
	"container/list"
	"slices"
	"sync/atomic"
	"time"

	"stompgate/internal/driver"
	"stompgate/internal/failure"
)

// session is one broker connection for one caller and one source. Its leases live and die with it, since
// closing the connection is the one sure way to give messages back. It is guarded by its source's lock.
type session struct {
	source *source
	// consumer and traits are set once, before the first lease.
	consumer driver.Consumer
	traits   driver.Traits
	// committing counts the steps that the broker has yet to answer. It needs no lock.
	committing atomic.Int64

	// reserved is the room taken for the message that is arriving, and overdrawn is set if that filled the pool.
	// Only the driver's reading goroutine uses them.
	reserved  int64
	overdrawn bool

	// held is every message held, in order of arrival.
	held     list.List
	arrivals uint64
	// unacked is how much of its credit the broker has used.
	credit, unacked int
	// ready are the messages that can be leased, in order of arrival.
	ready      []*held
	readyBytes int64
	// busy counts the messages that are leased, delayed or on their way to the dead-letter queue.
	busy       int
	leases     int
	ackedBytes int64

	lastArrival, lastGrant, idleSince time.Time

	// overflowed is set once a message was dropped for lack of room. The broker still has it.
	overflowed bool
	hasLeased  bool
	stalled    bool
	ended      bool
	endCause   error
}

// heldOverhead is what a message costs beyond itself: its frame's header block, its lease and their index entries.
const heldOverhead = 768

// held is a message that the broker has delivered and that has not been acknowledged.
type held struct {
	*driver.Incoming
	session *session
	place   *list.Element
	arrival uint64
	since   time.Time
	size    int64

	// attempts counts the leases so far. before is what was known when it arrived.
	attempts int
	before   attemptRecord
	lease    *Lease
	// deadLetterTried is set from a try at dead-lettering it until its next lease, so that a failure is not retried in a loop.
	deadLetterTried bool

	due      time.Time
	dueIndex int // its place in the source's heap, from 1
}

// Reserve implements driver.Receiver. The message that fills the pool may go on past it, or one that is larger
// than the pool could never be received. Any other finds the pool full.
func (sess *session) Reserve(bytes int) bool {
	pool, caller := sess.source.manager.cfg.HeldBytes, sess.source.key.caller
	if sess.overdrawn {
		pool.Force(caller, int64(bytes))
	} else if !pool.TakeUnlessFull(caller, int64(bytes)) {
		return false
	}
	sess.reserved, sess.overdrawn = sess.reserved+int64(bytes), sess.overdrawn || pool.Room(caller) == 0
	return true
}

func (sess *session) unreserve() {
	if sess.reserved > 0 {
		sess.source.manager.cfg.HeldBytes.Give(sess.source.key.caller, sess.reserved)
		sess.reserved, sess.overdrawn = 0, false
	}
}

// Arrived implements driver.Receiver.
func (sess *session) Arrived(in *driver.Incoming) {
	s := sess.source
	m := s.manager
	h := &held{Incoming: in, session: sess, size: in.Message.Size() + heldOverhead, since: time.Now()}
	s.mu.Lock()
	defer s.mu.Unlock()
	sess.unreserve()
	if sess.ended {
		m.attempts.gaveBack(s.key.from, m.attempts.recall(s.key.from, h), sess.traits)
		return
	}
	m.attempts.recall(s.key.from, h)
	sess.unacked++
	sess.lastArrival = h.since
	s.largest = max(s.largest, h.size)
	// The socket is always read, or receipts would wait behind messages. So what does not fit is dropped,
	// with all that follows, and the session retires, which makes the broker deliver them again.
	if sess.overflowed || in.Dropped != nil || !m.cfg.HeldBytes.TakeUnlessFull(s.key.caller, h.size) {
		m.attempts.gaveBack(s.key.from, h, driver.Traits{CountsDeliveries: true})
		sess.overflowed = true
	} else {
		sess.arrivals++
		h.arrival, h.place = sess.arrivals, sess.held.PushBack(h)
		sess.offer(h, nil)
	}
	s.advance(h.since)
}

// Stalled implements driver.Receiver. A new session either gets the credit, or tells its receivers why not.
func (sess *session) Stalled() {
	sess.source.mu.Lock()
	defer sess.source.advanceAndUnlock()
	sess.retire()
	sess.stalled = true
	sess.source.unpinFrom(sess)
}

// Ended implements driver.Receiver.
func (sess *session) Ended(cause error) {
	s := sess.source
	sess.unreserve()
	s.mu.Lock()
	defer s.advanceAndUnlock()
	if !sess.ended && sess.consumer == nil {
		sess.endCause = cause // begin will see to it
	} else if !sess.ended {
		sess.broke(cause)
	}
}

func (sess *session) broke(cause error) {
	s := sess.source
	if s.suspended == 0 { // or else the caller is deleting the source
		s.manager.cfg.Logger.Warn("a session's broker connection ended; its leases have expired", "source", s.key.from.Name(), "cause", cause.Error())
	}
	wasActive := slices.Contains(s.active, sess)
	sess.end()
	if wasActive || failure.CodeOf(cause) == failure.SourceDeleted {
		for w := range s.waiters.all {
			w.waitsOutOutage = true
		}
		s.openError = cause
		s.lostSession(cause)
	}
}

func (sess *session) begin(consumer driver.Consumer) {
	s := sess.source
	sess.consumer, sess.traits, sess.lastGrant = consumer, consumer.Traits(), time.Now()
	sess.credit = consumer.Want(driver.Demand{})
	s.active, s.exclusive = append(s.active, sess), sess.traits.Exclusive
	s.manager.sessions.Add(1)
	if sess.endCause != nil {
		sess.broke(sess.endCause)
	}
}

// retire sends new leases to a fresh connection.
func (sess *session) retire() {
	if s := sess.source; slices.Contains(s.active, sess) {
		s.active, s.retiring = without(s.active, sess), append(s.retiring, sess)
	}
}

func without(sessions []*session, sess *session) []*session {
	return slices.DeleteFunc(sessions, func(other *session) bool { return other == sess })
}

// end expires the session's leases and closes its connection. A lease in a commit is left to that commit.
func (sess *session) end() {
	if sess.ended {
		return
	}
	s := sess.source
	m := s.manager
	sess.ended, sess.ready = true, nil
	s.active, s.retiring = without(s.active, sess), without(s.retiring, sess)
	s.pendingDeadLetters = slices.DeleteFunc(s.pendingDeadLetters, func(l *Lease) bool { return l.session == sess })
	s.unpinFrom(sess)
	for h := sess.oldest(); h != nil; h = sess.oldest() {
		if h.lease != nil && !h.lease.frozen {
			h.lease.end(Expired, true)
		}
		s.unschedule(h)
		m.attempts.gaveBack(s.key.from, h, sess.traits)
		sess.unlink(h)
	}
	if sess.consumer == nil {
		return
	}
	m.sessions.Add(-1)
	s.closing++
	m.spawn(func() {
		sess.consumer.Close()
		s.mu.Lock()
		defer s.advanceAndUnlock()
		s.closing--
		s.settled.Broadcast()
	})
}

// deadline is when the oldest message will have been unacknowledged for as long as the broker allows, if it has a limit.
func (sess *session) deadline() (time.Time, bool) {
	if sess.traits.HoldLimit == 0 || sess.held.Len() == 0 {
		return time.Time{}, false
	}
	return sess.oldest().since.Add(sess.traits.HoldLimit), true
}

func (sess *session) oldest() *held {
	if sess.held.Len() == 0 {
		return nil
	}
	h, _ := sess.held.Front().Value.(*held)
	return h
}

func (sess *session) unlink(h *held) {
	sess.held.Remove(h.place)
	sess.source.manager.cfg.HeldBytes.Give(sess.source.key.caller, h.size)
}

// drop forgets a message that is the broker's concern again.
func (sess *session) drop(h *held) {
	if !sess.ended {
		sess.unlink(h)
		sess.unacked--
	}
}

func (sess *session) acknowledged(h *held) {
	sess.drop(h)
	if sess.ackedBytes += h.size; sess.traits.AckBudget > 0 && sess.ackedBytes >= sess.traits.AckBudget {
		sess.retire()
	}
}

// offer makes a message ready, or dead-letters it if its attempts are used up. expired is its last delivery, if any.
func (sess *session) offer(h *held, expired *pastDelivery) {
	if s := sess.source; s.usedUp(h.attempts) && !h.deadLetterTried {
		sess.deadLetterLater(h, expired)
		return
	}
	sess.makeReady(h)
}

func (sess *session) offerAfter(h *held, delay time.Duration) {
	if delay == 0 || sess.ended {
		sess.makeReady(h)
		return
	}
	sess.busy++
	sess.source.schedule(h, time.Now().Add(delay))
}

func (sess *session) makeReady(h *held) {
	if sess.ended {
		return
	}
	at := len(sess.ready)
	if h.arrival != sess.arrivals {
		at, _ = slices.BinarySearchFunc(sess.ready, h, func(a, b *held) int { return cmp.Compare(a.arrival, b.arrival) })
	}
	sess.ready = slices.Insert(sess.ready, at, h)
	sess.readyBytes += h.size
}

// lease hands a waiter as many ready messages as it may have.
func (sess *session) lease(w *waiter, now time.Time) {
	s := sess.source
	sess.hasLeased = true
	n := min(w.Max, len(sess.ready))
	deliveries := make([]Delivery, 0, n)
	var bytes int64
	for _, h := range sess.ready[:n] {
		if bytes > 0 && bytes+h.size > s.manager.cfg.MaxAnswerBytes {
			break
		}
		bytes += h.size
		deliveries = append(deliveries, s.newLease(h, w, now).snapshot())
	}
	clear(sess.ready[:len(deliveries)])
	sess.ready, sess.readyBytes = sess.ready[len(deliveries):], sess.readyBytes-bytes
	w.finish(deliveries, nil)
}
