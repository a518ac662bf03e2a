package ttlmap_test

import (
	"testing"
	"testing/synctest"
	"time"

	"stompgate/internal/ttlmap"
)

func TestEntriesExpireWithoutBeingAskedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dropped := make(chan string, 3)
		table := ttlmap.New(ttlmap.Config[int, string]{Retention: time.Minute, OnDrop: func(_ int, v string, _ int64) { dropped <- v }})
		table.Put(1, "replaced", 1)
		time.Sleep(30 * time.Second)
		table.Put(1, "kept", 1)
		time.Sleep(59 * time.Second)
		if v, ok := table.Get(1); !ok || v != "kept" || len(dropped) != 1 {
			t.Fatalf("got %q, %v, with %d dropped", v, ok, len(dropped))
		}
		time.Sleep(2 * time.Second)
		if len(dropped) != 2 {
			t.Fatalf("%d entries were dropped, want 2", len(dropped))
		}
		if v, ok := table.Get(1); ok {
			t.Fatalf("got %q after the retention", v)
		}
	})
}

func TestWeightBoundDropsTheOldest(t *testing.T) {
	const entries, bound = 10_000, 50 * ttlmap.Shards
	table := ttlmap.New(ttlmap.Config[int, int]{Retention: time.Hour, MaxWeight: bound})
	for i := range entries {
		table.Put(i, i, 1)
	}
	found := 0
	for i := range entries {
		_, ok := table.Take(i)
		if ok {
			found++
		}
		if ok && i < entries/2 || !ok && i >= entries-50 {
			t.Fatalf("entry %d: kept is %v", i, ok)
		}
	}
	if found != bound {
		t.Fatalf("%d entries were kept, want %d", found, bound)
	}
}
