package web_test

import (
	"net/http"
	"slices"
	"testing"

	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/realbroker"
)

const (
	messages    = "#queue-messages"
	deadLetters = "#dead-letters"
)

func (p *tab) showQueue(name string) {
	p.t.Helper()
	// A queue has no dead-letter queue until it needs one.
	p.expectRefusal(http.StatusNotFound)
	p.see("#broker-guarantee")
	p.fill("#queue-name", name)
	p.click("#queue-show")
	p.idle()
}

// wantBodies takes a queue's messages for good. They must be those, in any order, each at its first attempt.
func wantBodies(t *testing.T, client *gatewaytest.Client, queue string, want ...string) {
	t.Helper()
	var got []string
	gatewaytest.Eventually(t, queue+" has given enough messages", func() bool {
		for _, d := range receive(t, client, queue, "1s") {
			if got = append(got, d.Text()); d.Attempt != 1 {
				t.Errorf("%q is at attempt %d", d.Text(), d.Attempt)
			}
			client.Post(t, "/v1/deliveries/"+d.ID+"/ack", nil).Want(t, http.StatusOK)
		}
		return len(got) >= len(want)
	})
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("%s held %q, want %q", queue, got, want)
	}
	wantEmpty(t, client, queue)
}

func TestCountingAndLookingAtAQueueTakesNothing(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *scene) {
		const markup = "<b>first</b>"
		gateway := s.start()
		front := startFront(t, gateway.URL)
		p := open(t, front.URL)
		p.showQueue("demo.inbox")
		p.see(messages, "does not exist")
		p.see(deadLetters, "None")
		p.wantGone(messages + " [data-part=look]")
		p.wantGone(deadLetters + " [data-part=move-all]")

		post(t, gateway.Client, "demo.inbox", markup)
		p.showQueue("demo.inbox")
		p.see(messages, "1 ready", "0 leased", "at most 1")
		post(t, gateway.Client, "demo.inbox", "second", "third", "fourth")
		p.see(messages, "4 ready", "at most 4")
		// The line rises from a quarter of the plot's height to its top.
		if got := eval[[]float64](p, `((box) => [box.y, box.height])(document.querySelector(%s).getBBox())`, messages+" path"); !slices.Equal(got, []float64{0, 75}) {
			t.Errorf("the line's top and height are %v", got)
		}
		if looks := front.apiCalls()["GET "+inbox]; looks > 0 {
			t.Errorf("the page looked %d times unasked", looks)
		}

		p.click(messages + " [data-part=look]")
		p.see(messages, "4 messages from its head", markup, "fourth")
		if s.rabbit != nil {
			p.see("#queue-caveat", "counts a look as a delivery", "--broker-delivery-limit")
		}
		wantBodies(t, gateway.Client, "demo.inbox", markup, "second", "third", "fourth")
	})
}

func TestAPurgeAsksFirst(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *scene) {
		gateway := s.start()
		deadLetter(t, gateway.Client, "dead", "rejected")
		post(t, gateway.Client, "demo.inbox", "one", "two")
		p := open(t, gateway.URL)
		p.showQueue("demo.inbox")
		p.see(messages, "2 ready")
		p.click(messages + " [data-part=purge]")
		p.see("#question-no:focus")
		p.click("#question-no")
		p.idle()
		p.wantNoWord("#requests", "DELETE")

		p.click(messages + " [data-part=purge]")
		p.answer("Purge demo.inbox?", "2 at the last count")
		p.see(messages, "Discarded 2 messages", "0 ready")
		wantEmpty(t, gateway.Client, "demo.inbox")
		p.see(deadLetters, "1 ready")
	})
}

func TestWhatRabbitMQCannotDoOverSTOMPIsExplained(t *testing.T) {
	t.Parallel()
	s := onRabbitMQ(t)
	gateway := gatewaytest.Start(t, "--broker", s.urlAt(gatewaytest.STOMP, s.rabbit.Address()))
	deadLetter(t, gateway.Client, "first", "rejected")
	deadLetter(t, gateway.Client, "second", "rejected")
	p := open(t, gateway.URL)
	p.showQueue("demo.inbox")
	p.see("#queue-caveat", "cannot count, look at or purge", "amqp://")
	for _, selector := range []string{messages + " [data-part=look]", messages + " [data-part=purge]", messages + " svg", "#outbox", "#send-delay"} {
		p.wantGone(selector)
	}
	if p.count("#send-kind [value=exchanges]:disabled") != 1 {
		t.Error("Send offers an exchange")
	}
	p.click(deadLetters + " [data-part=move-first]")
	p.see(deadLetters, "Moved 1 message to demo.inbox")
	wantBodies(t, gateway.Client, "demo.inbox", "first")
}

func TestActiveMQLooksAndMovesButCannotCount(t *testing.T) {
	t.Parallel()
	chromiumPath(t)
	gateway := gatewaytest.Start(t, "--broker", gatewaytest.SharedBroker(t, realbroker.ActiveMQ, realbroker.Options{}).URL())
	p := open(t, gateway.URL)
	p.moveOneThenAll(gateway.Client)
	p.see("#queue-caveat", "cannot count or purge")
	p.wantGone(messages + " [data-part=purge]")
}

func TestSendingToAnExchange(t *testing.T) {
	t.Parallel()
	gateway := onRabbitMQ(t).start()
	gateway.Do(t, http.MethodPut, "/v1/queues/demo.inbox", `{"bindings":[{"exchange":"amq.direct","routing_key":"order.placed"}]}`).Want(t, http.StatusOK)
	p := open(t, gateway.URL)
	p.expectRefusal(http.StatusUnprocessableEntity)
	p.until("Send offers an exchange", func() bool { return p.count("#send-kind [value=exchanges]:enabled") == 1 })
	p.fill("#send-kind", "exchanges")
	p.fill("#send-name", "amq.direct")
	p.see("#send-key-field", "Routing key")
	p.fill("#send-key", "order.misspelt")
	p.click("#send-now")
	p.see("#problem", "Unroutable")

	p.fill("#send-key", "order.placed")
	p.begin()
	p.click("#send-staged")
	p.see("#transaction-operations", "send to exchange amq.direct, key order.placed")
	p.click("#transaction-commit")
	p.receiveOne()
	p.click(newest + " summary")
	p.see(newest, "hello", "Exchange amq.direct Routing key order.placed")

	gateway.Post(t, "/v1/transactions", `{"commit":true,"operations":[
		{"op":"send","queue":"demo.inbox","body":"typed","typed_headers":{"ids":[9007199254740993]}}]}`).Want(t, http.StatusOK)
	p.receiveOne()
	p.click(newest + " summary")
	p.see(newest, "9007199254740993")
}
