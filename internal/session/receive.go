package session

import (
	"container/list"
	"context"
	"time"

	"stompgate/internal/driver"
	"stompgate/internal/failure"
	"stompgate/internal/message"
)

// creditGrace is how long the broker gets to answer, so that a queue with a backlog does not look empty.
const creditGrace = 250 * time.Millisecond

// Request asks for deliveries.
type Request struct {
	Source message.Source
	Max    int
	Wait   time.Duration
	Lease  time.Duration
	// On, if set, is the connection that the deliveries must come on, for as long as it lives.
	On Connection

	// ForMove is set when no client will see the deliveries, so that they are no attempts.
	ForMove bool

	stream *Stream
	look   bool
}

// waiter is a Request in a source's list. It is guarded by the source's lock.
type waiter struct {
	Request
	source *source
	list   *waitList
	place  *list.Element
	since  time.Time
	// fillingSince is when there was first something for it, though less than Max.
	fillingSince time.Time
	// waitsOutOutage is set once a session has broken under it. It had been working, so it waits for the broker's return.
	waitsOutOutage bool

	finished   bool
	wake       chan struct{}
	deliveries []Delivery
	err        error
}

// waitList is first come, first served.
type waitList struct {
	waiters list.List
	// demand is the sum of the waiters' Max.
	demand int
}

func (l *waitList) push(w *waiter) {
	w.list, w.place = l, l.waiters.PushBack(w)
	l.demand += w.Max
}

// all lets the waiter that it yields leave the list.
func (l *waitList) all(yield func(*waiter) bool) {
	for place := l.waiters.Front(); place != nil; {
		w, _ := place.Value.(*waiter)
		if place = place.Next(); !yield(w) {
			return
		}
	}
}

func (l *waitList) dismiss(err error) {
	for w := range l.all {
		w.finish(nil, err)
	}
}

func (w *waiter) leaveList() {
	w.list.waiters.Remove(w.place)
	w.list.demand -= w.Max
}

func (w *waiter) finish(deliveries []Delivery, err error) {
	w.leaveList()
	w.source.lastLeft = time.Now()
	w.finished, w.deliveries, w.err = true, deliveries, err
	if w.wake != nil {
		close(w.wake)
	}
}

// Receive leases up to Max messages, as soon as there is one. It returns none after Wait, or when ctx ends.
func (m *Manager) Receive(ctx context.Context, caller message.Caller, req Request) ([]Delivery, error) {
	if err := m.driver.CheckSource(req.Source); err != nil {
		return nil, err
	}
	if err := m.cfg.Ledger.Ready(); err != nil && !req.look {
		return nil, err
	}
	w := &waiter{Request: req, since: time.Now()}
	s := m.lockByKey(caller, sourceKey{caller.Name, req.Source, req.look})
	if m.receiving.Err() != nil {
		s.advanceAndUnlock()
		return nil, errShuttingDown
	}
	w.source, s.cameSoon = s, w.since.Sub(s.lastWanted(w.since)) < m.cfg.IdleTime
	if on := req.On.session; on != nil && on.source == s && !on.ended && !on.stalled {
		s.pinned.push(w)
	} else {
		s.waiters.push(w)
	}
	s.advance(w.since)
	switch {
	case w.finished:
		s.mu.Unlock()
		return w.deliveries, w.err
	case !m.cfg.Waiting.Take(caller.Name, 1):
		w.finish(nil, failure.New(failure.Overloaded, "As many receivers are waiting as --max-waiting allows. Try again."))
		s.advanceAndUnlock()
		return nil, w.err
	}
	defer m.cfg.Waiting.Give(caller.Name, 1)
	w.wake = make(chan struct{})
	s.mu.Unlock()

	s.await(ctx, w)
	if ctx.Err() != nil {
		m.GiveBack(caller, w.deliveries)
		return nil, nil
	}
	if req.ForMove && len(w.deliveries) == 0 && m.receiving.Err() != nil {
		return nil, errShuttingDown // a move would take no deliveries for an empty queue
	}
	return w.deliveries, w.err
}

// await returns when the waiter has finished.
func (s *source) await(ctx context.Context, w *waiter) {
	timer := time.NewTimer(max(w.Wait, creditGrace))
	defer timer.Stop()
	for {
		select {
		case <-w.wake:
			return
		case <-ctx.Done():
		case <-timer.C:
		}
		s.mu.Lock()
		now := time.Now()
		switch s.advance(now); {
		case w.finished:
		case ctx.Err() != nil:
			w.finish(nil, nil)
		default:
			if extra := s.timeIsUp(w, now); extra > 0 {
				timer.Reset(extra)
			}
		}
		s.advanceAndUnlock()
	}
}

// timeIsUp finishes a waiter with whatever there is, or returns how much longer the broker must be given.
func (s *source) timeIsUp(w *waiter, now time.Time) time.Duration {
	sess := s.active
	if w.list == &s.pinned {
		sess = w.On.session
	}
	var supply driver.Supply
	quietAt := s.refilledAt.Add(creditGrace)
	if sess != nil {
		supply = sess.supply()
		quietAt = later(quietAt, later(supply.AnsweredAt.Add(creditGrace), sess.lastArrival.Add(startGap)))
	}
	overdue := now.Sub(w.since) > w.Wait+s.manager.cfg.CommitTimeout+creditGrace
	// Only a retiring session that has the source's one place keeps a new one from opening for long.
	opensSoon := sess == nil && !s.lacksMemory && (!s.exclusive || len(s.sessions) == 0)
	switch {
	case !overdue && sess != nil && (sess.fetching || s.key.look && s.replacing):
		return startGap
	case sess != nil && len(sess.ready) > 0:
		sess.lease(w, now)
	case sess == nil && s.openError != nil && w.waitsOutOutage:
		w.finish(nil, s.openError)
	case supply.Arriving, !overdue && (supply.Asking || s.opening || opensSoon || s.replacing || s.closing+s.suspended > 0):
		return startGap
	case !overdue && now.Before(quietAt):
		return quietAt.Sub(now)
	case s.lacksMemory:
		w.finish(nil, errFull)
	default:
		w.finishEmpty()
	}
	return 0
}

// finishEmpty does not call a source empty that has a message which cannot be read.
func (w *waiter) finishEmpty() { w.finish(nil, w.source.unreadable()) }

// unreadable says why a message that the source holds cannot be read, if it has one.
func (s *source) unreadable() error {
	for _, sess := range s.sessions {
		if len(sess.unreadable) > 0 {
			return sess.unreadable[0].Unreadable
		}
	}
	return nil
}

func (s *source) dismissWaiters(err error) {
	s.waiters.dismiss(err)
	s.pinned.dismiss(err)
}

func (s *source) hasPinned(sess *session) bool {
	for w := range s.pinned.all {
		if w.On.session == sess {
			return true
		}
	}
	return false
}

func (s *source) unpinFrom(sess *session) {
	for w := range s.pinned.all {
		if w.On.session == sess {
			w.leaveList()
			s.waiters.push(w)
		}
	}
}
