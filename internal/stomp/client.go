package stomp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// ErrClosed is why a client that its owner closed has ended.
var ErrClosed = errors.New("the connection was closed")

// ServerError is an ERROR frame.
type ServerError struct{ Frame *Frame }

// Error gives only the message header: a server may quote the offending frame, body and all, in the ERROR's body.
func (e *ServerError) Error() string { return "the server said: " + e.Frame.Headers.Get("message") }

// Client is one STOMP connection. Writes from many goroutines are pipelined and coalesced.
type Client struct {
	conn    net.Conn
	opts    Options
	version Version
	server  string

	readTimeout time.Duration
	quickAck    atomic.Pointer[func()]
	nextBatch   atomic.Uint64
	wake        chan struct{}
	done        chan struct{}
	loops       sync.WaitGroup

	mu          sync.Mutex
	cause       error
	queue       []*[]byte
	queuedBytes int
	room        chan struct{} // non-nil while a Write waits for the queue to shrink
	pending     map[uint64]*Batch
}

// Version is the negotiated protocol version.
func (c *Client) Version() Version { return c.version }

// Server is the CONNECTED frame's server header.
func (c *Client) Server() string { return c.server }

// Done is closed when the connection has ended.
func (c *Client) Done() <-chan struct{} { return c.done }

// Err is why the connection ended, or nil while it lives.
func (c *Client) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.cause
}

// EnableQuickAck acknowledges TCP segments at once, where the system allows it. A server that leaves
// Nagle's algorithm on otherwise holds its second small frame for about 40 ms.
func (c *Client) EnableQuickAck() {
	if set := quickAckFunc(c.conn); set != nil {
		c.quickAck.Store(&set)
	}
}

// Fail ends the connection without waiting. The first cause is kept, and every waiter is released.
func (c *Client) Fail(cause error) {
	c.mu.Lock()
	if c.cause != nil {
		c.mu.Unlock()
		return
	}
	c.cause = cause
	for _, batch := range c.pending {
		batch.finish(cause)
	}
	c.pending, c.queue = nil, nil
	close(c.done)
	c.mu.Unlock()
	_ = rawConn(c.conn).Close() // closing the TLS layer would write to a peer that may not be reading
}

// Close ends the connection and waits for its goroutines. It must not be called from a callback.
func (c *Client) Close() {
	c.Fail(ErrClosed)
	c.loops.Wait()
}

// Disconnect leaves politely, waiting for the server until ctx ends, and then closes.
func (c *Client) Disconnect(ctx context.Context) error {
	defer c.Close()
	batch := c.NewBatch()
	batch.AddReceipted(&Frame{Command: Disconnect})
	return c.Do(ctx, batch)
}

func (c *Client) readLoop(reader *Reader) {
	for c.Err() == nil {
		frame, err := reader.Read()
		if err != nil {
			c.Fail(c.explainReadError(err))
			break
		}
		switch frame.Command {
		case Message:
			if c.opts.OnMessage != nil {
				c.opts.OnMessage(frame)
			}
		case Receipt:
			c.answer(frame.Headers.Get("receipt-id"), nil)
		case Error:
			c.handleError(&ServerError{Frame: frame})
		default:
			c.Fail(fmt.Errorf("the server sent an unexpected %.20q frame", frame.Command))
		}
	}
	if c.opts.OnClose != nil {
		c.opts.OnClose(c.Err())
	}
}

func (c *Client) explainReadError(err error) error {
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
		return fmt.Errorf("the server sent no heart-beat for %s", c.readTimeout)
	}
	return fmt.Errorf("reading from the server: %w", err)
}

func (c *Client) handleError(err *ServerError) {
	if c.opts.Survives == nil || !c.opts.Survives(c.server, err) {
		c.Fail(err)
		return
	}
	if id, named := err.Frame.Headers.Lookup("receipt-id"); named {
		c.answer(id, err)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, batch := range c.pending {
		if batch.stray == nil {
			batch.stray = err
		}
	}
}

var errBodyCutShort = errors.New("a message ended before its content-length, as when a JMS sender sets a property of that name")

// timedReader counts any bytes as a heart-beat. But real heart-beats would keep a body that is shorter than its
// content-length arriving for days, so a counted body of which nothing else comes is given up as soon as a silence.
type timedReader struct {
	c      *Client
	frames *Reader
	// dataAt is when the last read came that was more than a heart-beat.
	dataAt time.Time
}

func (r *timedReader) Read(p []byte) (int, error) {
	if r.c.readTimeout > 0 {
		if err := r.c.conn.SetReadDeadline(time.Now().Add(r.c.readTimeout)); err != nil {
			return 0, err
		}
	}
	if set := r.c.quickAck.Load(); set != nil && r.c.expectsFrames() {
		(*set)()
	}
	n, err := r.c.conn.Read(p)
	switch isBeat := string(p[:n]) == "\n" || string(p[:n]) == "\r\n"; {
	case !isBeat:
		r.dataAt = time.Now()
	case r.frames.counting && r.c.readTimeout > 0 && time.Since(r.dataAt) > r.c.readTimeout:
		return 0, errBodyCutShort
	}
	return n, err
}

// expectsFrames is false when the next write can carry the TCP acknowledgement in good time.
func (c *Client) expectsFrames() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.opts.OnMessage != nil || len(c.pending) > 0
}

func (c *Client) writeLoop(beatEvery time.Duration) {
	var beats <-chan time.Time
	if beatEvery > 0 {
		ticker := time.NewTicker(beatEvery)
		defer ticker.Stop()
		beats = ticker.C
	}
	var taken []*[]byte
	var chunks net.Buffers
	for {
		beat := false
		select {
		case <-c.done:
			return
		case <-beats:
			beat = true
		case <-c.wake:
		}
		taken = c.takeQueue(taken[:0])
		for _, buf := range taken {
			chunks = append(chunks, *buf)
		}
		if beat {
			chunks = append(chunks, []byte{'\n'})
		}
		if err := c.flush(chunks); err != nil {
			c.failAfterReader(fmt.Errorf("writing to the server: %w", err))
			return
		}
		for _, buf := range taken {
			recycle(buf)
		}
		clear(taken)
		clear(chunks)
		chunks = chunks[:0]
	}
}

// failAfterReader lets the reader find the ERROR frame that usually explains a failed write.
func (c *Client) failAfterReader(cause error) {
	select {
	case <-c.done:
	case <-time.After(100 * time.Millisecond):
		c.Fail(cause)
	}
}

func (c *Client) takeQueue(spare []*[]byte) []*[]byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	taken := c.queue
	c.queue, c.queuedBytes = spare, 0
	if c.room != nil {
		close(c.room)
		c.room = nil
	}
	return taken
}

func (c *Client) flush(chunks net.Buffers) error {
	if len(chunks) == 0 {
		return nil
	}
	if err := c.conn.SetWriteDeadline(time.Now().Add(c.opts.WriteTimeout)); err != nil {
		return err
	}
	_, err := chunks.WriteTo(c.conn)
	return err
}

// rawConn is the transport under TLS, or conn itself.
func rawConn(conn net.Conn) net.Conn {
	if layered, ok := conn.(interface{ NetConn() net.Conn }); ok {
		return layered.NetConn()
	}
	return conn
}
