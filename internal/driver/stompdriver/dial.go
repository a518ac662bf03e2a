package stompdriver

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"stompgate/internal/driver"
	"stompgate/internal/failure"
	"stompgate/internal/message"
	"stompgate/internal/stomp"
)

const (
	dialTimeout  = 5 * time.Second
	leaveTimeout = time.Second
	roomPoll     = 20 * time.Millisecond
)

// conn is a logged-in connection.
type conn struct {
	*stomp.Client
	// serial numbers the connection's transactions. One commit runs at a time.
	serial uint64
	// confirmed is set once the broker has confirmed a send here.
	confirmed bool
	// credit is set on a consumer's connection.
	credit *credit
}

func (c *conn) nextTransaction() string {
	c.serial++
	return "tx" + strconv.FormatUint(c.serial, 10)
}

// leave waits a moment for the broker to let go of what the connection held.
func (c *conn) leave() {
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	_ = c.Disconnect(ctx) // closing has the same effect, a little later
}

// exchange writes frames, each with a receipt, and waits for them all.
func (c *conn) exchange(ctx context.Context, frames ...*stomp.Frame) error {
	batch := c.NewBatch()
	for _, f := range frames {
		batch.AddReceipted(f)
	}
	return c.Do(ctx, batch)
}

type dialRequest struct {
	caller  message.Caller
	headers stomp.Headers
	// divert is the Reader's, for messages. Without it, and for other frames, a long body is discarded.
	divert        func(f *stomp.Frame, bytes int) io.Writer
	messageBegins func()
	onMessage     func(*stomp.Frame)
	// onClose is called only for a connection that dial returns.
	onClose func(error)
	// ignores, if set, is the message of an ERROR that does not end this connection.
	ignores string
}

// loginRefusedError is the broker's ERROR in answer to CONNECT.
type loginRefusedError struct{ said *stomp.ServerError }

func (r loginRefusedError) Error() string { return "the login was refused: " + explain(r.said) }
func (r loginRefusedError) Unwrap() error { return r.said }

var errUnusableLogin = errors.New("the login, password or virtual host holds a line break or a NUL, which STOMP cannot carry")

// dial opens a connection for a caller, within the limit on connections.
func (b *Broker) dial(ctx context.Context, req dialRequest) (*conn, error) {
	c, err := b.dialRaw(ctx, req)
	if err == nil {
		return c, nil
	}
	return nil, dialFailure(req.caller, err)
}

func dialFailure(caller message.Caller, err error) error {
	if known, ok := errors.AsType[*driver.Error](err); ok {
		return known
	}
	if _, refused := errors.AsType[loginRefusedError](err); caller.Login != nil && (refused || errors.Is(err, errUnusableLogin)) {
		return errBadLogin
	}
	return unavailable(err)
}

var errBadLogin = driver.Fail(driver.NotSent, failure.Unauthenticated, "The broker refused this name and password. Check them, and the user's access to the virtual host.")

var errNoConnection = driver.Fail(driver.NotSent, failure.Overloaded, "All the broker connections that --max-connections allows are in use. Nothing was written; try again.")

// admit refuses work that would otherwise run as another user: with no login, as the gateway's own; with an empty
// name or password, as a broker's default user; and with spaces around its name, as the user without them.
func (b *Broker) admit(caller message.Caller) error {
	l := caller.Login
	if l == nil && b.cfg.CallersLogIn || l != nil && (l.User == "" || l.Password == "" || l.User != strings.TrimSpace(l.User)) {
		return errBadLogin
	}
	return b.Ready()
}

// dialRaw is dial with the cause of a failure left as it is.
func (b *Broker) dialRaw(ctx context.Context, req dialRequest) (*conn, error) {
	if err := b.admit(req.caller); err != nil {
		return nil, err
	}
	name := req.caller.Name
	// Consumers are kept short of the limit, so the rest are in use only for a moment.
	for !b.cfg.Connections.Take(name, 1) {
		if !b.publisher.closeOneIdle(name) {
			pause(ctx, jitter(roomPoll))
		}
		if ctx.Err() != nil || b.Ready() != nil {
			return nil, cmp.Or(b.Ready(), error(errNoConnection))
		}
	}
	release := sync.OnceFunc(func() { b.cfg.Connections.Give(name, 1) })
	onClose := req.onClose
	req.onClose = func(cause error) {
		release()
		if onClose != nil {
			onClose(cause)
		}
	}
	c, err := b.eachEndpoint(ctx, func(ctx context.Context, e *Endpoint) (*conn, error) {
		return b.logIn(ctx, e, cmp.Or(req.caller.Login, e.Login), req)
	})
	if err != nil {
		release()
	}
	return c, err
}

// eachEndpoint starts with the endpoint that answered last. A refusal ends the search: every node would repeat it.
func (b *Broker) eachEndpoint(ctx context.Context, try func(context.Context, *Endpoint) (*conn, error)) (*conn, error) {
	var first error
	start := int(b.endpoint.Load())
	for i := range b.cfg.Endpoints {
		index := (start + i) % len(b.cfg.Endpoints)
		e := &b.cfg.Endpoints[index]
		tryCtx, cancel := context.WithTimeout(ctx, dialTimeout)
		c, err := try(tryCtx, e)
		// A broker that refuses a login can hang up before it has said why.
		for again := 2; again > 0 && errors.Is(err, io.EOF); again-- {
			c, err = try(tryCtx, e)
		}
		cancel()
		if err == nil {
			b.endpoint.Store(int32(index))
			return c, nil
		}
		err = fmt.Errorf("%s: %w", e, err)
		if refusal, ok := errors.AsType[loginRefusedError](err); ok && isDenial(refusal.said) {
			return nil, err
		}
		first = cmp.Or(first, err)
	}
	return nil, first
}

// logIn allows for brokers that read escapes in CONNECT, against the specification. Which kind this is shows only
// afterwards, and a connection made with the wrong spelling is dropped: it proved some other password.
func (b *Broker) logIn(ctx context.Context, e *Endpoint, login *message.Login, req dialRequest) (*conn, error) {
	plain := *cmp.Or(login, &message.Login{})
	if strings.ContainsAny(plain.User+plain.Password+e.Host, "\r\n\x00") {
		return nil, errUnusableLogin
	}
	doubled := message.Login{User: strings.ReplaceAll(plain.User, `\`, `\\`), Password: strings.ReplaceAll(plain.Password, `\`, `\\`)}
	if doubled == plain {
		return b.open(ctx, e, plain, req, func(string) bool { return true })
	}
	var err error
	for _, escaped := range []bool{true, false} {
		fits := func(server string) bool { return productOf(server).unescapesConnect == escaped }
		if known := b.known.Load(); known != nil && !fits(known.info.Server) {
			continue
		}
		spelling := plain
		if escaped {
			spelling = doubled
		}
		c, openErr := b.open(ctx, e, spelling, req, fits)
		if openErr == nil {
			return c, nil
		}
		if _, refused := errors.AsType[loginRefusedError](err); !refused {
			err = openErr
		}
	}
	return nil, err
}

func (b *Broker) open(ctx context.Context, e *Endpoint, login message.Login, req dialRequest, fits func(server string) bool) (*conn, error) {
	socket, err := b.dialSocket(ctx, e)
	if err != nil {
		return nil, err
	}
	c := &conn{}
	// Both the reader and this function mark it; whichever comes second reports a connection's end.
	var oneIsDone atomic.Bool
	ended := func(cause error) {
		b.forget(c)
		if req.onClose != nil {
			req.onClose(cause)
		}
	}
	opts := stomp.Options{
		Host: e.Host, Login: login.User, Passcode: login.Password,
		Headers:   slices.Clip(req.headers),
		HeartBeat: b.cfg.HeartBeat, WriteTimeout: b.cfg.CommitTimeout,
		Divert: func(f *stomp.Frame, bytes int) io.Writer {
			if f.Command != stomp.Message || req.divert == nil {
				return io.Discard
			}
			return req.divert(f, bytes)
		},
		MessageBegins: req.messageBegins, OnMessage: req.onMessage,
		OnClose: func(cause error) {
			if oneIsDone.Swap(true) {
				ended(cause)
			}
		},
		Survives: func(_ string, said *stomp.ServerError) bool {
			known := b.known.Load()
			return req.ignores != "" && errorMessage(said) == req.ignores || known != nil && known.dialect.survives(said)
		},
	}
	for _, p := range products {
		opts.Headers = append(opts.Headers, p.connectHeaders...)
	}
	if b.cfg.Version != "" {
		opts.Versions = []stomp.Version{stomp.Version(b.cfg.Version)}
	}
	if c.Client, err = stomp.Open(ctx, socket, opts); err != nil {
		if said, ok := errors.AsType[*stomp.ServerError](err); ok {
			return nil, loginRefusedError{said}
		}
		return nil, err
	}
	if err = b.learn(c); err == nil && !fits(c.Server()) {
		err = errors.New("the broker read the backslash in the login in another way")
	}
	if err == nil {
		err = b.remember(c)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	if oneIsDone.Swap(true) {
		ended(c.Err())
	}
	return c, nil
}

func (b *Broker) dialSocket(ctx context.Context, e *Endpoint) (net.Conn, error) {
	switch {
	case e.Dial != nil:
		return e.Dial(ctx)
	case e.TLS:
		socket, err := (&tls.Dialer{Config: b.cfg.TLS}).DialContext(ctx, "tcp", e.Address)
		if errors.Is(err, io.EOF) {
			err = fmt.Errorf("the TLS handshake was cut off, as it is by a port without TLS: %w", err)
		}
		return socket, err
	}
	return (&net.Dialer{}).DialContext(ctx, "tcp", e.Address)
}

// learn fixes the dialect at the first connection. Work that was checked for one dialect is not safe in another.
func (b *Broker) learn(c *conn) error {
	product := productOf(c.Server())
	name := cmp.Or(b.cfg.Dialect, product.dialect)
	if !product.noDelay {
		c.EnableQuickAck()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	var next knownBroker
	switch known := b.known.Load(); {
	case known == nil:
		next.dialect = newDialect(name, plainStomp{b}, c.Server())
		next.info = next.dialect.describe()
		if name == dialectCautious && b.cfg.Dialect == "" {
			b.cfg.Logger.Warn("this broker is not one that the gateway knows, so commits are at-least-once; --dialect chooses another way", "server", c.Server())
		}
	case known.info.Dialect != name:
		return fmt.Errorf("it is %.60q, but the gateway began with a %s broker; restart the gateway to change brokers", c.Server(), known.info.Dialect)
	default:
		next = *known
	}
	next.info.Server, next.info.Version = c.Server(), string(c.Version())
	b.known.Store(&next)
	return nil
}

func (b *Broker) remember(c *conn) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return errShuttingDown
	}
	b.conns[c] = struct{}{}
	return nil
}

func (b *Broker) forget(c *conn) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.conns, c)
}
