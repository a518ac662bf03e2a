package session

import (
	"slices"
	"time"

	"stompgate/internal/driver"
)

// Messages arrive one by one, so a receiver that wants several waits while they keep coming: until a gap,
// and for no longer than a limit. A subscription that has just begun is slower to get going.
const (
	fillGap        = 3 * time.Millisecond
	fillLimit      = 20 * time.Millisecond
	freshFillGap   = 25 * time.Millisecond
	freshFillLimit = creditGrace
)

// What a retiring session has left goes to a receiver that has waited retiringAfter, or to any once the message has waited
// staleAfter. Handing it out at once would keep the session from ever draining.
const (
	retiringAfter = 200 * time.Millisecond
	staleAfter    = 2 * time.Second
)

func (s *source) serveWaiters(now time.Time) {
	for _, sess := range slices.Backward(s.active) {
		if sess.isTooWide() {
			sess.end()
		} else if s.waiters.demand > 0 && sess.isCongested() {
			s.congestedAt = now
		}
	}
	for w := range s.pinned.all {
		w.On.session.serve(w, now)
	}
	for w := range s.waiters.all {
		s.serveFromRetiring(w, now)
		if sess := s.sessionFor(w); sess != nil && !w.finished {
			sess.serve(w, now)
		}
		if !w.finished {
			break
		}
	}
	for _, sess := range slices.Backward(s.active) {
		if sess.overflowed {
			sess.retire()
		}
	}
}

const congestedSteps = 512

// isCongested reports whether so many commits wait for this connection that another would pay. That has a
// price: acks from both cannot be atomic together.
func (sess *session) isCongested() bool {
	return sess.traits.CommitsSlowly && sess.committing.Load() >= congestedSteps
}

func (sess *session) serve(w *waiter, now time.Time) {
	s := sess.source
	full := len(sess.ready) >= w.Max || sess.readyBytes >= s.manager.cfg.MaxAnswerBytes
	moreCanCome := !full && !sess.overflowed && (sess.unacked < sess.credit || sess.widen(w.list.demand, now))
	if len(sess.ready) == 0 {
		return
	}
	if moreCanCome {
		if w.fillingSince.IsZero() {
			w.fillingSince = now
		}
		gap, limit := fillGap, fillLimit
		if now.Sub(sess.lastGrant) < creditGrace {
			gap, limit = freshFillGap, freshFillLimit
		}
		if until := earlier(later(sess.lastArrival, sess.lastGrant).Add(gap), w.fillingSince.Add(limit)); now.Before(until) {
			s.wake(until)
			return
		}
	}
	sess.lease(w, now)
}

// widen asks the broker for more when all the credit is in use and receivers still wait.
func (sess *session) widen(demand int, now time.Time) bool {
	s, before := sess.source, sess.credit
	ceiling := s.affordable()
	if ceiling == 0 && len(sess.ready) == 0 && s.manager.cfg.HeldBytes.Room(s.key.caller) > 0 {
		ceiling = 1
	}
	if ceiling > 0 {
		sess.credit = sess.consumer.Want(driver.Demand{Wanted: demand - len(sess.ready), Ceiling: ceiling})
	}
	if sess.credit > before {
		sess.lastGrant = now
	}
	return sess.credit > before
}

// serveFromRetiring serves a waiter from what a retiring session has left.
func (s *source) serveFromRetiring(w *waiter, now time.Time) {
	for _, sess := range slices.Backward(s.retiring) {
		deadline, limited := sess.deadline()
		switch at := w.since.Add(retiringAfter); {
		case len(sess.ready) == 0:
		case sess.traits.AckBudget > 0 && sess.ackedBytes >= 2*sess.traits.AckBudget:
			// Workers that overlap would otherwise keep it from ever closing.
		case limited && now.Add(w.Lease).After(deadline):
			if sess.leases == 0 {
				sess.end() // better a delay cut short than other messages hidden behind it
			}
		case now.Before(at) && now.Sub(sess.ready[0].since) < staleAfter && s.manager.cfg.HeldBytes.Room(s.key.caller) > 0:
			s.wake(at)
		default:
			sess.lease(w, now)
			return
		}
	}
}

// isTooWide reports whether a session whose credit is fixed has learnt, before its first lease, that the messages
// are too large for it. It can then be replaced at no cost, where later it would overflow.
func (sess *session) isTooWide() bool {
	s := sess.source
	if !sess.traits.Exclusive || sess.hasLeased || len(sess.ready) == 0 {
		return false
	}
	room := s.manager.cfg.HeldBytes.Room(s.key.caller) + sess.readyBytes
	return sess.credit > 1 && int64(sess.credit)*s.largest > room/2
}
