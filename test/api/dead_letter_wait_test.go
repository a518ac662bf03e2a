package api

import (
	"net/http"
	"slices"
	"testing"

	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/linkproxy"
)

// Only a message that could not be dead-lettered is offered again, not one that was still waiting for its turn.
func TestUsedUpMessageIsDeadLetteredThoughItsSessionEndsFirst(t *testing.T) {
	once(t, func(t *testing.T, on target) {
		// This dialect sends on a link of its own, so the session can end while the first dead letter is on its way.
		g, proxy := on.startProxied(t, "--max-attempts", "1", "--dialect", "cautious", "--commit-timeout", "5m")
		q := newQueue()
		g.fill("queue", q.name(), 3)
		leased := g.receiveMany(q, 3)
		first, waiting, other := leased[0], leased[1], leased[2]

		sending := proxy.At(sendOf(first.Text()), linkproxy.Hold)
		g.post(of(first, "extend?lease=1s"), nil).Want(t, http.StatusOK)
		awaitTrap(t, sending)
		g.post(of(waiting, "extend?lease=1s"), nil).Want(t, http.StatusOK)
		g.awaitExpiry(waiting)

		proxy.At(linkproxy.Command("ACK"), linkproxy.CutBefore)
		g.post(of(other, "ack"), nil)
		gatewaytest.Eventually(t, "the session has ended", func() bool { return g.look(other).State != "RECEIVED" })
		sending.Release()

		gatewaytest.Eventually(t, "the message that waited is a dead letter", func() bool {
			if answer := g.post(q.path("receive?max=10&lease=10m"), nil); answer.Status == http.StatusOK {
				for _, d := range answer.Deliveries(t) {
					if d.Text() == waiting.Text() {
						t.Fatalf("the message came with attempt %d of 1, and dead-lettering it was never tried", d.Attempt)
					}
				}
			}
			return slices.Contains(bodies(g.post(q.deadLetters().path("receive?max=10&lease=10m"), nil).Deliveries(t)), waiting.Text())
		})
	})
}
