package stompdriver

import (
	"cmp"
	"context"
	"hash/maphash"
	"io"
	"math"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"stompgate/internal/driver"
	"stompgate/internal/failure"
	"stompgate/internal/message"
	"stompgate/internal/stomp"
)

// subscribing is how a dialect receives from one source.
type subscribing struct {
	traits  driver.Traits
	headers stomp.Headers
	// prefetchHeaders each carry a subscription's credit, which is at most maxPrefetch.
	prefetchHeaders []string
	maxPrefetch     int
	// single is set when the source takes only one subscription, so that its credit is fixed.
	single bool
	// linger is how long after its last ack the connection must stay open.
	linger time.Duration
	// onDeleted, if set, runs when the broker says that the source is gone.
	onDeleted func()
}

// subscribeFrame gives each subscription an id that is never used again, so that an ack from an earlier
// connection cannot settle another message.
func (s *subscribing) subscribeFrame(prefetch int) *stomp.Frame {
	headers := append(slices.Clone(s.headers), header("id", uuid.NewString()[:13]), header("ack", "client-individual"))
	for _, name := range s.prefetchHeaders {
		headers = append(headers, header(name, strconv.Itoa(prefetch)))
	}
	return frame(stomp.Subscribe, headers...)
}

type consumer struct {
	conn     *conn
	receiver driver.Receiver
	how      subscribing
	lane     lane
	credit   atomic.Int64
	lastAck  atomic.Pointer[time.Time]
}

// Open implements Driver.
func (b *Broker) Open(ctx context.Context, caller message.Caller, source message.Source, demand driver.Demand, receiver driver.Receiver) (driver.Consumer, error) {
	known, err := b.reachedFor(source)
	if err != nil {
		return nil, err
	}
	d := known.dialect
	// The reader may run before the consumer is whole, but nothing is subscribed until it is published here.
	var opened atomic.Pointer[consumer]
	var dropped *maphash.Hash // of the body that is being read, if it found no room
	conn, how, err := d.openConsumer(ctx, source, dialRequest{
		caller: caller,
		divert: func(bytes int) io.Writer {
			if receiver.Reserve(bytes) {
				return nil
			}
			dropped = driver.NewDigest()
			return dropped
		},
		onMessage: func(f *stomp.Frame) {
			if c := opened.Load(); c != nil {
				in := readMessage(d, f, c.conn.Version())
				in.Dropped, dropped = dropped, nil
				receiver.Arrived(in)
			}
		},
		onClose: func(cause error) {
			if c := opened.Load(); c != nil {
				receiver.Ended(c.explainEnd(source, cause))
			}
		},
	})
	if err != nil {
		return nil, whileOpening(err)
	}
	c := &consumer{conn: conn, receiver: receiver, how: how}
	c.lane = lane{broker: b, maxWorkers: 1, grouping: d.grouping(), run: func(ctx context.Context, a *attempt) error {
		if a.conn = conn; conn.Err() != nil {
			return driver.Fail(driver.Refused, failure.LeaseLost,
				"The broker connection that delivered from %q broke, so its messages have gone back. Receive them again.", source.Name())
		}
		return d.settle(ctx, conn, a)
	}}
	opened.Store(c)

	first := demand.Wanted
	if how.single {
		first = how.maxPrefetch
		if demand.Ceiling > 0 {
			first = min(first, demand.Ceiling)
		}
	}
	if err := conn.Do(ctx, c.subscribe(first)); err != nil {
		conn.Close()
		return nil, whileOpening(err)
	}
	return c, nil
}

func (c *consumer) explainEnd(source message.Source, cause error) error {
	if says(cause, sourceDeleted) {
		if c.how.onDeleted != nil {
			c.how.onDeleted()
		}
		return driver.SourceDeleted(source)
	}
	return whileOpening(cause)
}

func (c *consumer) subscribe(credit int) *stomp.Batch {
	batch := c.conn.NewBatch()
	for left := credit; left > 0; left -= c.how.maxPrefetch {
		batch.AddReceipted(c.how.subscribeFrame(min(left, c.how.maxPrefetch)))
	}
	c.credit.Add(int64(credit))
	return batch
}

func (c *consumer) Traits() driver.Traits { return c.how.traits }

// Want at least doubles the credit where that fits, which keeps the subscriptions few.
func (c *consumer) Want(demand driver.Demand) int {
	if demand.Wanted > 0 && !c.how.single {
		more := min(max(demand.Wanted, int(c.credit.Load())), cmp.Or(demand.Ceiling, math.MaxInt))
		if batch := c.subscribe(more); c.conn.WriteNow(batch) == nil { // a failed connection reports itself through Ended
			c.lane.broker.spawn(func() {
				if err := batch.Wait(context.Background()); err != nil && c.conn.Err() == nil {
					c.receiver.Stalled()
				}
			})
		}
	}
	return int(c.credit.Load())
}

func (c *consumer) Commit(work *driver.Work) error {
	err := c.lane.submit(message.Caller{}, work)
	if c.how.linger > 0 {
		now := time.Now()
		c.lastAck.Store(&now)
	}
	return err
}

func (c *consumer) Close() {
	if last := c.lastAck.Load(); last != nil && c.conn.Err() == nil {
		time.Sleep(c.how.linger - time.Since(*last))
	}
	c.conn.leave()
}
