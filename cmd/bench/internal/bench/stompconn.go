package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"stompgate/internal/testkit/realbroker"
)

// stompConn is the least STOMP 1.2 that the baseline needs, read and written on its worker's
// goroutine. It shares no code with the gateway, so a slow codec or a lost frame there cannot
// hide by slowing the baseline or fooling the count check too.
type stompConn struct {
	*socket
	server string
	// inbox holds the messages that have been read and not yet taken, oldest first.
	inbox []message
	// unconfirmed counts the receipts asked for and not yet read.
	unconfirmed int
	receipts    int
}

type message struct{ ackID, body []byte }

func dialSTOMP(ctx context.Context, broker *target) (*stompConn, error) {
	s, err := dialSocket(ctx, broker.stompAddress, quickAckReader)
	if err != nil {
		return nil, err
	}
	c := &stompConn{socket: s, unconfirmed: 1} // CONNECTED answers as a receipt does
	c.out = appendStrings(c.out, "CONNECT\naccept-version:1.2\nhost:/\nlogin:", realbroker.AdminName, "\npasscode:", realbroker.AdminPassword, "\n\n\x00")
	if err := c.confirm(); err != nil {
		c.close()
		return nil, fmt.Errorf("log in to %s: %w", broker.kind, err)
	}
	return c, nil
}

// frame starts a frame with the given command and header lines; end or endWithBody completes it.
func (c *stompConn) frame(parts ...string) { c.out = appendStrings(c.out, parts...) }

func (c *stompConn) askReceipt() {
	c.unconfirmed++
	c.receipts++
	c.out = append(appendInt(append(c.out, "receipt:"...), c.receipts), '\n')
}

func (c *stompConn) end() { c.out = append(c.out, "\n\x00"...) }

func (c *stompConn) endWithBody(body []byte) {
	c.out = appendInt(append(c.out, "content-length:"...), len(body))
	c.out = append(append(append(c.out, "\n\n"...), body...), 0)
}

func (c *stompConn) subscribe(queue, ackMode string, prefetch int) {
	credit := strconv.Itoa(prefetch)
	c.frame("SUBSCRIBE\nid:", queue, "\ndestination:/queue/", queue, "\nack:", ackMode,
		"\nprefetch-count:", credit, "\nactivemq.prefetchSize:", credit, "\n")
	c.end()
}

// confirm writes what has gathered and reads until every receipt has come.
func (c *stompConn) confirm() error {
	err := c.flush()
	for err == nil && c.unconfirmed > 0 {
		err = c.readFrame()
	}
	return err
}

// await reads until the inbox has n messages, or nothing has arrived for patience.
func (c *stompConn) await(n int, patience time.Duration) error {
	for len(c.inbox) < n {
		if arrived, err := c.arrives(patience); !arrived {
			return err
		}
		if err := c.readFrame(); err != nil {
			return err
		}
	}
	return nil
}

// arrives waits for the first byte of a frame. The deadline never falls inside one.
func (c *stompConn) arrives(patience time.Duration) (bool, error) {
	for {
		if c.in.Buffered() == 0 {
			// Acks may be waiting to ride with the next write, and the broker for those acks.
			if err := errors.Join(c.flush(), c.conn.SetReadDeadline(time.Now().Add(patience))); err != nil {
				return false, err
			}
			_, err := c.in.Peek(1)
			if cleared := c.conn.SetReadDeadline(time.Time{}); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
				err = cleared
			}
			if c.in.Buffered() == 0 || err != nil {
				return false, err
			}
		}
		if next, _ := c.in.Peek(1); next[0] != '\n' {
			return true, nil
		}
		_, _ = c.in.Discard(1) // the line end that brokers put between frames
	}
}

// take removes up to n messages from the inbox.
func (c *stompConn) take(n int) []message {
	n = min(n, len(c.inbox))
	taken := c.inbox[:n]
	c.inbox = c.inbox[n:]
	return taken
}

func (c *stompConn) readFrame() error {
	command, err := c.line()
	for err == nil && len(command) == 0 {
		command, err = c.line()
	}
	if err != nil {
		return err
	}
	switch string(command) {
	case "CONNECTED":
		c.unconfirmed--
		headers, err := c.in.ReadString(0)
		_, server, _ := strings.Cut("\n"+headers, "\nserver:")
		c.server, _, _ = strings.Cut(server, "\n")
		return err
	case "RECEIPT":
		c.unconfirmed--
		_, err = c.in.ReadSlice(0)
		return err
	case "MESSAGE":
		return c.readMessage()
	default:
		return c.readRefusal()
	}
}

func (c *stompConn) readMessage() error {
	var m message
	length := -1
	for {
		line, err := c.line()
		if err != nil {
			return err
		}
		if len(line) == 0 {
			break
		}
		if id, ok := bytes.CutPrefix(line, []byte("ack:")); ok {
			m.ackID = bytes.Clone(id) // still escaped, as the ACK needs it
		} else if digits, ok := bytes.CutPrefix(line, []byte("content-length:")); ok {
			length = numberOr(string(digits), -1)
		}
	}
	if length < 0 {
		return errors.New("the broker sent a message with no content-length")
	}
	bodyAndNUL, err := c.appendNext(nil, length+1)
	m.body = bodyAndNUL[:length]
	c.inbox = append(c.inbox, m)
	return err
}

// readRefusal reports only the message header: an ERROR's body may quote the frame, login and all.
func (c *stompConn) readRefusal() error {
	for {
		line, err := c.line()
		if err != nil || len(line) == 0 {
			return errors.Join(errors.New("the broker refused a frame"), err)
		}
		if cause, ok := bytes.CutPrefix(line, []byte("message:")); ok {
			return fmt.Errorf("the broker refused a frame: %s", cause)
		}
	}
}

// disconnect returns once the broker has read all that came before.
func (c *stompConn) disconnect() error {
	defer c.close()
	c.frame("DISCONNECT\n")
	c.askReceipt()
	c.end()
	return c.confirm()
}
