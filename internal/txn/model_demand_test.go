package txn_test

import (
	"context"
	"testing/synctest"
	"time"

	"stompgate/internal/driver"
	"stompgate/internal/message"
	"stompgate/internal/quota"
	"stompgate/internal/session"
	"stompgate/internal/txn"
)

// The model knows nothing of sessions, so every receive checks that a delay hides its own message, for its whole
// length, and no other. The checks here close sessions and take memory under it, and must not show in any answer.

// count returns how many messages are leased and delayed, unless the models differ or a timer fires within span.
func (r *modelRun) count(span time.Duration) (leased, delayed int, known bool) {
	if timers := r.model().timers(); len(r.models) > 1 || len(timers) > 0 && time.Until(timers[0].at) <= span {
		return 0, 0, false
	}
	for _, msg := range r.model().messages {
		switch msg.place {
		case "leased":
			leased++
		case "delayed":
			delayed++
		}
	}
	return leased, delayed, true
}

// heldMessages relies on each message of a run counting for a little over 1 KiB.
func (r *modelRun) heldMessages() int { return int(r.held.Used() / 1024) }

// checkIdleSource lets the idle time pass. Where only closing gives back, that takes twice as long, and no lease.
func (r *modelRun) checkIdleSource() {
	span := 2 * idleTime
	if r.atomic {
		span = idleTime
	}
	leased, delayed, known := r.count(span)
	if !known || leased > 0 && !r.atomic {
		return
	}
	time.Sleep(span)
	synctest.Wait()
	if held := r.heldMessages(); held > leased+delayed {
		r.t.Fatalf("an idle source holds %d messages, with %d leased and %d delayed", held, leased, delayed)
	}
	for consumer := range r.broker.open.Range {
		if coming := consumer.(driver.Consumer).Supply().Coming; coming > 0 {
			r.t.Fatalf("an idle source would take %d more messages", coming)
		}
	}
	r.reach("idle with a lease", leased > 0)
	r.reach("idle with a delay", delayed > 0)
}

// checkThatTheUnleasedGivesWay uses up a pool in which "in" has something unleased, and receives from another queue.
func (r *modelRun) checkThatTheUnleasedGivesWay() {
	leased, _, known := r.count(idleTime)
	var pool *quota.Pool
	switch {
	case !known:
		return
	case leased == 0 && r.sessions.Stats().Sessions > 0 && r.random.IntN(2) == 0:
		pool = r.connections
	case r.heldMessages() > leased && (r.atomic || leased == 0): // there, what gives way comes again only after the leases
		pool = r.held
	default:
		return
	}
	queue := r.nextID("other")
	_, _, err := r.txns.Send(anyone, sendOp(queue, "o"), txn.Retry{})
	r.wantCode(err, "")
	room := pool.Room("")
	pool.Force("", room)
	got, err := r.sessions.Receive(context.Background(), anyone, session.Request{Source: message.Source{Queue: queue}, Max: 1, Lease: maxLease})
	if pool.Give("", room); len(got) != 1 {
		r.t.Fatalf("with %d messages leased, another queue's receiver got nothing (%v)", leased, err)
	}
	_, err = r.sessions.Settle(anyone, got[0].ID, session.Settlement{})
	r.wantCode(err, "")
	r.reach("memory gave way", pool == r.held)
	r.reach("a connection gave way", pool == r.connections)
}

func (r *modelRun) reach(what string, reached bool) {
	if reached {
		r.reached[what]++
	}
}
