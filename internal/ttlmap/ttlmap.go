// Package ttlmap remembers things for a while, within a bound.
package ttlmap

import (
	"container/list"
	"hash/maphash"
	"sync"
	"time"
)

// Shards is how many locks a table has, so that busy sessions seldom share one.
const Shards = 16

// Config sets a table's bounds.
type Config[K comparable, V any] struct {
	// Retention is how long an entry lasts after Put.
	Retention time.Duration
	// MaxWeight drops the oldest entries when the total passes it. With 0 nothing is dropped early,
	// and the owner must bound the table.
	MaxWeight int64
	// OnDrop, if set, hears of every entry that leaves, under the table's lock.
	OnDrop func(key K, value V, weight int64)
}

// Table is a map whose entries expire in the order in which they were put.
type Table[K comparable, V any] struct {
	cfg    Config[K, V]
	seed   maphash.Seed
	epoch  time.Time
	shards [Shards]shard[K, V]
}

type shard[K comparable, V any] struct {
	mu      sync.Mutex
	entries map[K]*entry[K, V]
	order   list.List // of the entries, the oldest first
	weight  int64
	sweeper *time.Timer // armed while there are entries
}

type entry[K comparable, V any] struct {
	key     K
	value   V
	weight  int64
	expires time.Duration // since the table's epoch
	place   *list.Element
}

// New makes an empty table.
func New[K comparable, V any](cfg Config[K, V]) *Table[K, V] {
	return &Table[K, V]{cfg: cfg, seed: maphash.MakeSeed(), epoch: time.Now()}
}

func (t *Table[K, V]) lock(key K) *shard[K, V] {
	s := &t.shards[maphash.Comparable(t.seed, key)%Shards]
	s.mu.Lock()
	return s
}

// Put adds or replaces an entry. It is kept even if it alone outweighs the bound, until the next one comes.
func (t *Table[K, V]) Put(key K, value V, weight int64) {
	s := t.lock(key)
	defer s.mu.Unlock()
	if old := s.entries[key]; old != nil {
		t.drop(s, old)
	}
	for t.cfg.MaxWeight > 0 && s.order.Len() > 0 && s.weight+weight > t.cfg.MaxWeight/Shards {
		t.drop(s, s.oldest())
	}
	e := &entry[K, V]{key: key, value: value, weight: weight, expires: time.Since(t.epoch) + t.cfg.Retention}
	e.place = s.order.PushBack(e)
	s.weight += weight
	if s.entries == nil {
		s.entries = map[K]*entry[K, V]{}
	}
	s.entries[key] = e
	if s.sweeper == nil {
		s.sweeper = time.AfterFunc(t.cfg.Retention, func() { t.sweep(s) })
	}
}

// Get finds an entry that has not expired.
func (t *Table[K, V]) Get(key K) (V, bool) { return t.find(key, false) }

// Take finds an entry that has not expired, and removes it.
func (t *Table[K, V]) Take(key K) (V, bool) { return t.find(key, true) }

func (t *Table[K, V]) find(key K, remove bool) (value V, ok bool) {
	s := t.lock(key)
	defer s.mu.Unlock()
	e := s.entries[key]
	if e == nil || e.expires <= time.Since(t.epoch) {
		return value, false
	}
	if remove {
		t.drop(s, e)
	}
	return e.value, true
}

func (t *Table[K, V]) sweep(s *shard[K, V]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Since(t.epoch)
	for s.order.Len() > 0 && s.oldest().expires <= now {
		t.drop(s, s.oldest())
	}
	if s.order.Len() == 0 {
		s.entries, s.sweeper = nil, nil // a map never shrinks
		return
	}
	const minPause = 200 * time.Millisecond
	s.sweeper.Reset(max(s.oldest().expires-now, minPause))
}

func (s *shard[K, V]) oldest() *entry[K, V] {
	e, _ := s.order.Front().Value.(*entry[K, V])
	return e
}

func (t *Table[K, V]) drop(s *shard[K, V], e *entry[K, V]) {
	s.order.Remove(e.place)
	delete(s.entries, e.key)
	s.weight -= e.weight
	if t.cfg.OnDrop != nil {
		t.cfg.OnDrop(e.key, e.value, e.weight)
	}
}
