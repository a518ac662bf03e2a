package api

import (
	"net/http"
	"strings"
	"testing"

	"stompgate/internal/testkit/gatewaytest"
)

// A topic is a topic's name.
type topic string

func newTopic() topic { return topic(uniqueName("topic")) }

func (tp topic) destination() source { return source("/v1/topics/" + tp) }
func (tp topic) subscription(name string) source {
	return tp.destination() + source("/subscriptions/"+name)
}

func (g *gate) subscribe(tp topic, name string) source {
	g.t.Helper()
	var created map[string]string
	g.client.Put(g.t, string(tp.subscription(name))).Want(g.t, http.StatusOK).Decode(g.t, &created)
	wantEqual(g.t, "the subscription", created, map[string]string{"topic": string(tp), "subscription": name})
	return tp.subscription(name)
}

// wantBacklog is wantContents for a subscription. Its marker reaches the topic's other subscriptions too.
func (g *gate) wantBacklog(tp topic, from source, want ...string) {
	g.t.Helper()
	const marker = "the end"
	g.send(tp.destination(), marker)
	wantSameSet(g.t, string(from), bodies(g.consume(from, len(want)+1)), append(want, marker))
	g.wantNothing(from)
}

func TestEachSubscriptionGetsEveryMessageOnce(t *testing.T) {
	where(t, target.hasSubscriptions, func(t *testing.T, on target) {
		g := on.startKeepingOrder(t)
		events := newTopic()
		alone, shared := g.subscribe(events, "alone"), g.subscribe(events, "shared.by-two")
		sent := g.fill("topic", string(events), 1000)
		on.wantOrder(t, "what one receiver got", bodies(g.consume(alone, len(sent))), sent)

		var received []delivery
		for len(received) < len(sent) {
			// While two batches are left, neither receiver can come back empty.
			receivers := 2
			if len(sent)-len(received) <= 100 {
				receivers = 1
			}
			for _, answer := range g.postAtOnce(receivers, shared.path("receive?max=50&wait=60s"), nil) {
				batch := answer.Deliveries(t)
				if len(batch) == 0 {
					t.Fatalf("a receiver got nothing, after %d of %d messages", len(received), len(sent))
				}
				g.ackAll(batch)
				received = append(received, batch...)
			}
		}
		wantSameSet(t, "what two receivers got", bodies(received), sent)
		wantEqual(t, "the origin", []string{received[0].Topic, received[0].Subscription, received[0].Queue}, []string{string(events), "shared.by-two", ""})
		g.wantBacklog(events, shared)
	})
}

func TestSubscriptionKeepsMessagesWhileTheGatewayIsDown(t *testing.T) {
	where(t, target.hasSubscriptions, func(t *testing.T, on target) {
		g := on.startAs(t, admin)
		events := newTopic()
		g.send(events.destination(), "before it existed")
		audit := g.subscribe(events, "audit")
		g.send(events.destination(), "acked")
		g.ack(g.receive(audit))
		g.send(events.destination(), "leased")
		g.receive(audit)
		g.stop()

		publisher := g.twin()
		publisher.send(events.destination(), "while it was down")
		publisher.stop()

		g.restart()
		g.wantBacklog(events, audit, "leased", "while it was down")
	})
}

func TestRepeatedPutKeepsTheBacklog(t *testing.T) {
	where(t, target.hasSubscriptions, func(t *testing.T, on target) {
		g := on.startAs(t, admin)
		events := newTopic()
		audit := g.subscribe(events, "audit")
		sent := g.fill("topic", string(events), 3)
		g.subscribe(events, "audit")
		g.restart()
		g.subscribe(events, "audit")

		d := g.receive(audit)
		wantEqual(t, "the body and the attempt", []any{d.Text(), d.Attempt}, []any{sent[0], 1})
		g.subscribe(events, "audit")
		g.ack(d)
		g.wantBacklog(events, audit, sent[1:]...)
	})
}

func TestDeleteRemovesTheBacklog(t *testing.T) {
	where(t, target.hasSubscriptions, func(t *testing.T, on target) {
		g := on.start(t)
		events := newTopic()
		doomed, kept := g.subscribe(events, "doomed"), g.subscribe(events, "kept")
		sent := g.fill("topic", string(events), 3)
		d := g.receive(doomed)

		for range 2 {
			g.client.Delete(t, string(doomed)).Want(t, http.StatusOK)
		}
		g.post(of(d, "ack"), nil).Want(t, http.StatusGone)
		g.wantBacklog(events, kept, sent...)
		g.subscribe(events, "doomed")
		g.wantBacklog(events, doomed)
	})
}

func TestReceivingCreatesASubscription(t *testing.T) {
	where(t, target.hasSubscriptions, func(t *testing.T, on target) {
		g := on.start(t)
		events, other := newTopic(), newTopic()
		audit := events.subscription("audit")
		g.post(audit.path("next"), nil).Want(t, http.StatusNoContent)
		g.subscribe(other, "audit")
		g.send(other.destination(), "for the same name on another topic")
		g.send(events.destination(), "M")
		wantEqual(t, "the body", string(g.post(audit.path("next?wait=60s"), nil).Want(t, http.StatusOK).Body), "M")
	})
}

func TestRelayFromASubscriptionToAQueueAndATopic(t *testing.T) {
	where(t, target.hasSubscriptions, func(t *testing.T, on target) {
		g := on.startAs(t, admin)
		orders, notices, invoices := newTopic(), newTopic(), newQueue()
		billing, mail := g.subscribe(orders, "billing"), g.subscribe(notices, "mail")
		g.send(orders.destination(), "order")
		relay := []object{ackOp(g.receive(billing)), sendOp(invoices, "invoice"), {"op": "send", "topic": notices, "body": "notice"}}

		g.abort(g.begin(relay...)).Want(t, http.StatusOK)
		wantEqual(t, "the guarantee", g.wantCommitted(g.run(relay...)).Guarantee, on.guarantee())
		g.restart()
		g.wantContents(invoices, "invoice")
		g.wantBacklog(notices, mail, "notice")
		g.wantBacklog(orders, billing)
	})
}

func TestNackAndDeadLettersStayInOneSubscription(t *testing.T) {
	where(t, target.hasSubscriptions, func(t *testing.T, on target) {
		g := on.start(t)
		// The longest names give the longest name of a dead-letter queue.
		name := uniqueName("topic")
		events, longest := topic(name+strings.Repeat("x", 200-len(name))), strings.Repeat("s", 40)
		failing, other := g.subscribe(events, longest), g.subscribe(events, "other")
		g.send(events.destination(), "M")

		first := g.receive(failing)
		g.post(of(first, "nack"), nil).Want(t, http.StatusOK)
		second := g.receive(failing)
		wantAgain(t, second, first, 2)
		wantRow(t, g.post(of(second, "nack?requeue=false"), nil).Delivery(t, http.StatusOK), "REJECTED", false)

		g.wantContents(queue(string(events)+":"+longest+".dlq"), "M")
		untouched := g.receive(other)
		wantAgain(t, untouched, first, 1)
		g.wantBacklog(events, other)
	})
}

func TestSubscriptionNames(t *testing.T) {
	where(t, target.hasSubscriptions, func(t *testing.T, on target) {
		g := on.start(t)
		for _, name := range []string{"a:b", "a%00b", strings.Repeat("s", 41)} {
			g.client.Put(t, string(newTopic().subscription(name))).Problem(t, http.StatusBadRequest, "invalid_name")
		}
	})
}

func TestSubscriptionBetweenTwoGateways(t *testing.T) {
	where(t, target.hasSubscriptions, func(t *testing.T, on target) {
		g := on.startAs(t, admin)
		second, events := g.twin(), newTopic()
		audit := g.subscribe(events, "audit")
		sent := g.fill("topic", string(events), 2)
		held := g.receive(audit)
		if on.activeMQ() && !on.cluster() {
			second.post(audit.path("receive"), nil).Problem(t, http.StatusConflict, "subscription_in_use")
		}
		g.ack(held)

		gatewaytest.Eventually(t, "the second gateway gets the rest", func() bool {
			answer := second.post(audit.path("receive?wait=1s"), nil)
			if answer.Status == http.StatusConflict && on.activeMQ() && !on.cluster() || len(answer.Deliveries(t)) == 0 {
				return false
			}
			wantEqual(t, "the rest", bodies(answer.Deliveries(t)), sent[1:])
			return true
		})
	})
}

func TestCautiousDialectRefusesSubscriptions(t *testing.T) {
	where(t, target.cautious, func(t *testing.T, on target) {
		g := on.start(t)
		events := newTopic()
		audit := events.subscription("audit")
		for _, answer := range []*response{
			g.client.Put(t, string(audit)), g.client.Delete(t, string(audit)), g.post(audit.path("receive"), nil), g.get(audit.path("stream")),
		} {
			answer.Problem(t, http.StatusUnprocessableEntity, "subscriptions_unsupported")
		}
		g.send(events.destination(), "sending to a topic still works")
	})
}
