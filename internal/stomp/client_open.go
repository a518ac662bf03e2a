package stomp

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"time"
)

// Options configure a Client. The zero value connects anonymously, with no heart-beats.
type Options struct {
	Host     string
	Login    string
	Passcode string
	// Headers are added to CONNECT.
	Headers Headers
	// Versions are those to offer, ascending; both when empty.
	Versions []Version
	// BareCR writes a carriage return in a 1.1 header as it is, for a server that takes it for data.
	BareCR bool
	// HeartBeat is the interval to offer and to ask for.
	HeartBeat time.Duration
	// NeedsHeartBeats, if set, tells a server that hangs up without those it asks for, even if none were offered.
	NeedsHeartBeats func(server string) bool
	// WriteTimeout ends a connection whose server has stopped reading; 30 s when zero.
	WriteTimeout time.Duration
	// Limits bound the server's frames; generous ones when zero.
	Limits Limits

	// The callbacks run on the goroutine that reads the socket, so they must not block.

	// Divert and MessageBegins are the Reader's.
	MessageBegins func()
	Divert        func(f *Frame, bytes int) io.Writer
	OnMessage     func(*Frame)
	// OnClose runs once, after the last OnMessage, and only if Open succeeded.
	OnClose func(cause error)
	// Survives reports whether the connection is still usable after an ERROR. When nil, it never is.
	Survives func(server string, err *ServerError) bool
}

var defaultLimits = Limits{MaxHeaders: 10_000, MaxHeaderBytes: 16 << 20, MaxBodyBytes: 512 << 20}

// Open speaks STOMP on conn, which it owns from now on. ctx bounds only the handshake.
// A refusal is a *ServerError.
func Open(ctx context.Context, conn net.Conn, opts Options) (*Client, error) {
	if len(opts.Versions) == 0 {
		opts.Versions = []Version{V11, V12}
	}
	opts.WriteTimeout = cmp.Or(opts.WriteTimeout, 30*time.Second)
	c := &Client{
		conn:    conn,
		opts:    opts,
		wake:    make(chan struct{}, 1),
		done:    make(chan struct{}),
		pending: map[uint64]*Batch{},
	}
	timed := &timedReader{c: c}
	reader := NewReader(timed, cmp.Or(opts.Limits, defaultLimits))
	timed.frames = reader
	reader.Lenient, reader.Divert, reader.MessageBegins = true, opts.Divert, opts.MessageBegins

	stop := context.AfterFunc(ctx, func() { _ = rawConn(conn).Close() })
	beatEvery, err := c.handshake(reader)
	if !stop() {
		err = fmt.Errorf("waiting for CONNECTED: %w", ctx.Err())
	}
	if err != nil {
		_ = rawConn(conn).Close()
		return nil, err
	}
	reader.SetVersion(c.version)
	c.loops.Go(func() { c.readLoop(reader) })
	c.loops.Go(func() { c.writeLoop(beatEvery) })
	return c, nil
}

func (c *Client) handshake(reader *Reader) (beatEvery time.Duration, err error) {
	connect := c.opts.connectFrame()
	encoded, err := AppendFrame(nil, connect, V12)
	if err != nil {
		return 0, err
	}
	if _, err := c.conn.Write(encoded); err != nil {
		return 0, fmt.Errorf("writing CONNECT: %w", err)
	}
	reply, err := reader.Read()
	switch {
	case err != nil:
		return 0, fmt.Errorf("waiting for CONNECTED: %w", err)
	case reply.Command == Error:
		return 0, &ServerError{Frame: reply}
	case reply.Command != Connected:
		return 0, fmt.Errorf("the server answered CONNECT with %.20q", reply.Command)
	}
	c.version, c.server = Version(reply.Headers.Get("version")), reply.Headers.Get("server")
	if !slices.Contains(c.opts.Versions, c.version) {
		return 0, fmt.Errorf("the server chose STOMP version %.10q, which was not offered", c.version)
	}
	offered := connect.Headers.Get("heart-beat")
	if c.opts.HeartBeat == 0 && c.opts.NeedsHeartBeats != nil && c.opts.NeedsHeartBeats(c.server) {
		offered = "1,0"
	}
	send, expect, err := NegotiateHeartBeat(offered, cmp.Or(reply.Headers.Get("heart-beat"), "0,0"))
	// Margins on both sides: some servers allow no lateness at all, and some are late themselves.
	c.readTimeout = expect * 5 / 2
	return send / 2, err
}

func (o *Options) connectFrame() *Frame {
	versions := make([]string, len(o.Versions))
	for i, v := range o.Versions {
		versions[i] = string(v)
	}
	beat := o.HeartBeat.Milliseconds()
	headers := Headers{
		{"accept-version", strings.Join(versions, ",")},
		{"host", cmp.Or(o.Host, "/")},
		{"heart-beat", fmt.Sprintf("%d,%d", beat, beat)},
	}
	if o.Login != "" {
		headers = append(headers, Header{"login", o.Login}, Header{"passcode", o.Passcode})
	}
	return &Frame{Command: Connect, Headers: append(headers, o.Headers...)}
}
