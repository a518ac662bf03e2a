package api

import (
	"net/http"
	"strings"
	"testing"

	"stompgate/internal/testkit/gatewaytest"
)

func TestLargeMessagesThatBeginAlikeKeepTheirOwnAttempts(t *testing.T) {
	where(t, func(on target) bool { return on.latest() && on.rabbitMQ() }, func(t *testing.T, on target) {
		g, proxy := on.startProxied(t, "--max-attempts", "2")
		q, head := newQueue(), strings.Repeat("x", 300<<10)
		tail := func(d delivery) string { return strings.TrimPrefix(d.Text(), head) }
		for _, end := range []string{"sound", "poison"} {
			g.post(q.path("messages?message_id=report-7"), head+end).Want(t, http.StatusOK)
		}
		wantEqual(t, "the first message", tail(g.receive(q, "lease=10m")), "sound")
		g.post(of(g.receive(q), "nack"), nil).Want(t, http.StatusOK)
		last := g.receive(q, "lease=10m")
		wantEqual(t, "the second message's attempt", last.Attempt, 2)
		g.breakLinks(proxy)
		g.awaitExpiry(last)

		var offered []delivery
		gatewaytest.Eventually(t, "a message comes again", func() bool {
			if answer := g.post(q.path("receive?wait=1s&max=2&lease=10m"), nil); answer.Status == http.StatusOK {
				offered = answer.Deliveries(t)
			}
			return len(offered) > 0
		})
		wantEqual(t, "the message that has an attempt left", tail(offered[0]), "sound")
		wantEqual(t, "the dead letter", tail(g.receive(q.deadLetters())), "poison")
	})
}
