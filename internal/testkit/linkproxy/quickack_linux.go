package linkproxy

import (
	"net"
	"syscall"
)

// acknowledgeAtOnce spares ActiveMQ, which leaves Nagle's algorithm on, a 40 ms wait for a delayed TCP ACK.
func acknowledgeAtOnce(conn net.Conn) {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return
	}
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_QUICKACK, 1) })
	}
}
