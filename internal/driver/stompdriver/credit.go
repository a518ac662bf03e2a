package stompdriver

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"stompgate/internal/driver"
	"stompgate/internal/stomp"
)

// STOMP has no frame for credit. A subscription's prefetch is fixed, and each ack brings the next message. So credit
// is added by subscribing again, and where the broker takes messages back at UNSUBSCRIBE, a subscription for each
// message lets the gateway take away credit, and give back messages, one at a time.

// Each such subscription makes every delivery cost the broker more, so they are added with care.
const (
	// growth and maxGrowth bound one addition, for each that exists and in all. The queue may turn out to be empty.
	growth    = 8
	maxGrowth = 128
	// With saturated acks waiting for the broker, more credit would only make that line longer.
	saturated = 256
	// limitLasts is how long no more are added after the broker has refused one.
	limitLasts = time.Second
)

// subscribing is how a dialect receives from one source.
type subscribing struct {
	traits  driver.Traits
	headers stomp.Headers
	// prefetchHeaders each carry a subscription's credit, which is at most maxPrefetch. With GivesBack it is 1.
	prefetchHeaders []string
	maxPrefetch     int
	// fixedCredit is for a source that takes only one subscription: how much to give it if memory allows.
	fixedCredit int
	// pause, if set, makes an UNSUBSCRIBE only stop the deliveries.
	pause stomp.Headers
	// linger is how long after its last ack the connection must stay open.
	linger time.Duration
	// rejectable is set if the broker is to dead-letter the source's messages.
	rejectable bool
	// refusal, if set, comes before the id in the ERROR for a SUBSCRIBE, which names no receipt and closes nothing.
	refusal string
	// unsubscribesToLeave is set where the messages of a connection that closes count as failed deliveries.
	unsubscribesToLeave bool
	// explain, if set, may replace the cause of the connection's end. opening is set if that is why Open fails.
	explain func(cause error, opening bool) error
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

type subscription struct {
	id string
	// prefetch is 0 once it has been paused or ended.
	prefetch int
	// unsettled counts its messages. It can pass prefetch, where an ack that is not yet committed brings the next.
	unsettled int
	// unwanted are those of them that go back as soon as the rest are settled.
	unwanted int
}

func (s *subscription) free() int { return max(0, s.prefetch-s.unsettled) }

// credit is a consumer's subscriptions.
type credit struct {
	broker   *Broker
	conn     *conn
	how      subscribing
	receiver driver.Receiver
	// arriving is set from a MESSAGE's first bytes until it is accepted.
	arriving atomic.Bool
	// settling counts the acks that the broker has yet to answer.
	settling atomic.Int64

	mu            sync.Mutex
	subscriptions map[string]*subscription
	total, coming int
	arrivals      uint64
	steady        bool
	// asking counts the batches of SUBSCRIBEs that have no receipt yet.
	asking     int
	answeredAt time.Time
	// limit, if not 0, is how many subscriptions the source takes. untilRefusal ends the wait for receipts that may not come.
	limit        int
	untilRefusal context.Context
	noteRefusal  context.CancelFunc

	// Some queues serve only their first subscription. These tell whether this may be one.
	first                     *subscription
	othersServed, firstServed bool
}

// change keeps the sums true while it alters a subscription.
func (c *credit) change(s *subscription, prefetch, unsettled int) {
	c.total, c.coming = c.total-s.prefetch, c.coming-s.free()
	s.prefetch, s.unsettled = prefetch, unsettled
	c.total, c.coming = c.total+s.prefetch, c.coming+s.free()
}

// subscribe returns a batch to write, and then to report to answered.
func (c *credit) subscribe(n int) *stomp.Batch {
	batch := c.conn.NewBatch()
	for ; n > 0; n -= c.how.maxPrefetch {
		prefetch := min(n, c.how.maxPrefetch)
		f := c.how.subscribeFrame(prefetch)
		s := &subscription{id: f.Headers.Get("id")}
		if c.subscriptions[s.id] = s; c.first == nil {
			c.first = s
		}
		c.change(s, prefetch, 0)
		batch.AddReceipted(f)
	}
	c.asking++
	return batch
}

func (c *credit) answered() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.asking, c.answeredAt = c.asking-1, time.Now()
}

// start takes the first credit.
func (c *credit) start(ctx context.Context, demand driver.Demand) error {
	n := demand.More
	switch {
	case c.how.traits.GivesBack:
		n = 1 // until its size is known
	case c.how.fixedCredit > 0 && demand.Ceiling == 0:
		n = min(max(n, c.how.fixedCredit), c.how.maxPrefetch)
	case c.how.fixedCredit > 0:
		n = min(max(n, min(c.how.fixedCredit, demand.Ceiling)), c.how.maxPrefetch)
	}
	c.mu.Lock()
	batch := c.subscribe(n)
	c.mu.Unlock()
	defer c.answered()
	return c.conn.Do(ctx, batch)
}

// Want implements driver.Consumer. A failed connection reports itself through Ended, so no write here is checked.
func (c *credit) Want(demand driver.Demand) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.steady && !demand.Steady && c.how.traits.GivesBack {
		c.stop()
	}
	if c.steady = demand.Steady; demand.More == 0 || c.how.fixedCredit > 0 || c.limit > 0 && len(c.subscriptions) >= c.limit {
		return
	}
	n := max(demand.More, min(c.total, demand.Ceiling)) // doubling keeps the subscriptions few
	if c.how.traits.GivesBack {
		n = min(demand.More, growth*max(1, len(c.subscriptions)), maxGrowth)
	}
	if c.limit > 0 {
		n = min(n, c.limit-len(c.subscriptions))
	}
	c.add(n)
}

func (c *credit) add(n int) {
	if c.untilRefusal == nil {
		c.untilRefusal, c.noteRefusal = context.WithCancel(context.Background())
	}
	if batch, ctx := c.subscribe(n), c.untilRefusal; c.conn.WriteNow(batch) == nil {
		c.broker.dialer.Spawn(func() {
			err := batch.Wait(ctx)
			if c.answered(); err != nil && ctx.Err() == nil && c.conn.Err() == nil {
				c.receiver.Stalled()
			}
		})
	}
}

// survives makes do with the subscriptions that it has, once the broker has refused a further one.
func (c *credit) survives(said *stomp.ServerError) bool {
	id, refused := strings.CutPrefix(errorMessage(said), c.how.refusal)
	if c.how.refusal == "" || !refused {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.untilRefusal != nil {
		c.noteRefusal()
		c.untilRefusal = nil
	}
	if s := c.subscriptions[id]; s != nil {
		c.end(s)
	}
	if c.limit == 0 {
		time.AfterFunc(limitLasts, c.liftLimit)
	}
	c.limit = len(c.subscriptions)
	return c.limit > 0 || c.settling.Load() > 0
}

// liftLimit asks again for those who wait, since another consumer may have left.
func (c *credit) liftLimit() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.limit = 0; c.steady && c.coming == 0 {
		c.add(1)
	}
}

// stop ends the subscriptions that wait for a message, and pauses the others where it can.
func (c *credit) stop() {
	batch := c.conn.NewBatch()
	for _, s := range c.subscriptions {
		if c.how.pause != nil && s.prefetch > 0 {
			batch.Add(frame(stomp.Unsubscribe, append(stomp.Headers{header("id", s.id)}, c.how.pause...)...))
			c.change(s, 0, s.unsettled)
		}
	}
	for _, s := range c.subscriptions {
		if s.unsettled == 0 {
			batch.Add(c.end(s))
		}
	}
	_ = c.conn.WriteNow(batch)
}

// endAll gives every message back.
func (c *credit) endAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.steady = false
	batch := c.conn.NewBatch()
	for _, s := range c.subscriptions {
		batch.Add(c.end(s))
	}
	_ = c.conn.WriteNow(batch)
}

// end returns the frame that gives a subscription's messages back. Any that is still on its way here goes back too.
func (c *credit) end(s *subscription) *stomp.Frame {
	c.change(s, 0, s.unsettled)
	delete(c.subscriptions, s.id)
	return frame(stomp.Unsubscribe, header("id", s.id))
}

// endIfUnwanted ends a subscription that has nothing left to settle, unless it is to bring the next message.
func (c *credit) endIfUnwanted(s *subscription) {
	wanted := s.unsettled > s.unwanted || s.unsettled == 0 && s.prefetch > 0 && c.steady
	if c.how.traits.GivesBack && !wanted && c.subscriptions[s.id] != nil {
		batch := c.conn.NewBatch()
		batch.Add(c.end(s))
		_ = c.conn.WriteNow(batch)
	}
}

// GiveBack implements driver.Consumer.
func (c *credit) GiveBack(t driver.Token) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := tokenOf(t).subscription
	s.unwanted++
	c.endIfUnwanted(s)
}

// IsTied implements driver.Consumer.
func (c *credit) IsTied(t driver.Token) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := tokenOf(t).subscription
	return s.unsettled > s.unwanted+1
}

// accept counts a message that has arrived. It returns nil if its subscription has ended: the broker has then taken
// the message back, and would confirm an ack of it but do nothing.
func (c *credit) accept(id string) *subscription {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.arriving.Store(false)
	s := c.subscriptions[id]
	if s == nil && !c.how.traits.GivesBack {
		s = c.first // none ever ends here, so the broker has misnamed it
	}
	if s == nil {
		return nil
	}
	c.arrivals++
	c.change(s, s.prefetch, s.unsettled+1)
	c.othersServed = c.othersServed || s != c.first
	c.firstServed = c.firstServed || len(c.subscriptions) > 1 && c.asking == 0
	return s
}

// settled counts the acks and requeues of work that has taken effect.
func (c *credit) settled(work *driver.Work) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range work.Steps {
		if step := &work.Steps[i]; step.Kind != driver.StepSend {
			s := tokenOf(step.Token).subscription
			c.change(s, s.prefetch, s.unsettled-1)
			c.endIfUnwanted(s)
		}
	}
}

// refills reports whether settling a message should bring the next.
func (c *credit) refills() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.steady || !c.how.traits.GivesBack
}

// endWith returns the frame that ends a message's subscription, or nil if that has another message.
func (c *credit) endWith(t driver.Token) *stomp.Frame {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := tokenOf(t).subscription; s.unsettled == s.unwanted+1 {
		return c.end(s)
	}
	return nil
}

// Supply implements driver.Consumer.
func (c *credit) Supply() driver.Supply {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A new connection helps only if its first subscription can be wider than this one's.
	alone := c.how.fixedCredit > 0 || len(c.subscriptions) > 1 && !c.othersServed && c.asking == 0 && c.first.prefetch < c.how.maxPrefetch
	stuck := !c.how.traits.GivesBack && alone && c.first.free() == 0
	supply := driver.Supply{
		Coming: c.coming, Arrivals: c.arrivals, Asking: c.asking > 0, AnsweredAt: c.answeredAt, Arriving: c.arriving.Load(),
		MayBeStuck: stuck, Stuck: stuck && c.firstServed,
	}
	if settling := int(c.settling.Load()); c.how.traits.GivesBack && c.steady && c.coming == 0 && settling >= saturated {
		supply.Coming, supply.Asking = settling, true
	}
	return supply
}
