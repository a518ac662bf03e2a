package outbox

import (
	"sync"
	"time"

	"stompgate/internal/ledger"
	"stompgate/internal/pause"
)

const countEvery = time.Second

// room bounds the outbox. It goes by the ledger's latest count and this gateway's changes since, so several gateways
// together can pass the bound by what they add between two counts. A change that is on its way to the ledger during a
// count can also be missed, or counted twice, until the next.
type room struct {
	limit, perOwner int64

	mu     sync.Mutex
	shares map[ledger.Share]ledger.Load
	// totals are by whether the rows are delayed.
	totals map[bool]ledger.Load
	// sinceCount has the changes that the count in progress may miss.
	sinceCount map[ledger.Share]ledger.Load
	first      ledger.RowID
}

func newRoom(limit int64, ownerPercent int) room {
	return room{
		limit: limit, perOwner: max(1, limit*int64(ownerPercent)/100),
		shares: map[ledger.Share]ledger.Load{}, totals: map[bool]ledger.Load{},
	}
}

// take lets a commit in unless its part of the outbox is full already, so that a large one is not refused for ever.
func (r *room) take(loads map[ledger.Share]ledger.Load) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for share := range loads {
		if r.totals[share.Delayed].Bytes >= r.limit || r.shares[share].Bytes >= r.perOwner {
			return false
		}
	}
	for share, load := range loads {
		r.change(share, load)
	}
	return true
}

func (r *room) add(share ledger.Share, load ledger.Load) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.change(share, load)
}

func (r *room) change(share ledger.Share, load ledger.Load) {
	r.shares[share], r.totals[share.Delayed] = r.shares[share].Plus(load), r.totals[share.Delayed].Plus(load)
	if r.sinceCount != nil {
		r.sinceCount[share] = r.sinceCount[share].Plus(load)
	}
}

func (r *room) owners() map[string]bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	owners := map[string]bool{}
	for share, load := range r.shares {
		if load.Rows > 0 {
			owners[share.Owner] = true
		}
	}
	return owners
}

func (o *Outbox) keepCounting() {
	for rest := countEvery; pause.For(o.ctx, rest); {
		began := time.Now()
		o.recount()
		rest = ledger.Breather(began, countEvery)
	}
}

func (o *Outbox) recount() {
	r := &o.room
	r.mu.Lock()
	r.sinceCount = map[ledger.Share]ledger.Load{}
	r.mu.Unlock()
	backlog, err := o.cfg.Ledger.Backlog()
	r.mu.Lock()
	defer r.mu.Unlock()
	since := r.sinceCount
	if r.sinceCount = nil; err != nil {
		return // the ledger has logged it
	}
	clear(r.shares)
	clear(r.totals)
	r.first = backlog.First
	for _, loads := range [...]map[ledger.Share]ledger.Load{backlog.Shares, since} {
		for share, load := range loads {
			r.change(share, load)
		}
	}
}

// Stats are an Outbox's gauges and counters.
type Stats struct {
	Pending, Delayed ledger.Load
	// Overdue is how long ago the oldest row was first due, or 0.
	Overdue time.Duration
	// Recovered counts the sends that were published after their commit had answered, or by another than it.
	Recovered, GoneReplies int64
}

// Stats reads the gauges and counters.
func (o *Outbox) Stats() Stats {
	r := &o.room
	r.mu.Lock()
	defer r.mu.Unlock()
	atLeastZero := func(l ledger.Load) ledger.Load { return ledger.Load{Rows: max(0, l.Rows), Bytes: max(0, l.Bytes)} }
	stats := Stats{
		Pending: atLeastZero(r.totals[false]), Delayed: atLeastZero(r.totals[true]),
		Recovered: o.recovered.Load(), GoneReplies: o.goneReplies.Load(),
	}
	if r.first != (ledger.RowID{}) {
		stats.Overdue = max(0, o.cfg.Ledger.Now().Sub(r.first.FirstDue()))
	}
	return stats
}
