package api

import (
	"net/http"
	"testing"

	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/linkproxy"
)

func TestMoveCutByABrokenLinkCostsNoAttempt(t *testing.T) {
	once(t, func(t *testing.T, on target) {
		g, proxy := on.startProxied(t, "--max-attempts", "1")
		from, to := newQueue(), newQueue()
		g.send(from, "M")

		// The link's end is known to the session before the move is let go on.
		cut := proxy.At(linkproxy.Command("ACK"), linkproxy.CutBefore)
		gatewaytest.Eventually(t, "the move has found the message", func() bool {
			return g.post(movePath(from, to, 1), nil).Status != http.StatusOK
		})
		awaitTrap(t, cut)

		gatewaytest.Eventually(t, "the message has moved", func() bool {
			if dead := g.post(from.deadLetters().path("receive"), nil).Deliveries(t); len(dead) > 0 {
				t.Fatalf("no receiver ever had the message, but it is a dead letter: %v", dead[0].Headers)
			}
			answer := g.post(movePath(from, to, 1), nil)
			return answer.Status == http.StatusOK && moved(t, answer) == 1
		})
		g.wantContents(to, "M")
	})
}
