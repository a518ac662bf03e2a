package quota_test

import (
	"testing"

	"stompgate/internal/quota"
)

func TestOneCallerCannotUseItAll(t *testing.T) {
	p := quota.New(10, 40)
	for i, step := range []struct {
		caller string
		n      int64
		fits   bool
	}{{"a", 4, true}, {"a", 1, false}, {"b", 4, true}, {"c", 3, false}, {"c", 2, true}, {"c", 0, true}} {
		if got := p.Take(step.caller, step.n); got != step.fits {
			t.Fatalf("step %d: got %v", i, got)
		}
	}
	if p.Give("a", 3); p.IsFull() || p.Used() != 7 || p.Room("a") != 3 || p.Room("b") != 0 || p.Room("c") != 2 {
		t.Fatalf("used %d; room %d, %d, %d", p.Used(), p.Room("a"), p.Room("b"), p.Room("c"))
	}
}

func TestOneOversizedItemPasses(t *testing.T) {
	p := quota.New(10, 0)
	if !p.TakeUnlessFull("", 100) || p.TakeUnlessFull("", 1) || !p.IsFull() {
		t.Fatalf("used %d", p.Used())
	}
}
