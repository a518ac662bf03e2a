// Package stompclient is the least STOMP 1.2 client with which tests and the benchmark reach a broker directly.
//
// It shares no code with the gateway, so a defect or a slow path in the gateway's codec cannot hide by
// affecting the check too. The benchmark measures the gateway against it, so it reads and writes on its
// caller's goroutine, and allocates only for the messages that it receives.
package stompclient

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"time"
)

// Config says how to reach a broker.
type Config struct {
	// Address is the STOMP listener, as host:port.
	Address         string
	Login, Passcode string
	// Timeout bounds the dial, each write and the read of each frame. With 0, only Dial's context does.
	Timeout time.Duration
	// LabelHeader, if set, names the one header that is kept, as Message.Label.
	LabelHeader string
}

// Conn is one connection to a broker, for one goroutine. After an error it is good only for Close.
type Conn struct {
	// Server is the broker's name and version, such as "RabbitMQ/4.2.5".
	Server string

	socket  *net.TCPConn
	timeout time.Duration
	unwatch func() bool
	in      *bufio.Reader
	// labelPrefix begins the line of Config.LabelHeader, or is nil.
	labelPrefix []byte
	// out holds the frames that have not been flushed.
	out []byte
	// inbox holds the messages that have been read and not yet taken, oldest first.
	inbox []Message
	// unconfirmed counts the receipts asked for and not yet read.
	unconfirmed int
	lastReceipt int
}

// Dial connects and logs in. The connection closes when ctx ends.
func Dial(ctx context.Context, config Config) (*Conn, error) {
	socket, err := (&net.Dialer{Timeout: config.Timeout}).DialContext(ctx, "tcp", config.Address)
	if err != nil {
		return nil, err
	}
	c := &Conn{socket: socket.(*net.TCPConn), timeout: config.Timeout, unwatch: context.AfterFunc(ctx, func() { _ = socket.Close() })}
	if config.LabelHeader != "" {
		c.labelPrefix = []byte(config.LabelHeader + ":")
	}
	if err := c.logIn(config); err != nil {
		c.Close()
		return nil, fmt.Errorf("log in to %s: %w", config.Address, err)
	}
	return c, nil
}

func (c *Conn) logIn(config Config) error {
	reader, err := quickAckReader(c.socket)
	if err != nil {
		return err
	}
	c.in = bufio.NewReaderSize(reader, 64<<10)
	c.Write("CONNECT", nil, "accept-version:1.2", "host:/", "login:"+config.Login, "passcode:"+config.Passcode)
	c.unconfirmed++ // CONNECTED answers as a receipt does
	return c.Confirm()
}

// Disconnect closes the connection once the broker has read all that came before.
func (c *Conn) Disconnect() error {
	defer c.Close()
	c.WriteWithReceipt("DISCONNECT", nil)
	return c.Confirm()
}

// Close drops the connection, which gives back whatever it has not acknowledged.
func (c *Conn) Close() {
	c.unwatch()
	_ = c.socket.Close()
}
