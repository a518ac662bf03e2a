package stompclient

import (
	"io"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// quickAckReader sets TCP_QUICKACK before each read, since the kernel clears it. ActiveMQ
// leaves Nagle on, and would otherwise hold its second small frame back for 40 ms.
func quickAckReader(conn *net.TCPConn) (io.Reader, error) {
	raw, err := conn.SyscallConn()
	return quickAcker{conn, raw}, err
}

type quickAcker struct {
	conn *net.TCPConn
	raw  syscall.RawConn
}

func (q quickAcker) Read(p []byte) (int, error) {
	// A failure means that the socket is closed, which the read reports.
	_ = q.raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_QUICKACK, 1) })
	return q.conn.Read(p)
}
