// Package session owns the state of every delivery. It leases out what the broker delivers, and lets an
// opaque owner hold those leases until its commit. It never calls that owner, which learns of a lost lease at the commit.
//
// A session is one connection, or AMQP channel, for one caller and one source, and its leases live and die with it.
// Requeue and expiry are local: the broker hears of neither. A source has one timer, and no message has a goroutine.
//
// Everything about one caller's use of one source is guarded by that source's lock. No lock is held while
// the broker or the ledger is waited for, and no goroutine holds the locks of two sources.
package session

import (
	"cmp"
	"context"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"stompgate/internal/cluster"
	"stompgate/internal/driver"
	"stompgate/internal/failure"
	"stompgate/internal/ids"
	"stompgate/internal/ledger"
	"stompgate/internal/message"
	"stompgate/internal/quota"
	"stompgate/internal/ttlmap"
)

// Config sets a Manager's limits.
type Config struct {
	// Settle commits settlements that belong to no transaction. It is commit's, which cannot be imported from here.
	Settle func(message.Caller, *Owner, []*Lease) error
	// Ledger is nil without one.
	Ledger *ledger.Ledger
	// Cluster is nil for a gateway that has no peers.
	Cluster     *cluster.Cluster
	IDs         *ids.Issuer
	MaxAttempts int
	// DeliveryLimit is how often the broker lets a message go back before it drops it.
	DeliveryLimit int
	// IdleTime is how long a message that nobody leases is held, or twice that where only closing gives it back.
	IdleTime time.Duration
	// MaxLease bounds a lease with its extensions.
	MaxLease      time.Duration
	Retention     time.Duration
	CommitTimeout time.Duration
	// MaxAnswerBytes bounds the messages of one receive, which always gets at least one.
	MaxAnswerBytes int64
	// HistoryBytes bounds what is remembered of deliveries that have ended.
	HistoryBytes int64
	// Connections counts the sessions, HeldBytes the messages that they hold, and Waiting the receivers that wait.
	Connections *quota.Pool
	HeldBytes   *quota.Pool
	Waiting     *quota.Pool
	Logger      *slog.Logger
}

// Stats are a Manager's gauges and counters.
type Stats struct {
	Sessions, Leases     int64
	DeadLetters, Expired int64
	// Renewed counts the messages that were saved from the broker's delivery limit, and Unrenewed those held near it now.
	Renewed, Unrenewed int64
	// Repeats counts the messages that were dropped because the ledger has them as committed.
	Repeats int64
}

// Manager holds the sessions of all callers.
type Manager struct {
	driver     driver.Driver
	cfg        Config
	sources    sync.Map // sourceKey to *source
	deliveries *registry
	attempts   *attemptTable
	habits     *ttlmap.Table[message.Source, habits]
	holders    markHolders
	shortage   shortage
	turns      [64]chan struct{}
	// unrenewable has the looks whose messages lately could not be renewed, and why.
	unrenewable *ttlmap.Table[sourceKey, string]

	// receiving ends with StopReceiving.
	receiving     context.Context
	stopReceiving context.CancelFunc

	taskMu sync.Mutex
	closed bool
	tasks  sync.WaitGroup

	sessions, leases, deadLetters, expired, renewed, unrenewed, repeats atomic.Int64
}

// New makes a Manager, which must be closed before its driver.
func New(driver driver.Driver, cfg Config) *Manager {
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	m := &Manager{driver: driver, cfg: cfg, deliveries: newRegistry(cfg), attempts: newAttemptTable()}
	m.habits = ttlmap.New(ttlmap.Config[message.Source, habits]{Retention: attemptsRetention, MaxWeight: attemptsKept})
	m.unrenewable = ttlmap.New(ttlmap.Config[sourceKey, string]{Retention: time.Hour, MaxWeight: attemptsKept})
	m.holders.seed = m.attempts.seed
	for i := range m.turns {
		m.turns[i] = make(chan struct{}, 1)
	}
	m.receiving, m.stopReceiving = context.WithCancel(context.Background())
	m.servePeers(cfg.Cluster)
	return m
}

// Stats reads the gauges and counters.
func (m *Manager) Stats() Stats {
	return Stats{
		Sessions: m.sessions.Load(), Leases: m.leases.Load(), DeadLetters: m.deadLetters.Load(), Expired: m.expired.Load(),
		Renewed: m.renewed.Load(), Unrenewed: m.unrenewed.Load(), Repeats: m.repeats.Load(),
	}
}

var errShuttingDown = failure.New(failure.ShuttingDown, "The gateway is shutting down and hands out no more messages. Try again, or try another gateway.")

// StopReceiving ends the polls that wait, and refuses later ones. Deliveries can still be settled.
func (m *Manager) StopReceiving() {
	m.stopReceiving()
	m.eachSource(func(s *source) { s.dismissWaiters(nil) })
}

// Close gives every message back to the broker, and waits. It can be repeated. Ended deliveries can still be read.
func (m *Manager) Close() {
	m.StopReceiving()
	m.eachSource(func(s *source) {
		s.awaitOpening()
		s.endSessions()
	})
	m.taskMu.Lock()
	m.closed = true
	m.taskMu.Unlock()
	m.tasks.Wait()
}

func (m *Manager) eachSource(change func(*source)) {
	for _, v := range m.sources.Range {
		s, _ := v.(*source)
		s.mu.Lock()
		change(s)
		s.advanceAndUnlock()
	}
}

// spawn runs task on a goroutine that Close waits for. By then no session is left to start another.
func (m *Manager) spawn(task func()) {
	m.taskMu.Lock()
	defer m.taskMu.Unlock()
	if !m.closed {
		m.tasks.Go(task)
	}
}

// lockSource returns the caller's source, locked.
func (m *Manager) lockSource(caller message.Caller, from message.Source) *source {
	return m.lockByKey(caller, sourceKey{caller: caller.Name, from: from})
}

func (m *Manager) lockByKey(caller message.Caller, key sourceKey) *source {
	for {
		v, ok := m.sources.Load(key)
		if !ok {
			// The names may be slices of a whole request.
			own, from := key, key.from
			own.from = message.Source{Queue: strings.Clone(from.Queue), Topic: strings.Clone(from.Topic), Subscription: strings.Clone(from.Subscription)}
			v, _ = m.sources.LoadOrStore(own, newSource(m, own))
		}
		s, _ := v.(*source)
		s.mu.Lock()
		if !s.forgotten {
			s.caller = caller // its login may be newer
			return s
		}
		s.mu.Unlock()
	}
}
