package txn_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"stompgate/internal/driver"
	"stompgate/internal/failure"
	"stompgate/internal/message"
	"stompgate/internal/txn"
)

func annWith(password string) message.Caller {
	return message.Caller{Name: "ann", Login: &message.Login{User: "ann", Password: password}}
}

func TestWorkRunsOnlyUnderItsOwnRequestsLogin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "")
		var passwords []string
		r.broker.set(func(caller *message.Caller, _ *driver.Work, run func() error) error {
			if caller.Login == nil {
				passwords = append(passwords, "none")
			} else if passwords = append(passwords, caller.Login.Password); len(passwords) == 1 {
				time.Sleep(time.Second)
				return errNotSent
			}
			return run()
		})
		for _, id := range []string{"committed", "expiring"} {
			_, _, err := r.txns.Begin(annWith("opener"), txn.Begin{ID: id, Timeout: time.Minute, Operations: []txn.Operation{sendOp("out", id)}})
			r.wantCode(err, "")
		}
		var commits sync.WaitGroup
		for _, password := range []string{"first", "repeat"} {
			commits.Go(func() { _, _ = r.txns.Commit(annWith(password), "committed", txn.Commit{}) })
			synctest.Wait()
		}
		for _, id := range []string{"committed", "expiring"} {
			r.txns.NoteRefusal("ann", id, txn.Refusal{})
			_, _ = r.txns.Get(message.Caller{Name: "ann"}, id)
		}
		commits.Wait()
		time.Sleep(2 * time.Minute)
		synctest.Wait()
		if want := []string{"first", "repeat", "opener"}; !slices.Equal(passwords, want) {
			t.Errorf("the work ran with the passwords %q, want %q", passwords, want)
		}
	})
}

func TestPanicInTheDriverCostsOnlyItsOwnCommit(t *testing.T) {
	for _, dialect := range []string{"standard", "cautious"} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, dialect)
			r.sendInput("m")
			relay := func() (*txn.Transaction, error) {
				ack := txn.Operation{Kind: txn.Ack, Delivery: r.receive("in", 1)[0].ID}
				tx, _, err := r.txns.Begin(anyone, txn.Begin{Commit: true, Operations: []txn.Operation{ack, sendOp("out", "n")}})
				return tx, err
			}
			r.broker.set(func(*message.Caller, *driver.Work, func() error) error { panic("a defect") })
			tx, err := relay()
			if r.wantCode(err, failure.OutcomeUnknown); tx.State != txn.Unknown {
				t.Errorf("the transaction is %s", tx.State)
			}
			r.broker.set(nil)
			time.Sleep(2 * time.Minute)
			_, err = relay()
			if r.wantCode(err, ""); !slices.Equal(r.drain("out"), []string{"n"}) {
				t.Error("the second try did not send once")
			}
		})
	}
}

func TestRepeatsAreAnsweredWhileClosing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "")
		send := func(key string) (string, error) {
			id, _, err := r.txns.Send(anyone, sendOp("out", key), keyed(key))
			return id, err
		}
		_, _ = send("before")
		r.broker.set(func(_ *message.Caller, _ *driver.Work, run func() error) error { time.Sleep(time.Second); return run() })
		go func() { _, _ = send("in flight") }()
		synctest.Wait()
		r.txns.Close()
		time.Sleep(time.Minute)
		for _, key := range []string{"before", "in flight"} {
			if id, err := send(key); err != nil || id != key {
				t.Errorf("the repeat of %q got %q, %v", key, id, err)
			}
		}
		_, err := send("new")
		r.wantCode(err, failure.ShuttingDown)
	})
}

// A commit that names a forgotten delivery drops its transaction. Close must not end it a second time.
func TestCloseRacesATransactionThatIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for range 200 {
			r := newRig(t, "")
			var racing sync.WaitGroup
			start := make(chan struct{})
			for range 20 {
				tx, _, err := r.txns.Begin(anyone, txn.Begin{Timeout: time.Minute})
				r.wantCode(err, "")
				racing.Go(func() {
					<-start
					_, _ = r.txns.Commit(anyone, tx.ID, txn.Commit{Operations: []txn.Operation{{Kind: txn.Ack, Delivery: "forgotten"}}})
				})
			}
			close(start)
			r.txns.Close()
			if racing.Wait(); r.cfg.Open.Used() != 0 {
				t.Fatalf("%d transactions count as open", r.cfg.Open.Used())
			}
		}
	})
}

func (r *rig) move(limit int, retry txn.Retry) (int, error) {
	return r.txns.Move(context.Background(), anyone, txn.Move{From: "in", To: "out", Max: limit, Retry: retry})
}

func TestMoveStopsWhenItsAcksFail(t *testing.T) {
	for _, cause := range []error{errNotSent, errRefused, errUnknown} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, "cautious")
			r.sendInput("m")
			r.broker.set(func(caller *message.Caller, _ *driver.Work, run func() error) error {
				if caller == nil {
					return cause
				}
				return run()
			})
			for range 2 { // the repeat must not copy it again either
				moved, err := r.move(5, keyed("k"))
				if r.wantCode(err, failure.OutcomeUnknown); moved != 0 {
					t.Errorf("it claims to have moved %d", moved)
				}
			}
			r.broker.set(nil)
			if in, out := r.drain("in"), r.drain("out"); len(in) != 1 || len(out) != 1 {
				t.Errorf("the source has %v and the destination %v, want one in each", in, out)
			}
		})
	}
}

func TestRepeatOfAFailedMoveDoesOnlyWhatIsLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "")
		for range 150 {
			r.sendInput("")
		}
		batches := 0
		r.broker.set(func(_ *message.Caller, _ *driver.Work, run func() error) error {
			if batches++; batches == 2 {
				return errNotSent
			}
			return run()
		})
		if moved, err := r.move(100, keyed("k")); err == nil || moved == 0 {
			t.Fatalf("the first try moved %d, with %v", moved, err)
		}
		for range 2 {
			if moved, err := r.move(100, keyed("k")); err != nil || moved != 100 {
				t.Fatalf("a repeat says %d, with %v", moved, err)
			}
		}
		if out := r.drain("out"); len(out) != 100 {
			t.Errorf("%d were moved", len(out))
		}
	})
}
