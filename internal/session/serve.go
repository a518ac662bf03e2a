package session

import "time"

// Messages arrive one by one, so a receiver that wants several waits while they keep coming: until a gap,
// and for no longer than a limit. A subscription that has just begun is slower to get going.
const (
	fillGap        = 3 * time.Millisecond
	fillLimit      = 20 * time.Millisecond
	freshFillGap   = 25 * time.Millisecond
	freshFillLimit = creditGrace
)

// lendAfter is how long a receiver waits for the current session before it takes what a retiring one has left.
// Taking that at once would keep the retiring session from ever draining.
const lendAfter = 200 * time.Millisecond

func (s *source) serveWaiters(now time.Time) {
	for w := s.pinned.first; w != nil; {
		next := w.next
		w.On.session.serve(w, now)
		w = next
	}
	for w := s.waiters.first; w != nil; w = s.waiters.first {
		if s.current != nil {
			s.current.serve(w, now)
		}
		if !w.finished {
			s.lend(w, now)
		}
		if !w.finished {
			break
		}
	}
	if s.current != nil && s.current.overflowed {
		s.current.retire()
	}
}

func (sess *session) serve(w *waiter, now time.Time) {
	s := sess.source
	full := len(sess.ready) >= w.Max || sess.readyBytes >= s.manager.cfg.MaxAnswerBytes
	moreCanCome := !full && !sess.overflowed && (sess.unacked < sess.consumer.Credit() || sess.widen(w.list.demand, now))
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

// widen asks the broker for more when all the credit is in use and receivers still wait. It at least doubles
// the credit, which keeps the subscriptions few, unless the bytes would not fit.
func (sess *session) widen(demand int, now time.Time) bool {
	s, before := sess.source, sess.consumer.Credit()
	more := min(max(demand-len(sess.ready), before), s.affordable())
	if more == 0 && len(sess.ready) == 0 && s.manager.cfg.HeldBytes.Room(s.key.caller) > 0 {
		more = 1
	}
	if more > 0 {
		sess.consumer.Widen(more)
	}
	if sess.consumer.Credit() == before {
		return false
	}
	sess.lastGrant = now
	return true
}

func (s *source) lend(w *waiter, now time.Time) {
	for _, sess := range s.retiring {
		if deadline, limited := sess.deadline(); len(sess.ready) == 0 || limited && now.Add(w.Lease).After(deadline) {
			continue
		}
		if at := w.since.Add(lendAfter); now.Before(at) {
			s.wake(at)
		} else {
			sess.lease(w, now)
		}
		return
	}
}
