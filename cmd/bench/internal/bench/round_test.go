package bench

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
)

// countedWorker relays from a backlog that is only a number.
type countedWorker struct {
	backlog *atomic.Int64
	failure error
}

func (w countedWorker) send(int) error { return w.failure }
func (w countedWorker) finish() error  { return nil }

func (w countedWorker) relay(int) (int, error) {
	if w.backlog.Add(-1) < 0 {
		return 0, nil
	}
	return 1, nil
}

func (w countedWorker) dial(context.Context) (worker, error) { return w, nil }

func TestOnlyTheMiddleOfARoundIsTimed(t *testing.T) {
	row := plainRow(Relay, 4, 1)
	p := newPlan(row, 100, true)
	var backlog atomic.Int64
	backlog.Store(int64(p.messages))
	var before, after int64
	timed, err := runRound(t.Context(), row, p, countedWorker{backlog: &backlog}.dial, func(timed func()) error {
		before = backlog.Load()
		timed()
		after = backlog.Load()
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	if timed.messages != 100 || len(timed.latencies) != 100 || before-after != 100 {
		t.Errorf("counted %d messages and %d latencies while %d moved, want 100 of each", timed.messages, len(timed.latencies), before-after)
	}
	if before == int64(p.messages) {
		t.Error("the timing began with no lead-in")
	}
	if credit := int64(row.Workers * row.prefetch()); after < credit {
		t.Errorf("the timing ended with %d messages for a credit of %d", after, credit)
	}
	if left := backlog.Load(); left > 0 {
		t.Errorf("the round left %d messages", left)
	}
}

func TestAFailedOperationFailsTheRound(t *testing.T) {
	row, refused := plainRow(Send, 4, 1), errors.New("refused")
	_, err := runRound(t.Context(), row, newPlan(row, 100, true), countedWorker{failure: refused}.dial, func(timed func()) error {
		timed()
		return nil
	})
	if !errors.Is(err, refused) {
		t.Errorf("got %v, want the worker's error", err)
	}
}
