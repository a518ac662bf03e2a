package limits

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/need"
	"stompgate/internal/testkit/realpostgres"
)

// A limit on the size of the gateway's files stands in for the disk's.
func TestAFullDiskRefusesCommitsAndLosesNone(t *testing.T) {
	t.Parallel()
	g := gatewaytest.StartProcess(t, "--ledger", gatewaytest.File.NewLedger(t))
	limitFiles := func(size uint64) {
		if err := unix.Prlimit(g.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil); err != nil {
			t.Fatal(err)
		}
	}
	send := func(i int) *gatewaytest.Response {
		return g.Post(t, "/v1/queues/later/messages?delay=1h", strings.Repeat("x", 100*kiB), "Idempotency-Key", fmt.Sprint(i))
	}
	limitFiles(2 * miB)
	kept := 0
	for ; send(kept).Status == http.StatusOK; kept++ {
		if kept > 100 {
			t.Fatal("the file never filled")
		}
	}
	send(kept).Problem(t, http.StatusServiceUnavailable, "ledger_unavailable")
	// The log comes through a pipe, so it can be behind the answer.
	gatewaytest.Eventually(t, "the log names the cause", func() bool { return strings.Contains(g.Stderr.String(), "file too large") })

	limitFiles(unix.RLIM_INFINITY)
	gatewaytest.Eventually(t, "the refused send is taken", func() bool { return send(kept).Status == http.StatusOK })
	g.Restart(t)
	var outbox struct{ Sends []struct{} }
	if g.Get(t, "/v1/outbox").Want(t, http.StatusOK).Decode(t, &outbox); len(outbox.Sends) != kept+1 {
		t.Errorf("the outbox has %d sends of %d", len(outbox.Sends), kept+1)
	}
}

// relayUntil has workers send, receive and commit, and returns how many relays they made.
func relayUntil(ctx context.Context, t *testing.T, g *gatewaytest.Process) int64 {
	var relays atomic.Int64
	var workers sync.WaitGroup
	for range 8 {
		workers.Go(func() {
			for ctx.Err() == nil && !t.Failed() {
				g.Post(t, "/v1/queues/ring/messages", "a message").Want(t, http.StatusOK)
				for _, d := range g.Post(t, "/v1/queues/ring/receive?wait=5s", nil).Deliveries(t) {
					operations := []gatewaytest.Object{{"op": "ack", "delivery": d.ID}, {"op": "send", "topic": "nobody", "copy": d.ID}}
					g.Post(t, "/v1/transactions", gatewaytest.Object{"id": d.ID, "commit": true, "operations": operations}).Want(t, http.StatusOK)
					relays.Add(1)
				}
			}
		})
	}
	workers.Wait()
	return relays.Load()
}

// Were nothing purged, the second half of the run would double the ledger.
func TestALedgerStopsGrowingUnderSteadyLoad(t *testing.T) {
	need.Long(t)
	for _, engine := range gatewaytest.Engines {
		t.Run(string(engine), func(t *testing.T) {
			ledger := engine.NewLedger(t)
			size := func() (bytes int64) {
				var stat unix.Stat_t
				err := unix.Stat(ledger, &stat)
				if bytes = stat.Blocks * 512; engine == gatewaytest.Postgres {
					var text string
					text, err = realpostgres.Shared(t).Query(t.Context(), ledger, "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables")
					_, _ = fmt.Sscan(text, &bytes)
				}
				if err != nil || bytes == 0 {
					t.Fatalf("measuring the ledger: %v", err)
				}
				return bytes
			}
			// PostgreSQL reuses space only after a vacuum, which comes once a minute.
			half := map[gatewaytest.Engine]time.Duration{gatewaytest.File: 40 * time.Second, gatewaytest.Postgres: 150 * time.Second}[engine]
			g := gatewaytest.StartProcess(t, "--ledger", ledger, "--retention", "5s", "--commit-timeout", "5s", "--repeat-window", "10s")
			var sizes, relays [2]int64
			for i := range sizes {
				ctx, cancel := context.WithTimeout(t.Context(), half)
				relays[i] = relayUntil(ctx, t, g)
				cancel()
				sizes[i] = size()
			}
			t.Logf("%d KiB after %d relays, and %d KiB after %d more", sizes[0]/kiB, relays[0], sizes[1]/kiB, relays[1])
			if float64(sizes[1]) > 1.5*float64(sizes[0])*max(1, float64(relays[1])/float64(relays[0])) {
				t.Error("the ledger goes on growing")
			}
		})
	}
}
