package session

import (
	"context"
	"sync/atomic"
	"time"

	"stompgate/internal/message"
)

// Stream receives again and again, with at most Max deliveries unsettled at a time. It holds nothing between
// calls, so it needs no closing, and its leases outlive it.
type Stream struct {
	manager   *Manager
	caller    message.Caller
	req       Request
	unsettled atomic.Int64
	freed     chan struct{}
}

// Stream starts a stream. The request's Wait is not used.
func (m *Manager) Stream(caller message.Caller, req Request) *Stream {
	return &Stream{manager: m, caller: caller, req: req, freed: make(chan struct{}, 1)}
}

// Next returns the next deliveries, or none after wait. It is for one goroutine.
func (st *Stream) Next(ctx context.Context, wait time.Duration) ([]Delivery, error) {
	deadline := time.Now().Add(wait)
	if st.room() <= 0 {
		timer := time.NewTimer(wait)
		defer timer.Stop()
		for st.room() <= 0 {
			select {
			case <-st.freed:
			case <-st.manager.receiving.Done():
				return nil, errShuttingDown
			case <-ctx.Done():
				return nil, nil
			case <-timer.C:
				return nil, nil
			}
		}
	}
	req := st.req
	req.Max, req.Wait, req.stream = st.room(), max(0, time.Until(deadline)), st
	return st.manager.Receive(ctx, st.caller, req)
}

func (st *Stream) room() int { return st.req.Max - int(st.unsettled.Load()) }

func (st *Stream) free() {
	st.unsettled.Add(-1)
	select {
	case st.freed <- struct{}{}:
	default:
	}
}
