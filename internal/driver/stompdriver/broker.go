// Package stompdriver is the driver for STOMP. It dials, lets work share commits, and has a file for each dialect.
package stompdriver

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"stompgate/internal/driver"
	"stompgate/internal/failure"
	"stompgate/internal/message"
	"stompgate/internal/quota"
)

// Config says how to reach a broker.
type Config struct {
	// Endpoints are nodes of one broker, tried in turn.
	Endpoints []Endpoint
	TLS       *tls.Config
	// Dialect overrides detection.
	Dialect string
	// Version pins "1.1" or "1.2".
	Version string
	// QueueType is "classic" or "quorum" for the queues that are created on RabbitMQ; "" leaves it to the broker.
	QueueType string
	// AssumeQueuesExist sends to a RabbitMQ queue that the login may neither read nor declare.
	AssumeQueuesExist bool
	// CallersLogIn is set when every Caller brings a Login, so that the endpoints need none.
	CallersLogIn bool
	// MaxGroupBytes bounds the sends that several clients' work puts in one ActiveMQ transaction.
	MaxGroupBytes int
	HeartBeat     time.Duration
	CommitTimeout time.Duration
	Connections   *quota.Pool
	Logger        *slog.Logger
}

// Broker is the Driver for STOMP.
type Broker struct {
	cfg Config
	// ctx ends with Close, and every connection with it.
	ctx    context.Context
	cancel context.CancelFunc

	endpoint  atomic.Int32 // the index of the one that answered last
	known     atomic.Pointer[knownBroker]
	outage    atomic.Pointer[driver.Error]
	publisher publisher

	mu     sync.Mutex
	closed bool
	tasks  sync.WaitGroup
	conns  map[*conn]struct{}
}

type knownBroker struct {
	dialect dialect
	info    driver.Info
}

var _ driver.Driver = (*Broker)(nil)

// Connect makes a first attempt to reach the broker. It fails only for what trying again cannot mend, such as a
// wrong login or certificate; a broker that is down is tried until Close.
func Connect(ctx context.Context, cfg Config) (*Broker, error) {
	switch {
	case len(cfg.Endpoints) == 0:
		return nil, errors.New("no broker is given")
	case cfg.Dialect != "" && !slices.Contains(Dialects, cfg.Dialect):
		return nil, fmt.Errorf("dialect %q is not one of %s", cfg.Dialect, strings.Join(Dialects, ", "))
	case !slices.Contains([]string{"", "1.1", "1.2"}, cfg.Version):
		return nil, fmt.Errorf("STOMP version %q is not 1.1 or 1.2", cfg.Version)
	case !slices.Contains([]string{"", "classic", "quorum"}, cfg.QueueType):
		return nil, fmt.Errorf("queue type %q is not classic or quorum", cfg.QueueType)
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	b := &Broker{cfg: cfg, conns: map[*conn]struct{}{}}
	b.publisher.broker = b
	b.ctx, b.cancel = context.WithCancel(context.Background())
	watched, err := b.reach(ctx)
	if isMisconfiguration(err) {
		b.Close()
		return nil, err
	}
	b.noteReach(err)
	b.spawn(func() { b.watch(watched, err == nil) })
	return b, nil
}

// Close ends every connection and waits. Work in flight ends in a true outcome.
func (b *Broker) Close() {
	b.outage.Store(errShuttingDown)
	b.mu.Lock()
	b.closed = true
	open := slices.Collect(maps.Keys(b.conns))
	b.mu.Unlock()
	b.cancel()
	for _, c := range open {
		c.Close()
	}
	b.tasks.Wait()
	b.publisher.close()
}

var errShuttingDown = driver.Fail(driver.NotSent, failure.ShuttingDown, "The gateway is shutting down. Try again, or try another gateway.")

// spawn runs task on a goroutine that Close waits for. It reports false after Close.
func (b *Broker) spawn(task func()) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.closed {
		b.tasks.Go(task)
	}
	return !b.closed
}

// Ready implements Driver.
func (b *Broker) Ready() error {
	if outage := b.outage.Load(); outage != nil {
		return outage
	}
	return nil
}

func (b *Broker) reached() (*knownBroker, error) {
	if known := b.known.Load(); known != nil {
		return known, nil
	}
	if err := b.Ready(); err != nil {
		return nil, err
	}
	return nil, driver.Fail(driver.NotSent, failure.BrokerUnavailable, "Nobody has logged in to the broker yet. Try again.")
}

// Info implements Driver.
func (b *Broker) Info() (driver.Info, error) {
	known, err := b.reached()
	if err != nil {
		return driver.Info{}, err
	}
	return known.info, nil
}

// VerifyLogin asks the broker, on a new connection, whether the login is good.
func (b *Broker) VerifyLogin(ctx context.Context, login message.Login) error {
	c, err := b.dial(ctx, dialRequest{caller: message.Caller{Name: login.User, Login: &login}})
	if err != nil {
		return err
	}
	c.leave()
	return nil
}

// CreateSubscription implements Driver.
func (b *Broker) CreateSubscription(ctx context.Context, caller message.Caller, source message.Source) error {
	known, err := b.reachedFor(source)
	if err != nil {
		return err
	}
	return known.dialect.createSubscription(ctx, caller, source)
}

// DeleteSubscription implements Driver.
func (b *Broker) DeleteSubscription(ctx context.Context, caller message.Caller, source message.Source) error {
	known, err := b.reachedFor(source)
	if err != nil {
		return err
	}
	return known.dialect.deleteSubscription(ctx, caller, source)
}

func (b *Broker) reachedFor(source message.Source) (*knownBroker, error) {
	if err := b.CheckSource(source); err != nil {
		return nil, err
	}
	return b.reached()
}
