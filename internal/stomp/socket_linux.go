package stomp

import (
	"net"
	"syscall"
)

// quickAckFunc returns what to call before each read, since the kernel keeps clearing the option.
func quickAckFunc(conn net.Conn) func() {
	raw := tcpSocket(rawConn(conn))
	if raw == nil {
		return nil
	}
	set := func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_QUICKACK, 1) }
	return func() { _ = raw.Control(set) }
}

// writeAtOnceFunc returns a write that never waits, and says how many bytes the socket took. It leaves an error for
// the ordinary write that follows to find.
func writeAtOnceFunc(conn net.Conn) func([]byte) int {
	raw := tcpSocket(conn)
	if raw == nil {
		return nil
	}
	return func(p []byte) (n int) {
		_ = raw.Control(func(fd uintptr) { n, _ = syscall.Write(int(fd), p) })
		return max(n, 0)
	}
}

func tcpSocket(conn net.Conn) syscall.RawConn {
	if tcp, ok := conn.(*net.TCPConn); ok {
		if raw, err := tcp.SyscallConn(); err == nil {
			return raw
		}
	}
	return nil
}
