package api

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"testing"

	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/linkproxy"
)

func movePath(from, to source, limit int) string {
	return from.path(fmt.Sprintf("move?to=%s&max=%d", to.name(), limit))
}

func moved(t *testing.T, answer *response) int {
	t.Helper()
	var result struct{ Moved int }
	answer.Want(t, http.StatusOK).Decode(t, &result)
	return result.Moved
}

// moveExactly repeats a move until n messages have gone: on a busy machine a slow broker can look empty.
func (g *gate) moveExactly(from, to source, n int) {
	g.t.Helper()
	gatewaytest.Eventually(g.t, "the messages have moved", func() bool {
		n -= moved(g.t, g.post(movePath(from, to, n), nil))
		return n <= 0
	})
	wantEqual(g.t, "messages moved beyond max", -n, 0)
}

func TestMoveTriesDeadLettersAgain(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		g := on.start(t, "--max-attempts", "2")
		q := newQueue()
		g.wantCommitted(g.run(object{
			"op": "send", "queue": q.name(), "body": "//4AQQ==", "encoding": "base64", "headers": awkwardHeaders,
			"content_type": "image/png", "correlation_id": "c-1", "reply_to": "replies", "priority": 3,
		}))
		var original delivery
		for range 2 {
			original = g.receive(q)
			g.post(of(original, "nack"), nil).Want(t, http.StatusOK)
		}

		g.moveExactly(q.deadLetters(), q, 1)
		again := g.receive(q)
		wantEqual(t, "the attempt", again.Attempt, 1)
		wantMention(t, again.Headers["dead-letter-origin"], q.name())
		maps.DeleteFunc(again.Headers, func(name, _ string) bool { _, own := original.Headers[name]; return !own })
		wantEqual(t, "the message", properties(again), properties(original))
		wantEqual(t, "moved from an empty queue", moved(t, g.post(q.deadLetters().path("move?to="+q.name()), nil)), 0)
	})
}

func TestMoveStopsAtMax(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		g := on.startKeepingOrder(t)
		from, to := newQueue(), newQueue()
		sent := g.fill("queue", from.name(), 10)
		g.moveExactly(from, to, 7)
		on.wantOrder(t, "those moved, then those left", bodies(slices.Concat(g.consume(to, 7), g.consume(from, 3))), sent)
		g.wantContents(to)
		g.wantContents(from)
	})
}

func TestMoveStopsWhileItsSourceIsRefilled(t *testing.T) {
	where(t, target.latest, func(t *testing.T, on target) {
		g := on.start(t)
		from, to := newQueue(), newQueue()
		g.fill("queue", from.name(), 600)
		// Each of two opposed moves refills the other's source, for as long as it runs.
		there, back := g.postLater(from.path("move?to="+to.name()), nil), g.postLater(to.path("move?to="+from.name()), nil)
		if there, back := moved(t, there()), moved(t, back()); there > 500 || back > 500 {
			t.Errorf("moved %d there and %d back, past the default max of 500", there, back)
		}
	})
}

func TestRefusedMoveLeavesTheMessages(t *testing.T) {
	where(t, target.real, func(t *testing.T, on target) {
		writer, g := on.start(t), on.startAs(t, readOnly)
		from, to := newQueue(), newQueue()
		sent := writer.fill("queue", from.name(), 3)
		gatewaytest.Eventually(t, "the move has found a message", func() bool {
			// One at a time: RabbitMQ 3 can report a later send's dead channel ahead of the denial, which is then a 504.
			answer := g.post(movePath(from, to, 1), nil)
			if answer.Status == http.StatusOK && moved(t, answer) == 0 {
				return false
			}
			answer.Problem(t, http.StatusForbidden, "broker_denied")
			return true
		})
		g.stop()
		writer.wantContents(from, sent...)
	})
}

func TestTwoMovesWithTheGatewayKilled(t *testing.T) {
	where(t, func(on target) bool { return (on.latest() || on.cautious()) && !on.cluster() }, func(t *testing.T, on target) {
		const total = 2000
		proxy := linkproxy.Start(t, on.address(t))
		proxy.Record(false)
		process := gatewaytest.StartProcess(t, on.flags(proxy.Address(), admin)...)
		g := &gate{t: t, client: process.Client}
		from, to := newQueue(), newQueue()
		sent := g.fill("queue", from.name(), total)

		// The worst moment: the broker has published what the gateway will never hear of.
		published := linkproxy.Nth(2, linkproxy.Command("COMMIT"))
		if on.amqp() {
			published = linkproxy.Nth(total/3, gatewaytest.Send())
		}
		midway := proxy.At(published, linkproxy.SilenceAfter)
		var movers sync.WaitGroup
		for range 2 {
			movers.Go(func() {
				var err error
				for err == nil {
					_, err = g.client.Try(t.Context(), http.MethodPost, movePath(from, to, total), nil)
				}
			})
		}
		awaitTrap(t, midway)
		process.Kill()
		movers.Wait()
		process.Restart(t)
		process.WaitReady(t)

		copies, arrivals := map[string]int{}, 0
		gatewaytest.Eventually(t, "every message has arrived and both queues are empty", func() bool {
			movedNow := moved(t, g.post(movePath(from, to, total), nil))
			batch := g.post(to.path("receive?max=500"), nil).Deliveries(t)
			for _, d := range batch {
				copies[d.Text()]++
				arrivals++
			}
			if len(batch) > 0 {
				g.ackAll(batch)
			}
			return len(copies) >= total && movedNow+len(batch) == 0
		})
		wantSameSet(t, "the messages that arrived", slices.Collect(maps.Keys(copies)), sent)
		t.Logf("%d of %d messages were repeated", arrivals-total, total)
		if on.atomic() && arrivals != total {
			t.Error("an atomic broker must repeat none")
		}
		g.wantContents(from)
	})
}

func TestRepeatedMoveWithAKeyMovesOnce(t *testing.T) {
	once(t, func(t *testing.T, on target) {
		g := on.start(t)
		from, to := newQueue(), newQueue()
		sent := g.fill("queue", from.name(), 5)
		for range 2 {
			wantEqual(t, "moved", moved(t, g.post(movePath(from, to, 2), nil, "Idempotency-Key", "k")), 2)
		}
		g.post(movePath(from, to, 3), nil, "Idempotency-Key", "k").Problem(t, http.StatusConflict, "idempotency_conflict")
		g.post(to.path("messages"), "x", "Idempotency-Key", "k").Problem(t, http.StatusConflict, "idempotency_conflict")
		g.wantContents(to, sent[:2]...)
		g.wantContents(from, sent[2:]...)
	})
}
