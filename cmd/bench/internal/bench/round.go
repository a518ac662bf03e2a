package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// receiveWait is how long a relay waits for a message before it looks whether the round is over.
const receiveWait = 100 * time.Millisecond

// worker is one connection of one contender. A ticket numbers an operation within its round,
// and so decides its queue and the serial numbers that it sends.
type worker interface {
	send(ticket int) error
	// relay returns how many messages it moved: none if none came within receiveWait.
	relay(ticket int) (int, error)
	// finish completes whatever is still unwritten, and closes the connection.
	finish() error
}

// load is a row with the queues that one contender uses for it.
type load struct {
	row     Row
	payload payload
	inputs  []string
	outputs []string
}

func newLoad(row Row, prefix string) *load {
	l := &load{row: row, payload: newPayload(row.BodyBytes)}
	for i := range row.Queues {
		l.outputs = append(l.outputs, fmt.Sprintf("%s.out.%d", prefix, i))
		if row.Job == Relay {
			l.inputs = append(l.inputs, fmt.Sprintf("%s.in.%d", prefix, i))
		}
	}
	return l
}

func (l *load) output(ticket int) string { return l.outputs[ticket%len(l.outputs)] }

// plan sizes the three phases of a round. Only the middle one is timed. It starts and ends with
// no operation in flight, on connections and sessions that the lead-in has already used.
type plan struct {
	leadInOperations int
	timedOperations  int
	// messages also counts the reserve that a relay goes on prefetching until the timing ends.
	messages int
}

func newPlan(row Row, timedOperations int, prefetches bool) plan {
	p := plan{timedOperations: timedOperations, leadInOperations: max(row.Workers, 2*row.Queues, timedOperations/8)}
	p.messages = (p.leadInOperations + p.timedOperations) * row.Batch
	if row.Job == Relay && prefetches {
		p.messages += row.Workers * row.prefetch()
	}
	return p
}

// crew is the workers of one round.
type crew struct {
	row     Row
	workers []worker
	// abort closes every worker's connection.
	abort      context.CancelCauseFunc
	nextTicket int
	moved      atomic.Int64
}

// phase is what a crew did between two barriers.
type phase struct {
	messages  int
	elapsed   time.Duration
	latencies []time.Duration
}

// perform shares the given number of operations among the workers.
func (c *crew) perform(operations int) phase {
	limit := int64(c.nextTicket + operations)
	var tickets atomic.Int64
	tickets.Store(int64(c.nextTicket))
	c.nextTicket += operations
	claim := func() (int, bool) {
		next := tickets.Add(1)
		return int(next - 1), next <= limit
	}
	return c.work(claim, func() bool { return tickets.Load() < limit })
}

// relayRest goes on until total messages have moved in the round.
func (c *crew) relayRest(total int) {
	var tickets atomic.Int64
	tickets.Store(int64(c.nextTicket))
	claim := func() (int, bool) { return int(tickets.Add(1) - 1), c.moved.Load() < int64(total) }
	c.work(claim, func() bool { return false })
}

// work runs each worker until claim has no ticket for it. A relay that got no message tries again
// while persist holds, and its latency counts the whole wait.
func (c *crew) work(claim func() (ticket int, ok bool), persist func() bool) phase {
	shares := make([]phase, len(c.workers))
	start := time.Now()
	var running sync.WaitGroup
	for i, w := range c.workers {
		running.Go(func() {
			var share phase
			for ticket, ok := claim(); ok; ticket, ok = claim() {
				began := time.Since(start)
				moved, err := c.operate(w, ticket, persist)
				if err != nil {
					c.abort(err)
					return
				}
				if moved > 0 {
					c.moved.Add(int64(moved))
					share.messages += moved
					share.elapsed = time.Since(start)
					share.latencies = append(share.latencies, share.elapsed-began)
				}
			}
			shares[i] = share
		})
	}
	running.Wait()
	var whole phase
	for _, share := range shares {
		whole.messages += share.messages
		whole.elapsed = max(whole.elapsed, share.elapsed)
		whole.latencies = append(whole.latencies, share.latencies...)
	}
	slices.Sort(whole.latencies)
	return whole
}

func (c *crew) operate(w worker, ticket int, persist func() bool) (int, error) {
	if c.row.Job == Send {
		return c.row.Batch, w.send(ticket)
	}
	for {
		if moved, err := w.relay(ticket); moved > 0 || err != nil || !persist() {
			return moved, err
		}
	}
}

func (c *crew) finish() {
	for _, w := range c.workers {
		if err := w.finish(); err != nil {
			c.abort(err)
		}
	}
}

// runRound dials the row's workers and takes them through the plan. observe is given the timed
// phase to run, so that it can take readings around it.
func runRound(ctx context.Context, row Row, p plan, dial func(context.Context) (worker, error), observe func(timed func()) error) (phase, error) {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	c := &crew{row: row, abort: abort}
	for range row.Workers {
		w, err := dial(ctx)
		if err != nil {
			return phase{}, err
		}
		c.workers = append(c.workers, w)
	}
	c.perform(p.leadInOperations)
	var timed phase
	if err := observe(func() { timed = c.perform(p.timedOperations) }); err != nil {
		abort(err)
	}
	if row.Job == Relay {
		c.relayRest(p.messages)
	}
	c.finish()
	if timed.messages == 0 {
		abort(errors.New("no message moved in the timed phase"))
	}
	return timed, context.Cause(ctx)
}
