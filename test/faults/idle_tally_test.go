package faults

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"stompgate/internal/testkit/gatewaytest"
)

// behaviour is something that happens to a message in the idle run.
type behaviour string

const (
	ack     behaviour = "acked"
	vanish  behaviour = "abandoned"
	delay   behaviour = "delayed"
	requeue behaviour = "requeued"
	abort   behaviour = "released"
	reject  behaviour = "rejected"
	move    behaviour = "moved"

	nativeAck    behaviour = "consumed natively"
	emptyLease   behaviour = "leased with 0 bytes"
	largestLease behaviour = "leased with 8 MiB"
	refusal      behaviour = "refused as unsupported"
)

// tally counts what the idle run did, and keeps the answers that it should not have got. It is safe for concurrent use.
type tally struct {
	mu        sync.Mutex
	done      map[behaviour]int
	surprises []string
}

func (y *tally) add(b behaviour, messages int) {
	y.mu.Lock()
	defer y.mu.Unlock()
	y.done[b] += messages
}

func (y *tally) surprise(what string) {
	y.mu.Lock()
	defer y.mu.Unlock()
	y.surprises = append(y.surprises, what)
}

// allow reports whether there is an answer with one of the statuses. Nothing is broken in this run, so any other is a surprise.
func (y *tally) allow(r *gatewaytest.Response, statuses ...int) bool {
	if r == nil {
		return false
	}
	allowed := slices.Contains(statuses, r.Status)
	if !allowed {
		y.surprise(r.String())
	}
	return allowed
}

func (y *tally) want(t *testing.T, behaviours ...behaviour) {
	t.Helper()
	y.mu.Lock()
	defer y.mu.Unlock()
	for _, b := range behaviours {
		if y.done[b] == 0 {
			t.Errorf("no message was %s", b)
		}
	}
}

// report logs the counts, and fails the test if there was a surprise.
func (y *tally) report(t *testing.T) {
	t.Helper()
	y.mu.Lock()
	defer y.mu.Unlock()
	t.Logf("%v", y.done)
	const examples = 5
	if n := len(y.surprises); n > 0 {
		t.Errorf("no fault excuses %d answers, such as:\n%s", n, strings.Join(y.surprises[:min(n, examples)], "\n"))
	}
}
