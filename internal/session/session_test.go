package session_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"stompgate/internal/driver"
	"stompgate/internal/failure"
	"stompgate/internal/message"
	"stompgate/internal/session"
)

func TestNoMessageIsHeldPastTheBrokersLimit(t *testing.T) {
	const limit = 25 * time.Minute
	withRig(t, driver.Traits{HoldLimit: limit}, func(t *testing.T, r *rig) {
		r.queue.fill(1, 10)
		r.receive(1, 9*time.Minute)
		rest(9 * time.Minute)

		second := r.receive(1, 15*time.Minute)[0]
		rest(15*time.Minute - time.Second)
		r.settle(second, session.Settlement{Nack: true, Delay: 15 * time.Minute}) // the lease ran its full length

		rest(2 * time.Minute)
		if got := r.receive(1, time.Minute); len(got) != 0 {
			t.Fatalf("the limit cut the delay short: %+v", got)
		}
		rest(13 * time.Minute)
		if got := r.receive(1, time.Minute); len(got) != 1 || got[0].Attempt != 3 {
			t.Fatalf("after the delay, got %+v; want attempt 3", got)
		}
		if r.queue.longestHold > limit || r.queue.longestHold < limit-2*time.Minute {
			t.Errorf("the message was held for %s, want nearly %s", r.queue.longestHold, limit)
		}
	})
}

func TestSessionRetiresAfterItsAckBudgetAndKeepsItsLeases(t *testing.T) {
	for _, exclusive := range []bool{false, true} {
		withRig(t, driver.Traits{AckBudget: 10_000, Exclusive: exclusive}, func(t *testing.T, r *rig) {
			r.queue.fill(41, 1000)
			slow := r.receive(1, 10*time.Minute)[0]
			for i := range 40 {
				got := r.receive(1, time.Minute)
				if len(got) != 1 || got[0].Attempt != 1 {
					t.Fatalf("receive %d got %+v", i, got)
				}
				if open := r.Stats().Sessions; exclusive && open > 1 {
					t.Fatalf("%d sessions are open on an exclusive source", open)
				}
				r.settle(got[0], session.Settlement{})
				if i == 7 { // past the budget, but short of twice it, where lending stops
					r.settle(slow, session.Settlement{})
				}
			}
			if rest(time.Minute); r.queue.opened < 3 || r.Stats().Sessions != 0 || len(r.queue.waiting) != 0 {
				t.Errorf("opened %d sessions, %d still open, %d messages left", r.queue.opened, r.Stats().Sessions, len(r.queue.waiting))
			}
		})
	}
}

func TestDeliveriesGivenBackUnleasedAreNoAttempts(t *testing.T) {
	withRig(t, driver.Traits{CountsDeliveries: true}, func(t *testing.T, r *rig) {
		r.queue.fill(1, 10)
		for range 2 * maxAttempts {
			r.GiveBack(anyone, r.receive(1, time.Minute))
			rest(time.Minute)
		}
		if got := r.receive(1, time.Minute); len(got) != 1 || got[0].Attempt != 1 || r.queue.opened != 2*maxAttempts+1 {
			t.Fatalf("in session %d got %+v, want attempt 1", r.queue.opened, got)
		}
	})
}

func TestBrokersCountOutlivesTheGateway(t *testing.T) {
	withRig(t, driver.Traits{CountsDeliveries: true}, func(t *testing.T, r *rig) {
		r.queue.fill(2, 10)
		r.queue.waiting[0].deliveries, r.queue.waiting[1].deliveries = 15, 14
		got := r.receive(1, time.Minute)
		if len(got) != 1 || got[0].Message.ID != "10-1" || got[0].Attempt != maxAttempts {
			t.Fatalf("got %+v, want the second message on its last attempt", got)
		}
		if rest(time.Second); len(r.queue.published) != 1 || r.queue.published[0].To.Name != "q.dlq" || r.queue.published[0].Message.ID != "10-0" {
			t.Fatalf("published %+v, want the first message in q.dlq", r.queue.published)
		}
	})
}

func TestMessageStaysWhenItsDeadLetterIsRefused(t *testing.T) {
	withRig(t, driver.Traits{}, func(t *testing.T, r *rig) {
		r.queue.publishErr = driver.Fail(driver.Refused, failure.BrokerDenied, "no")
		r.queue.fill(1, 10)
		for attempt := 1; attempt <= maxAttempts+2; attempt++ {
			if got := r.receive(1, time.Second); len(got) != 1 || got[0].Attempt != attempt {
				t.Fatalf("got %+v, want attempt %d", got, attempt)
			}
			rest(time.Minute)
		}
		r.queue.change(func() { r.queue.publishErr = nil })
		r.receive(1, time.Second)
		rest(time.Minute)
		if got := r.receive(1, time.Second); len(got) != 0 || len(r.queue.published) != 1 {
			t.Fatalf("got %+v and %d dead letters, want only the dead letter", got, len(r.queue.published))
		}
	})
}

// Credit is granted before sizes are known, so the bound must also hold when small messages turn large.
func TestHeldBytesStayBoundedWhenMessagesGrow(t *testing.T) {
	withRig(t, driver.Traits{CountsDeliveries: true}, func(t *testing.T, r *rig) {
		const large = 1 << 20
		r.queue.fill(200, 10)
		r.queue.fill(60, large)
		seen := map[string]bool{}
		for got := r.receive(100, time.Minute); len(got) > 0; got = r.receive(100, time.Minute) {
			for _, d := range got {
				if rest(0); r.held.Used() > maxHeld+large+1024 {
					t.Fatalf("%d bytes are held", r.held.Used())
				}
				if seen[d.Message.ID] || d.Attempt != 1 {
					t.Fatalf("%s came again, or as attempt %d", d.Message.ID, d.Attempt)
				}
				seen[d.Message.ID] = true
				r.settle(d, session.Settlement{})
			}
		}
		if rest(time.Minute); len(seen) != 260 || r.held.Used() != 0 {
			t.Fatalf("received %d of 260, and %d bytes are still held", len(seen), r.held.Used())
		}
	})
}

func TestOverlappingWorkersCannotKeepASpentSessionOpen(t *testing.T) {
	withRig(t, driver.Traits{AckBudget: 10_000, Exclusive: true}, func(t *testing.T, r *rig) {
		r.queue.fill(100, 1000)
		var working []session.Delivery
		for range 100 {
			got := r.receive(1, time.Minute) // before the last one is acked
			if len(working) > 0 {
				r.settle(working[0], session.Settlement{})
			} else if len(got) == 0 {
				t.Fatal("nothing is leased, yet nothing can be received")
			}
			working = got
		}
		if r.queue.opened < 5 {
			t.Errorf("about 13 budgets were acked on %d sessions", r.queue.opened)
		}
	})
}

func TestFixedCreditIsCutDownToLargeMessages(t *testing.T) {
	withRig(t, driver.Traits{Exclusive: true}, func(t *testing.T, r *rig) {
		r.queue.fill(60, 500_000)
		r.receive(1, 10*time.Minute) // stays leased, so the session cannot be replaced
		for i := range 59 {
			got := r.receive(1, time.Minute)
			if len(got) != 1 {
				t.Fatalf("only %d of the other 59 could be received", i)
			}
			r.settle(got[0], session.Settlement{})
		}
	})
}

func TestMessagesThatFillThePoolCanBeReceived(t *testing.T) {
	withRig(t, driver.Traits{}, func(t *testing.T, r *rig) {
		r.queue.fill(100, 10)
		small := r.receive(100, 10*time.Minute)
		r.queue.fill(20, 1<<20)
		for _, d := range small[1:] {
			r.settle(d, session.Settlement{})
		}
		if rest(time.Second); !r.held.IsFull() || len(r.receive(1, time.Minute)) != 1 {
			t.Fatalf("%d bytes are held, and nothing could be received", r.held.Used())
		}
	})
}

func TestOldSessionNeitherHidesMessagesNorPromisesTimeThatItLacks(t *testing.T) {
	withRig(t, driver.Traits{HoldLimit: 25 * time.Minute}, func(t *testing.T, r *rig) {
		closes := time.Now().Add(25 * time.Minute)
		r.queue.fill(1, 10)
		r.receive(2, 9*time.Minute) // which leaves it credit to spare
		rest(9 * time.Minute)
		first := r.receive(1, 15*time.Minute)[0]
		rest(3 * time.Minute)

		r.queue.fill(1, 11)
		rest(time.Second)
		lent, err := r.Extend(anyone, r.receive(1, time.Minute)[0].ID, 15*time.Minute)
		if err != nil || lent.LeaseExpiresAt.After(closes) {
			t.Fatalf("the lease is to last until %v (%v), but its session closes at %v", lent.LeaseExpiresAt, err, closes)
		}
		r.settle(lent, session.Settlement{Nack: true})
		r.settle(first, session.Settlement{Nack: true, Delay: 15 * time.Minute})
		if got := r.receive(2, 15*time.Minute); len(got) == 0 {
			t.Fatal("a ready message is hidden behind another's delay")
		}
	})
}

func TestReceiverIsServedByANewSessionWhenCreditIsRefused(t *testing.T) {
	withRig(t, driver.Traits{}, func(t *testing.T, r *rig) {
		r.queue.fill(2, 10)
		first := r.receive(1, time.Minute)[0]
		r.queue.change(func() { r.queue.consumers[0].refusesCredit = true })
		if got := r.receive(1, time.Minute); len(got) != 1 {
			t.Fatal("the queue looks empty")
		}
		r.settle(first, session.Settlement{}) // its lease went on
	})
}

func TestOnlyOneArrivingMessageMayOverfillThePool(t *testing.T) {
	withRig(t, driver.Traits{}, func(t *testing.T, r *rig) {
		for _, queue := range []string{"a", "b"} {
			_, _ = r.Receive(t.Context(), anyone, session.Request{Source: message.Source{Queue: queue}, Max: 1})
		}
		a, b := r.queue.consumers[0].receiver, r.queue.consumers[1].receiver
		if !b.Reserve(1, 0) || !a.Reserve(maxHeld, 0) || b.Reserve(1, 0) || !a.Reserve(maxHeld, 0) {
			t.Error("the message that filled the pool must go on, and the other must not")
		}
		if !b.Reserve(1, 15) {
			t.Error("a message that is near the broker's limit would be given back")
		}
		a.Ended(errors.New("cut"))
		b.Arrived(&driver.Incoming{Dropped: driver.NewDigest()})
		if r.held.Used() != 0 {
			t.Errorf("%d bytes are still reserved", r.held.Used())
		}
	})
}

var quorum = driver.Traits{CountsDeliveries: true, Tail: message.Destination{Name: "q"}}

// A login that may only read can renew nothing, and all of a batch comes near the limit together.
func TestMessagesThatCannotBeRenewedStayWithinTheLimitAndHideNoOther(t *testing.T) {
	withRig(t, quorum, func(t *testing.T, r *rig) {
		r.queue.publishErr = driver.Fail(driver.Refused, failure.BrokerDenied, "no")
		r.queue.fill(5, 10)
		worn := slices.Clone(r.queue.waiting)
		for round := range 60 {
			r.queue.fill(1, 100+round)
			if rest(3 * time.Second); len(r.queue.waiting) == 0 {
				t.Fatalf("in round %d an idle gateway hides a new message", round)
			}
			var kept []session.Delivery
			for got := r.receive(10, time.Minute); len(got) > 0; got = r.receive(10, time.Minute) {
				for _, d := range got {
					if len(d.Message.Body) == 10 {
						kept = append(kept, d)
					} else {
						r.settle(d, session.Settlement{})
					}
				}
			}
			if r.GiveBack(anyone, kept); len(kept) != len(worn) {
				t.Fatalf("in round %d only %d could be leased", round, len(kept))
			}
		}
		for _, m := range worn {
			if m.deliveries > 18 {
				t.Errorf("%s was delivered %d times", m.ID, m.deliveries)
			}
		}
		if n := r.Stats().Unrenewed; n != 5 {
			t.Errorf("the gauge says %d", n)
		}
	})
}

func TestRenewalKeepsADelay(t *testing.T) {
	withRig(t, quorum, func(t *testing.T, r *rig) {
		r.queue.fill(1, 10)
		r.settle(r.receive(2, time.Minute)[0], session.Settlement{Nack: true, Delay: 10 * time.Minute})
		ends := time.Now().Add(10 * time.Minute)
		var got []session.Delivery
		for ; len(got) == 0 && time.Until(ends) > -time.Minute; got = r.receive(1, time.Minute) {
			rest(5 * time.Second)
		}
		if time.Now().Before(ends) || len(got) != 1 || got[0].Attempt != 2 || r.Stats().Renewed < 2 {
			t.Errorf("%s before the end of its delay, after %d renewals, got %+v", time.Until(ends), r.Stats().Renewed, got)
		}
	})
}

func TestDelaysCannotUseUpFixedCredit(t *testing.T) {
	withRig(t, driver.Traits{Exclusive: true}, func(t *testing.T, r *rig) {
		r.queue.fill(40, 500_000) // more than fit in memory
		for i := range 40 {
			got := r.receive(1, time.Minute)
			if len(got) != 1 || got[0].Attempt != 1 {
				t.Fatalf("behind %d delays, got %d", i, len(got))
			}
			r.settle(got[0], session.Settlement{Nack: true, Delay: 10 * time.Minute})
		}
	})
}

func TestOneMessageThatCannotBeCarriedHoldsUpNoOtherDeadLetter(t *testing.T) {
	withRig(t, quorum, func(t *testing.T, r *rig) {
		r.queue.fill(5, 10)
		for _, m := range r.queue.waiting {
			m.deliveries = 15
		}
		r.queue.waiting[2].BodyUnavailable = true
		r.receive(5, time.Minute)
		if rest(time.Second); r.Stats().DeadLetters != 4 || r.Stats().Unrenewed != 1 {
			t.Errorf("got %+v, want four dead letters and one held", r.Stats())
		}
	})
}

func TestLongPollPassesDelaysThatHaveAllTheCreditThatWorks(t *testing.T) {
	withRig(t, driver.Traits{}, func(t *testing.T, r *rig) {
		r.queue.servesOneSubscription = true
		r.queue.fill(2, 10)
		r.settle(r.receive(1, time.Minute)[0], session.Settlement{Nack: true, Delay: 10 * time.Minute})
		rest(time.Minute)
		asked := time.Now()
		got, err := r.Receive(t.Context(), anyone, session.Request{Source: message.Source{Queue: "q"}, Max: 1, Wait: time.Minute, Lease: time.Minute})
		if len(got) != 1 || time.Since(asked) > time.Second {
			t.Errorf("after %s it got %d (%v)", time.Since(asked), len(got), err)
		}
	})
}
