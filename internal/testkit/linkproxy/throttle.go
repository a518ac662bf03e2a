package linkproxy

import (
	"net"
	"slices"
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
	rate := w.link.proxy.bytesPerSecond.Load()
	if rate == 0 {
		return w.to.Write(p)
	}
	for piece := range slices.Chunk(p, int(max(1, rate/piecesPerSecond))) {
		select {
		case <-time.After(time.Duration(len(piece)) * time.Second / time.Duration(rate)):
		case <-w.link.closed:
			return written, net.ErrClosed
		}
		n, err := w.to.Write(piece)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}
