package bench

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"slices"
)

// socket is an HTTP worker's one TCP connection. It closes when its context ends,
// which is how a round that hangs is stopped.
type socket struct {
	conn    net.Conn
	in      *bufio.Reader
	out     []byte
	unwatch func() bool
}

func dialSocket(ctx context.Context, address string) (*socket, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return &socket{conn: conn, in: bufio.NewReaderSize(conn, 64<<10), unwatch: context.AfterFunc(ctx, func() { _ = conn.Close() })}, nil
}

// flush writes all that has gathered in out with one call.
func (s *socket) flush() error {
	if len(s.out) == 0 {
		return nil
	}
	_, err := s.conn.Write(s.out)
	s.out = s.out[:0]
	return err
}

// line returns the next line without its ending. It is valid until the next read.
func (s *socket) line() ([]byte, error) {
	line, err := s.in.ReadSlice('\n')
	return bytes.TrimRight(line, "\r\n"), err
}

// appendNext appends the next n bytes to dst.
func (s *socket) appendNext(dst []byte, n int) ([]byte, error) {
	dst = slices.Grow(dst, n)
	_, err := io.ReadFull(s.in, dst[len(dst):len(dst)+n])
	return dst[:len(dst)+n], err
}

func (s *socket) close() {
	s.unwatch()
	_ = s.conn.Close()
}
