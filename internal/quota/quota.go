// Package quota bounds a resource, in all and for each caller.
package quota

import (
	"sync"
	"sync/atomic"
)

// Pool counts the use of one resource.
type Pool struct {
	limit     int64
	perCaller int64 // 0 when one caller may use it all, which needs no lock
	used      atomic.Int64

	mu       sync.Mutex
	byCaller map[string]int64
}

// New makes a pool of which one caller may use callerPercent; 0 and 100 both mean all of it.
func New(limit int64, callerPercent int) *Pool {
	p := &Pool{limit: limit}
	if callerPercent > 0 && callerPercent < 100 {
		p.perCaller = max(1, limit*int64(callerPercent)/100)
		p.byCaller = map[string]int64{}
	}
	return p
}

// Take reserves n if it fits.
func (p *Pool) Take(caller string, n int64) bool { return p.take(caller, n, n) }

// TakeUnlessFull reserves n if any room is left, so that an item larger than the pool can still pass.
func (p *Pool) TakeUnlessFull(caller string, n int64) bool { return p.take(caller, n, 1) }

func (p *Pool) take(caller string, n, room int64) bool {
	if p.perCaller > 0 {
		p.mu.Lock()
		defer p.mu.Unlock()
		if n > 0 && p.byCaller[caller]+room > p.perCaller {
			return false
		}
	}
	for n > 0 {
		used := p.used.Load()
		if used+room > p.limit {
			return false
		}
		if p.used.CompareAndSwap(used, used+n) {
			p.count(caller, n)
			break
		}
	}
	return true
}

// Give returns n to the pool.
func (p *Pool) Give(caller string, n int64) { p.Force(caller, -n) }

// Force counts n whether or not it fits, for what can no longer be refused.
func (p *Pool) Force(caller string, n int64) {
	if p.perCaller > 0 {
		p.mu.Lock()
		defer p.mu.Unlock()
	}
	p.used.Add(n)
	p.count(caller, n)
}

func (p *Pool) count(caller string, n int64) {
	if p.perCaller == 0 {
		return
	}
	if p.byCaller[caller] += n; p.byCaller[caller] == 0 {
		delete(p.byCaller, caller)
	}
}

// Room is how much more the caller could take now.
func (p *Pool) Room(caller string) int64 {
	room := p.limit - p.used.Load()
	if p.perCaller > 0 {
		p.mu.Lock()
		defer p.mu.Unlock()
		room = min(room, p.perCaller-p.byCaller[caller])
	}
	return max(0, room)
}

// Used is how much all callers hold.
func (p *Pool) Used() int64 { return p.used.Load() }

// IsFull reports whether nobody can take more.
func (p *Pool) IsFull() bool { return p.used.Load() >= p.limit }
