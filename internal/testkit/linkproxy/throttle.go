package linkproxy

import (
	"net"
	"time"
)

// piecesPerSecond is high enough that a large frame is seen to arrive little by little.
const piecesPerSecond = 100

// Throttle limits each direction of every link to that many bytes a second. 0 lifts the limit.
func (p *Proxy) Throttle(bytesPerSecond int) { p.bytesPerSecond.Store(int64(bytesPerSecond)) }

type throttledWriter struct {
	link *link
	to   net.Conn
}

func (w throttledWriter) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		piece := p[written:]
		// Read for each piece, so that a new limit applies within a large frame.
		if rate := w.link.proxy.bytesPerSecond.Load(); rate > 0 {
			piece = piece[:min(len(piece), int(max(1, rate/piecesPerSecond)))]
			select {
			case <-time.After(time.Duration(len(piece)) * time.Second / time.Duration(rate)):
			case <-w.link.closed:
				return written, net.ErrClosed
			}
		}
		var n int
		n, err = w.to.Write(piece)
		written += n
	}
	return written, err
}
