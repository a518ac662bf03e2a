package stompclient

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"
)

// Message is a delivery from the broker.
type Message struct {
	Body []byte
	// Label is the value of the header that Config.LabelHeader names, still escaped.
	Label string
	// ackID is left escaped, as the ACK needs it.
	ackID []byte
}

// Confirm flushes, and reads until every receipt has come. Messages that come meanwhile are kept for Take.
func (c *Conn) Confirm() error {
	err := c.Flush()
	for err == nil && c.unconfirmed > 0 {
		err = c.readFrame()
	}
	return err
}

// Await reads until there are n messages to take, or nothing has arrived for patience. It returns how many there are.
func (c *Conn) Await(n int, patience time.Duration) (int, error) {
	for len(c.inbox) < n {
		if arrived, err := c.arrives(patience); !arrived {
			return len(c.inbox), err
		}
		if err := c.readFrame(); err != nil {
			return len(c.inbox), err
		}
	}
	return len(c.inbox), nil
}

// Take returns up to n of the messages that have been read, oldest first.
func (c *Conn) Take(n int) []Message {
	n = min(n, len(c.inbox))
	taken := c.inbox[:n]
	c.inbox = c.inbox[n:]
	return taken
}

// arrives waits for the first byte of a frame, so that patience never runs out inside one.
func (c *Conn) arrives(patience time.Duration) (bool, error) {
	for {
		if c.in.Buffered() == 0 {
			// Acks may be waiting to ride with the next write, and the broker for those acks.
			if err := errors.Join(c.Flush(), c.socket.SetReadDeadline(time.Now().Add(patience))); err != nil {
				return false, err
			}
			_, err := c.in.Peek(1)
			if cleared := c.socket.SetReadDeadline(time.Time{}); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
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

func (c *Conn) readFrame() error {
	if c.timeout > 0 {
		_ = c.socket.SetReadDeadline(time.Now().Add(c.timeout)) // it fails only on a closed socket, which the read reports
	}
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
		c.Server, _, _ = strings.Cut(server, "\n")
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

func (c *Conn) readMessage() error {
	var m Message
	length := -1
	for {
		line, err := c.line()
		if err != nil {
			return err
		}
		if len(line) == 0 {
			break
		}
		// Of a repeated header, STOMP counts the first.
		if id, ok := bytes.CutPrefix(line, []byte("ack:")); ok && m.ackID == nil {
			m.ackID = bytes.Clone(id)
		} else if digits, ok := bytes.CutPrefix(line, []byte("content-length:")); ok && length < 0 {
			if length, err = strconv.Atoi(string(digits)); err != nil {
				return fmt.Errorf("read a message's content-length: %w", err)
			}
		} else if c.labelPrefix != nil && m.Label == "" && bytes.HasPrefix(line, c.labelPrefix) {
			m.Label = string(line[len(c.labelPrefix):])
		}
	}
	bodyAndNUL, err := c.readBody(length)
	if err != nil {
		return err
	}
	m.Body = bodyAndNUL[:len(bodyAndNUL)-1]
	c.inbox = append(c.inbox, m)
	return nil
}

// readBody includes the NUL that ends the frame. A negative length means that the frame gave none.
func (c *Conn) readBody(length int) ([]byte, error) {
	if length < 0 {
		return c.in.ReadBytes(0)
	}
	body := make([]byte, length+1)
	_, err := io.ReadFull(c.in, body)
	return body, err
}

// readRefusal reports only the message header: an ERROR's body may quote the frame, login and all.
func (c *Conn) readRefusal() error {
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

// line returns the next line without its ending. It is valid until the next read.
func (c *Conn) line() ([]byte, error) {
	line, err := c.in.ReadSlice('\n')
	return bytes.TrimRight(line, "\r\n"), err
}
