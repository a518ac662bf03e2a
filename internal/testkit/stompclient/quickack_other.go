//go:build !linux

package stompclient

import (
	"io"
	"net"
)

// quickAckReader changes nothing: only Linux has TCP_QUICKACK.
func quickAckReader(conn *net.TCPConn) (io.Reader, error) { return conn, nil }
