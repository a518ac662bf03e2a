package api

import (
	"net/http"
	"syscall"
	"testing"

	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/linkproxy"
)

// A 200 short of max says that the source is empty, and under a key it is the answer to every repeat.
func TestMoveEndedByShutdownIsNoSuccess(t *testing.T) {
	once(t, func(t *testing.T, on target) {
		proxy := linkproxy.Start(t, on.address(t))
		process := gatewaytest.StartProcess(t, on.flags(proxy.Address(), admin, "--shutdown-grace", "5m", "--commit-timeout", "5m")...)
		defer process.Kill()
		g := &gate{t: t, client: process.Client}
		from, to := newQueue(), newQueue()
		g.fill("queue", from.name(), 5)
		g.leased("keeps the gateway draining", "lease=10m")

		subscribing := proxy.At(linkproxy.Command("SUBSCRIBE"), linkproxy.Hold)
		defer subscribing.Release()
		first := g.postLater(movePath(from, to, 5), nil, "Idempotency-Key", "k")
		awaitTrap(t, subscribing)
		process.Signal(syscall.SIGTERM)

		for _, answer := range []*response{first(), g.post(movePath(from, to, 5), nil, "Idempotency-Key", "k")} {
			if answer.Status != http.StatusServiceUnavailable {
				t.Errorf("all 5 messages are still queued, so want a 503, but %s", answer)
			}
		}
	})
}
