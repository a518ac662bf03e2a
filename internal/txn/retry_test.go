package txn_test

import (
	"reflect"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"stompgate/internal/failure"
	"stompgate/internal/message"
	"stompgate/internal/quota"
	"stompgate/internal/txn"
)

func keyed(key string) txn.Retry {
	return txn.Retry{Key: key, Fingerprint: txn.Fingerprint{1}}
}

func TestKeyedOutcomesAreNeverDroppedEarly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "", func(cfg *txn.Config) { cfg.Keyed, cfg.HistoryBytes = quota.New(2, 0), 1 })
		send := func(key string) (string, error) {
			id, _, err := r.txns.Send(anyone, sendOp("q", ""), keyed(key))
			return id, err
		}
		first, _ := send("a")
		second, _ := send("b")
		_, err := send("c")
		r.wantCode(err, failure.Overloaded)

		time.Sleep(retention - time.Second)
		if again, err := send("a"); err != nil || again != first {
			t.Fatalf("the repeat gave %q, %v; want %q", again, err, first)
		}
		time.Sleep(2 * time.Second)
		third, err := send("c")
		r.wantCode(err, "")
		if got, want := r.drain("q"), []string{first, second, third}; !slices.Equal(got, want) {
			t.Fatalf("the queue holds %v, want %v", got, want)
		}
	})
}

func TestKeptOutcomeReadsBackWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "")
		r.sendInput("a")
		r.sendInput("b")
		got := r.receive("in", 2)
		committed, _, err := r.txns.Begin(anyone, txn.Begin{ID: "t", Timeout: time.Minute, Commit: true, Operations: []txn.Operation{
			{Kind: txn.Ack, Delivery: got[0].ID},
			{Kind: txn.Send, To: message.Destination{Name: "news", Topic: true}, Copy: got[0].ID},
			{Kind: txn.Nack, Delivery: got[1].ID, Delay: time.Second, Reason: "später"},
		}})
		r.wantCode(err, "")
		kept, err := r.txns.Get(anyone, "t")
		r.wantCode(err, "")
		if !kept.CreatedAt.Equal(committed.CreatedAt) || !kept.ExpiresAt.Equal(committed.ExpiresAt) {
			t.Errorf("the times changed: %+v, want %+v", kept, committed)
		}
		kept.CreatedAt, kept.ExpiresAt = committed.CreatedAt, committed.ExpiresAt
		if !reflect.DeepEqual(kept, committed) {
			t.Errorf("kept %+v, want %+v", kept, committed)
		}
	})
}

// A transaction can be dropped and opened again under its name while the key of a send to it is still kept.
// Skipping that send as a repeat would commit an ack without it.
func TestKeyedSendIsQueuedAgainInANewTransactionOfTheSameName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "")
		openAndSend := func() {
			_, _, err := r.txns.Begin(anyone, txn.Begin{ID: "t", Timeout: time.Minute})
			r.wantCode(err, "")
			for range 2 {
				_, _, err = r.txns.QueueSend(anyone, "t", sendOp("out", "n"), keyed("k"))
				r.wantCode(err, "")
			}
		}
		openAndSend()
		tx, err := r.txns.Commit(anyone, "t", txn.Commit{Operations: []txn.Operation{{Kind: txn.Ack, Delivery: "forgotten"}}})
		if r.wantCode(err, failure.DeliveryUnknown); tx != nil {
			t.Fatalf("a state was claimed: %+v", tx)
		}
		time.Sleep(time.Millisecond)
		openAndSend()
		_, err = r.txns.Commit(anyone, "t", txn.Commit{})
		r.wantCode(err, "")
		if got := r.drain("out"); !slices.Equal(got, []string{"n"}) {
			t.Fatalf("the queue holds %v, want one n", got)
		}
	})
}

func TestCommitWithOtherOperationsIsNotToldOfSuccess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "")
		_, _, err := r.txns.Begin(anyone, txn.Begin{ID: "t", Timeout: time.Minute})
		r.wantCode(err, "")
		for _, try := range []struct {
			message string
			want    failure.Code
		}{{"a", ""}, {"a", ""}, {"b", failure.IdempotencyConflict}} {
			_, err = r.txns.Commit(anyone, "t", txn.Commit{Operations: []txn.Operation{sendOp("out", try.message)}, Fingerprint: txn.Fingerprint{try.message[0]}})
			r.wantCode(err, try.want)
		}
		if got := r.drain("out"); !slices.Equal(got, []string{"a"}) {
			t.Fatalf("the queue holds %v, want one a", got)
		}
	})
}

func TestBareCommitCannotFollowOneWhoseOperationsWereRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "")
		r.sendInput("m")
		ack := txn.Operation{Kind: txn.Ack, Delivery: r.receive("in", 1)[0].ID}
		_, _, err := r.txns.Begin(anyone, txn.Begin{ID: "t", Timeout: time.Minute, Operations: []txn.Operation{ack}})
		r.wantCode(err, "")
		_, err = r.txns.Commit(anyone, "t", txn.Commit{Operations: []txn.Operation{sendOp("", "n")}})
		r.wantCode(err, failure.InvalidName)
		_, err = r.txns.Commit(anyone, "t", txn.Commit{})
		r.wantCode(err, failure.TransactionIncomplete)
		_, err = r.txns.Commit(anyone, "t", txn.Commit{Operations: []txn.Operation{sendOp("out", "n")}})
		r.wantCode(err, "")
	})
}

func TestKeyLastsAsLongAsItsTransactionIsOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "", func(cfg *txn.Config) { cfg.Retention = time.Second })
		_, _, err := r.txns.Begin(anyone, txn.Begin{ID: "t", Timeout: time.Minute})
		r.wantCode(err, "")
		for range 2 {
			tx, err := r.txns.Add(anyone, "t", []txn.Operation{sendOp("out", "n")}, keyed("k"))
			if r.wantCode(err, ""); len(tx.Operations) != 1 {
				t.Fatalf("the transaction has %d operations", len(tx.Operations))
			}
			time.Sleep(10 * time.Second)
		}
	})
}

func TestCopiesInOneRequestCountAgainstTheBytesHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "", func(cfg *txn.Config) { cfg.QueuedBytes = quota.New(150_000, 0) })
		large := sendOp("in", "m")
		large.Message.Body = make([]byte, 100_000)
		_, _, err := r.txns.Send(anyone, large, txn.Retry{})
		r.wantCode(err, "")
		cp := txn.Operation{Kind: txn.Send, To: message.Destination{Name: "out"}, Copy: r.receive("in", 1)[0].ID}
		_, _, err = r.txns.Begin(anyone, txn.Begin{Commit: true, Operations: []txn.Operation{cp, cp}})
		r.wantCode(err, failure.Overloaded)
		_, _, err = r.txns.Begin(anyone, txn.Begin{Commit: true, Operations: []txn.Operation{cp}})
		r.wantCode(err, "")
	})
}
