package api

import (
	"net/http"
	"testing"

	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/realbroker"
)

func (on target) declare(t *testing.T, arguments object) source {
	t.Helper()
	q := newQueue()
	if err := on.broker(t).DeclareQueue(t.Context(), q.name(), arguments); err != nil {
		t.Fatal(err)
	}
	return q
}

func (on target) deleteQueue(t *testing.T, q source) {
	t.Helper()
	if err := on.broker(t).DeleteQueue(t.Context(), q.name()); err != nil {
		t.Fatal(err)
	}
}

func (g *gate) awaitConsumers(q source, want int) {
	g.t.Helper()
	gatewaytest.Eventually(g.t, "the queue has its consumers", func() bool {
		var state struct{ Consumers int }
		g.get(string(q)).Want(g.t, http.StatusOK).Decode(g.t, &state)
		return state.Consumers >= want
	})
}

func TestQueuesThatExistWithOtherArguments(t *testing.T) {
	where(t, target.rabbitMQ, func(t *testing.T, on target) {
		g := on.start(t)
		_, bystander := g.leased("somebody else's")
		for _, arguments := range []object{{"x-queue-type": "quorum"}, {"x-dead-letter-exchange": "amq.fanout"}} {
			in, out := on.declare(t, arguments), on.declare(t, arguments)
			g.send(in, "M")
			d := g.receive(in)
			wantEqual(t, "the attempt and the headers", []any{d.Attempt, d.Headers}, []any{1, map[string]string{}})
			g.wantCommitted(g.run(ackOp(d), sendOp(out, "N")))
			g.wantContents(out, "N")
		}
		g.ack(bystander)
	})
}

func TestQueueTypeAppliesToDeadLettersToo(t *testing.T) {
	where(t, target.rabbitMQ, func(t *testing.T, on target) {
		g := on.start(t, "--queue-type", "quorum")
		in, d := g.leased("M")
		g.post(of(d, "nack?requeue=false"), nil).Want(t, http.StatusOK)
		for _, q := range []source{in, in.deadLetters()} {
			var created struct{ Type string }
			if err := on.broker(t).Manage(t.Context(), http.MethodGet, realbroker.QueuePath(q.name())+"?disable_stats=true", nil, &created); err != nil {
				t.Fatal(err)
			}
			wantEqual(t, "the type of "+q.name(), created.Type, "quorum")
		}
	})
}

func TestQueueDeletedUnderAReceiver(t *testing.T) {
	where(t, target.rabbitMQ, func(t *testing.T, on target) {
		g := on.start(t).pinned()
		in, d := g.leased("M", "lease=10m")
		_, bystander := g.leased("somebody else's")
		if on.amqp() {
			// The broker tells only a consumer, and the gateway keeps one only while a receiver waits.
			poll := g.postLater(in.path("receive?wait=60s"), nil)
			// A quorum queue counts the lease as a consumer too. To delete it while the real one starts crashes the connection.
			consumers := 1
			if on.queueType == "quorum" {
				consumers = 2
			}
			g.awaitConsumers(in, consumers)
			on.deleteQueue(t, in)
			poll().Problem(t, http.StatusGone, "source_deleted")
		} else {
			on.deleteQueue(t, in)
		}

		g.awaitExpiry(d)
		g.post(of(d, "ack"), nil).Want(t, http.StatusGone)
		g.ack(bystander)
		// Over STOMP the leases end before the gateway has found out why. A receive that comes meanwhile is told too.
		if first := g.post(in.path("receive"), nil); first.Status != http.StatusOK && on.stomp() {
			first.Problem(t, http.StatusGone, "source_deleted")
		} else {
			wantEqual(t, "the deliveries", len(first.Deliveries(t)), 0)
		}
		// Receiving is a use like any other, and creates the queue again.
		g.wantNothing(in)
		g.wantContents(in)
	})
}

// With no consumer the gateway cannot know of the deletion, so the lease goes on.
func TestQueueDeletedUnderAFetchedLease(t *testing.T) {
	where(t, target.amqp, func(t *testing.T, on target) {
		g := on.start(t)
		in, d := g.leased("M", "lease=10m")
		_, bystander := g.leased("somebody else's")
		on.deleteQueue(t, in)

		g.ack(d)
		g.ack(bystander)
		g.wantNothing(in)
		g.wantContents(in)
	})
}

// Over STOMP, RabbitMQ confirms a send to a missing queue and drops it, so only the gateway's own periodic check can notice.
func TestQueueDeletedUnderASenderIsCreatedAgain(t *testing.T) {
	where(t, func(on target) bool { return on.rabbitMQ() && on.stomp() && on.latest() }, func(t *testing.T, on target) {
		g := on.start(t)
		out := newQueue()
		g.send(out, "before")
		on.deleteQueue(t, out)

		gatewaytest.Eventually(t, "the sender has created the queue again", func() bool {
			g.send(out, "after")
			return on.broker(t).Manage(t.Context(), http.MethodGet, realbroker.QueuePath(out.name())+"?disable_stats=true", nil, nil) == nil
		})
		g.send(out, "after")
		wantEqual(t, "the body", g.receive(out).Text(), "after")
	})
}

func TestQueueDeletedUnderASenderLosesNoSend(t *testing.T) {
	where(t, target.amqp, func(t *testing.T, on target) {
		g := on.start(t)
		out := newQueue()
		g.send(out, "before")
		on.deleteQueue(t, out)

		g.send(out, "after")
		g.wantContents(out, "after")
	})
}

func TestFullQueueNeverCostsTheInput(t *testing.T) {
	where(t, target.rabbitMQ, func(t *testing.T, on target) {
		g := on.start(t)
		full := on.declare(t, object{"x-max-length": 1, "x-overflow": "reject-publish"})
		g.send(full, "fills it")
		in, d := g.leased("M")

		answer := g.run(ackOp(d), sendOp(full, "N"))
		if on.ledger() {
			wantEqual(t, "pending", g.wantCommitted(answer).Pending, 1)
			g.restart()
			wantEqual(t, "the full queue", bodies(append(g.consume(full, 1), g.consume(full, 1)...)), []string{"fills it", "N"})
			g.wantContents(in)
			return
		}
		if on.amqp() {
			g.wantFailure(answer, http.StatusUnprocessableEntity, "broker_refused", "ABORTED")
		} else {
			g.wantFailure(answer, http.StatusGatewayTimeout, "outcome_unknown", "UNKNOWN")
		}
		g.wantState(d, "RECEIVED", false)
		g.restart()
		g.wantContents(in, "M")
	})
}
