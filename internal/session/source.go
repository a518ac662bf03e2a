package session

import (
	"container/heap"
	"context"
	"slices"
	"sync"
	"time"

	"stompgate/internal/driver"
	"stompgate/internal/failure"
	"stompgate/internal/message"
)

const (
	// idleAfter closes an unused session, so that other consumers get what it fetched ahead.
	idleAfter = 2 * time.Second
	// reopenAfter paces the tries to replace a broken session.
	reopenAfter = 100 * time.Millisecond
	// Congestion opens a further session only while there are fewer active ones, and fewer in all, than these.
	maxActive   = 4
	maxSessions = 6
)

type sourceKey struct {
	caller string
	from   message.Source
}

// source is one caller's use of one queue or subscription: its sessions, its receivers and one timer for them all.
type source struct {
	manager *Manager
	key     sourceKey

	mu      sync.Mutex
	settled sync.Cond // signals that opening or closing has finished
	caller  message.Caller

	// active take new leases: one session, or more while receivers find them congested.
	active      []*session
	congestedAt time.Time
	// retiring close when their last lease has ended.
	retiring []*session
	opening  bool
	closing  int
	// exclusive is set once a session has shown that the source takes one at a time.
	exclusive bool
	// suspended counts the requests that are deleting the source.
	suspended int
	reopenAt  time.Time
	openError error
	// largest is the size of the largest message seen.
	largest int64

	waiters waitList
	// pinned are the waiters that must be served by one particular session.
	pinned waitList
	due    dueHeap

	pendingDeadLetters []*Lease
	deadLettering      bool

	timer     *time.Timer
	timerAt   time.Time // zero when the timer is not armed
	wakeAt    time.Time // collects the earliest thing to come during advance
	forgotten bool
}

func newSource(m *Manager, key sourceKey) *source {
	s := &source{manager: m, key: key}
	s.settled.L = &s.mu
	return s
}

// advanceAndUnlock first acts on whatever changed under the lock.
func (s *source) advanceAndUnlock() {
	defer s.mu.Unlock()
	s.advance(time.Now())
}

// advance is the one place where time passes, sessions open and close, and waiters are served.
func (s *source) advance(now time.Time) {
	s.wakeAt = time.Time{}
	for len(s.due) > 0 && !s.due[0].due.After(now) {
		s.fallDue(s.due[0])
	}
	s.checkAges(now)
	s.serveWaiters(now)
	s.closeUnused(now)
	s.openIfWanted(now)
	s.startDeadLettering()
	if len(s.due) > 0 {
		s.wake(s.due[0].due)
	}
	s.arm(now)
}

func (s *source) wake(at time.Time) {
	if s.wakeAt.IsZero() || at.Before(s.wakeAt) {
		s.wakeAt = at
	}
}

// arm only ever brings the timer forward: firing early costs less than resetting it for every message.
func (s *source) arm(now time.Time) {
	if s.isUnused() {
		s.forgotten = true
		s.manager.sources.CompareAndDelete(s.key, s)
		if s.timer != nil {
			s.timer.Stop()
		}
		return
	}
	if s.wakeAt.IsZero() || !s.timerAt.IsZero() && !s.wakeAt.Before(s.timerAt) {
		return
	}
	s.timerAt = s.wakeAt
	if s.timer != nil {
		s.timer.Reset(s.wakeAt.Sub(now))
		return
	}
	s.timer = time.AfterFunc(s.wakeAt.Sub(now), func() {
		s.mu.Lock()
		defer s.advanceAndUnlock()
		s.timerAt = time.Time{}
	})
}

func (s *source) isUnused() bool {
	return len(s.active) == 0 && len(s.retiring) == 0 && !s.opening && s.closing == 0 && s.suspended == 0 &&
		s.waiters.demand+s.pinned.demand == 0
}

// fallDue handles the end of a lease or of a delay.
func (s *source) fallDue(h *held) {
	l := h.lease
	switch {
	case l == nil:
		s.unschedule(h)
		h.session.busy--
		h.session.makeReady(h)
	case l.deadline().After(h.due):
		l.reschedule() // it has gained an owner
	default:
		l.end(Expired, true)
		h.session.offer(h, l.past)
	}
}

// checkAges keeps every message within the time that the broker lets it stay unacknowledged.
func (s *source) checkAges(now time.Time) {
	for _, sess := range slices.Backward(s.active) {
		if deadline, limited := sess.deadline(); limited {
			// Early enough for a lease that begins now to run its full length.
			if retireAt := deadline.Add(-min(s.manager.cfg.MaxLease, sess.traits.HoldLimit*4/5)); now.Before(retireAt) {
				s.wake(retireAt)
			} else {
				sess.retire()
			}
		}
	}
	for _, sess := range slices.Backward(s.retiring) {
		if deadline, limited := sess.deadline(); limited && now.Before(deadline) {
			s.wake(deadline)
		} else if limited {
			sess.end()
		}
	}
}

func (s *source) closeUnused(now time.Time) {
	if len(s.active) > 1 && s.wasCongested(now) {
		s.wake(s.congestedAt.Add(idleAfter))
	}
	for len(s.active) > 1 && !s.wasCongested(now) {
		s.active[len(s.active)-1].retire()
	}
	for _, sess := range slices.Backward(s.retiring) {
		if sess.busy == 0 {
			sess.end()
		}
	}
	for _, sess := range slices.Backward(s.active) {
		s.closeIfIdle(sess, now)
	}
}

func (s *source) wasCongested(now time.Time) bool { return now.Sub(s.congestedAt) < idleAfter }

func (s *source) closeIfIdle(sess *session, now time.Time) {
	switch {
	case sess.busy > 0 || s.waiters.demand > 0 || s.hasPinned(sess):
		sess.idleSince = time.Time{}
	case sess.idleSince.IsZero():
		sess.idleSince = now
		fallthrough
	case now.Sub(sess.idleSince) < idleAfter:
		s.wake(sess.idleSince.Add(idleAfter))
	default:
		sess.end()
	}
}

func (s *source) openIfWanted(now time.Time) {
	demand := s.unmetDemand(now)
	switch {
	case demand == 0 || s.opening || s.suspended > 0:
		return
	case s.exclusive && (len(s.retiring) > 0 || s.closing > 0):
		return
	case now.Before(s.reopenAt):
		s.wake(s.reopenAt)
		return
	case s.manager.cfg.HeldBytes.Room(s.key.caller) == 0:
		s.waiters.dismiss(errFull)
		return
	}
	affordable := max(1, s.affordable())
	credit := driver.Demand{Wanted: min(demand, affordable)}
	if s.largest > 0 {
		credit.Ceiling = affordable
	}
	s.opening = true
	sess, caller := &session{source: s}, s.caller
	s.manager.spawn(func() { s.open(sess, caller, credit) })
}

// unmetDemand is the credit that a new session should start with, or 0 if none is wanted.
func (s *source) unmetDemand(now time.Time) int {
	switch {
	case len(s.active) == 0:
		return s.waiters.demand
	case len(s.active) >= maxActive || len(s.active)+len(s.retiring) >= maxSessions || !s.wasCongested(now) || s.affordable() == 0:
		return 0
	}
	// One more helps only if the commits would still queue once they were spread evenly.
	var committing int64
	for _, sess := range s.active {
		committing += sess.committing.Load()
	}
	if committing < int64(len(s.active))*congestedSteps {
		return 0
	}
	return max(1, s.active[0].leases/2)
}

var errFull = failure.New(failure.Overloaded, "The gateway holds as many message bytes as --max-held-bytes allows. Settle some deliveries, then try again.")

// affordable is how many more messages fit in a quarter of the room that is left.
func (s *source) affordable() int {
	const unknownSize = 1 << 20
	size := s.largest
	if size == 0 {
		size = unknownSize
	}
	return int(s.manager.cfg.HeldBytes.Room(s.key.caller) / 4 / size)
}

func (s *source) open(sess *session, caller message.Caller, credit driver.Demand) {
	m := s.manager
	ctx, cancel := context.WithTimeout(m.receiving, m.cfg.CommitTimeout)
	defer cancel()
	consumer, err := m.driver.Open(ctx, caller, s.key.from, credit, sess)

	s.mu.Lock()
	defer s.advanceAndUnlock()
	s.opening, s.openError = false, err
	s.settled.Broadcast()
	if err != nil {
		sess.end()
		s.lostSession(err)
		return
	}
	sess.begin(consumer)
}

// lostSession decides who goes on waiting. A poll that had been working rides out an outage for as long as it
// meant to wait; a new one is told at once.
func (s *source) lostSession(cause error) {
	s.reopenAt = time.Now().Add(reopenAfter)
	if len(s.active) > 0 && failure.CodeOf(cause) != failure.SourceDeleted {
		return // another session serves them
	}
	for w := range s.waiters.all {
		if !w.waitsOutOutage || failure.CodeOf(cause) != failure.BrokerUnavailable {
			w.finish(nil, cause)
		}
	}
}

func (s *source) awaitOpening() {
	for s.opening {
		s.settled.Wait()
	}
}

func (s *source) endSessions() {
	for _, sess := range slices.Concat(s.retiring, s.active) {
		sess.end()
	}
}

// usedUp reports whether a message that has had this many attempts gets no more.
func (s *source) usedUp(attempts int) bool {
	return attempts >= s.manager.cfg.MaxAttempts && !s.key.from.IsDeadLetterQueue()
}

func (s *source) schedule(h *held, due time.Time) {
	h.due = due
	if h.dueIndex > 0 {
		heap.Fix(&s.due, h.dueIndex-1)
	} else {
		heap.Push(&s.due, h)
	}
}

func (s *source) unschedule(h *held) {
	if h.dueIndex > 0 {
		heap.Remove(&s.due, h.dueIndex-1)
	}
}

// dueHeap orders the messages whose lease or delay will end.
type dueHeap []*held

func (d dueHeap) Len() int           { return len(d) }
func (d dueHeap) Less(i, j int) bool { return d[i].due.Before(d[j].due) }

func (d dueHeap) Swap(i, j int) {
	d[i], d[j] = d[j], d[i]
	d[i].dueIndex, d[j].dueIndex = i+1, j+1
}

func (d *dueHeap) Push(x any) {
	h, _ := x.(*held)
	*d = append(*d, h)
	h.dueIndex = len(*d)
}

func (d *dueHeap) Pop() any {
	last := len(*d) - 1
	h := (*d)[last]
	(*d)[last], h.dueIndex = nil, 0
	*d = (*d)[:last]
	return h
}
