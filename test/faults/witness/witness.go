// Package witness is the STOMP 1.2 client with which tests fill queues and read them back.
// It imports nothing of the gateway, so a defect in the gateway's codec or dialects cannot hide itself.
package witness

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"
)

// patience bounds every wait for a broker that is meant to be healthy.
const patience = 2 * time.Minute

// Frame is a frame from the broker. Header values are left escaped, so they can be written back as they are.
type Frame struct {
	Command string
	Headers map[string]string
	Body    []byte
}

// Conn is one connection to a broker, for one goroutine.
type Conn struct {
	socket net.Conn
	in     *bufio.Reader
	out    *bufio.Writer
	serial int
	// oneReceiptEach is set on RabbitMQ, where only a SEND's own receipt says that the message is stored.
	oneReceiptEach bool
}

// Dial logs in as guest.
func Dial(address string) (*Conn, error) {
	socket, err := net.DialTimeout("tcp", address, patience)
	if err != nil {
		return nil, err
	}
	c := &Conn{socket: socket, in: bufio.NewReaderSize(socket, 64<<10), out: bufio.NewWriterSize(socket, 64<<10)}
	c.Write("CONNECT", nil, "accept-version:1.2", "host:/", "login:guest", "passcode:guest")
	connected, err := c.Await("CONNECTED")
	if err != nil {
		c.Close()
		return nil, err
	}
	c.oneReceiptEach = strings.HasPrefix(connected.Headers["server"], "RabbitMQ/")
	return c, nil
}

// Close drops the connection, which gives back whatever it has not acknowledged.
func (c *Conn) Close() { _ = c.socket.Close() }

// Write buffers a frame until the next read, which also reports a failure to write. Headers are "name:value".
func (c *Conn) Write(command string, body []byte, headers ...string) {
	_ = c.socket.SetWriteDeadline(time.Now().Add(patience))
	_, _ = c.out.WriteString(command + "\n")
	for _, header := range headers {
		_, _ = c.out.WriteString(header + "\n")
	}
	if len(body) > 0 {
		_, _ = c.out.WriteString("content-length:" + strconv.Itoa(len(body)) + "\n")
	}
	_ = c.out.WriteByte('\n')
	_, _ = c.out.Write(body)
	_ = c.out.WriteByte(0)
}

// Await returns the next frame with the given command, and skips others. An ERROR frame is an error.
func (c *Conn) Await(command string) (Frame, error) {
	for {
		frame, err := c.next(patience)
		if err != nil {
			return Frame{}, fmt.Errorf("waiting for %s: %w", command, err)
		}
		if frame.Command == command {
			return frame, nil
		}
	}
}

// next flushes what was written, and reads one frame. After an error the connection is of no more use.
func (c *Conn) next(limit time.Duration) (Frame, error) {
	if err := c.out.Flush(); err != nil {
		return Frame{}, err
	}
	_ = c.socket.SetReadDeadline(time.Now().Add(limit))
	frame, err := c.read()
	if frame.Command == "ERROR" {
		return Frame{}, fmt.Errorf("the broker says %q", frame.Headers["message"])
	}
	return frame, err
}

func (c *Conn) read() (Frame, error) {
	frame := Frame{Headers: map[string]string{}}
	for {
		line, err := c.in.ReadString('\n')
		if err != nil {
			return Frame{}, err
		}
		line = line[:len(line)-1]
		switch {
		case frame.Command == "":
			frame.Command = line
		case line == "":
			frame.Body, err = c.readBody(frame.Headers["content-length"])
			return frame, err
		default:
			name, value, _ := strings.Cut(line, ":")
			if _, repeated := frame.Headers[name]; !repeated {
				frame.Headers[name] = value
			}
		}
	}
}

func (c *Conn) readBody(contentLength string) ([]byte, error) {
	var body []byte
	length, err := strconv.Atoi(contentLength)
	if err == nil {
		body = make([]byte, length+1)
		_, err = io.ReadFull(c.in, body)
	} else {
		body, err = c.in.ReadBytes(0)
	}
	if err != nil {
		return nil, err
	}
	return body[:len(body)-1], nil
}

func (c *Conn) freshName() string {
	c.serial++
	return "witness-" + strconv.Itoa(c.serial)
}
