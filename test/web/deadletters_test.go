package web_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"stompgate/internal/testkit/gatewaytest"
)

// deadLetter sends a message to demo.inbox, which must be empty, and rejects it. All have one id, as a sender may choose.
func deadLetter(t *testing.T, client *gatewaytest.Client, body, reason string) {
	t.Helper()
	client.Post(t, inbox+"?message_id=shared", body).Want(t, http.StatusOK)
	id := receive(t, client, "demo.inbox", "30s")[0].ID
	client.Post(t, "/v1/deliveries/"+id+"/nack?requeue=false&reason="+url.QueryEscape(reason), nil).Want(t, http.StatusOK)
}

func deadLetterRow(n int) string { return fmt.Sprintf("%s li:nth-child(%d)", deadLetters, n) }

func manyDeadLetters(t *testing.T, client *gatewaytest.Client, count int) {
	t.Helper()
	for i := range count {
		deadLetter(t, client, fmt.Sprintf("letter %d.", i+1), "rejected")
	}
}

func (p *tab) lookAtDeadLetters() {
	p.t.Helper()
	p.showQueue("demo.inbox")
	p.click(deadLetters + " [data-part=look]")
	p.see(deadLetterRow(1))
}

func (p *tab) wantMovedBack(row int) {
	p.t.Helper()
	p.click(deadLetterRow(row) + " [data-part=move]")
	p.idle()
	if !strings.Contains(p.text(deadLetterRow(row)), "moved back") {
		p.t.Fatalf("row %d was not moved back: %s", row, p.text("#problem"))
	}
}

func (p *tab) moveOneThenAll(client *gatewaytest.Client) {
	t := p.t
	t.Helper()
	for _, body := range []string{"first", "second", "third"} {
		deadLetter(t, client, body, "<i>"+body+"</i> was declined")
	}
	p.showQueue("demo.inbox.dlq")
	p.click(deadLetters + " [data-part=look]")
	const second = deadLetters + " li:nth-child(2)"
	p.see(second, "<i>second</i> was declined", "attempt 1")

	p.click(second + " [data-part=move]")
	p.see(second, "moved back")
	wantBodies(t, client, "demo.inbox", "second")

	p.click(deadLetters + " [data-part=move-all]")
	p.answer("Move all of demo.inbox.dlq back?")
	p.see(deadLetters, "Moved 2 messages to demo.inbox")
	wantBodies(t, client, "demo.inbox", "first", "third")
	wantEmpty(t, client, "demo.inbox.dlq")
}

func TestDeadLettersShowTheirReasonsAndMoveBack(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *scene) {
		gateway := s.start()
		open(t, gateway.URL).moveOneThenAll(gateway.Client)
	})
}

func TestDeadLettersMoveBackOnQuorumQueuesWithALedger(t *testing.T) {
	t.Parallel()
	gateway := onRabbitMQ(t).start("--queue-type", "quorum", "--ledger", gatewaytest.File.NewLedger(t))
	open(t, gateway.URL).moveOneThenAll(gateway.Client)
}

func TestADeadLetterThatHasGoneMovesNoOther(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *scene) {
		gateway := s.start()
		deadLetter(t, gateway.Client, "gone", "rejected")
		deadLetter(t, gateway.Client, "other", "rejected")
		p := open(t, gateway.URL)
		p.showQueue("demo.inbox")
		p.click(deadLetters + " [data-part=look]")
		p.see(deadLetters+" li", "gone")
		gateway.Post(t, "/v1/queues/demo.inbox.dlq/move?to=elsewhere&max=1", nil).Want(t, http.StatusOK)

		p.click(deadLetters + " li [data-part=move]")
		p.see("#problem", "was not found", "moved nothing")
		wantEmpty(t, gateway.Client, "demo.inbox")
		wantBodies(t, gateway.Client, "demo.inbox.dlq", "other")
	})
}

func TestASubscriptionsDeadLettersAreNotMovedToAQueue(t *testing.T) {
	t.Parallel()
	gateway := gatewaytest.Start(t)
	const subscription = "/v1/topics/events/subscriptions/audit"
	gateway.Put(t, subscription).Want(t, http.StatusOK)
	gateway.Post(t, "/v1/topics/events/messages", "event").Want(t, http.StatusOK)
	id := gateway.Post(t, subscription+"/receive?wait=30s", nil).Deliveries(t)[0].ID
	gateway.Post(t, "/v1/deliveries/"+id+"/nack?requeue=false", nil).Want(t, http.StatusOK)

	p := open(t, gateway.URL)
	p.showQueue("events:audit.dlq")
	p.click(deadLetters + " [data-part=look]")
	p.see(deadLetters, "rejected", "event", "may be a subscription's")
	p.wantGone(deadLetters + " [data-part=move]")
	p.wantGone(deadLetters + " [data-part=move-all]")
}

func TestMoveBackWorksUnderLowLimits(t *testing.T) {
	t.Parallel()
	for flag, value := range map[string]string{"--max-wait": "500ms", "--max-operations": "5"} {
		t.Run(flag, func(t *testing.T) {
			t.Parallel()
			gateway := gatewaytest.Start(t, flag, value)
			for i := range 8 {
				post(t, gateway.Client, "demo.inbox.dlq", fmt.Sprintf("letter %d.", i+1))
			}
			p := open(t, gateway.URL)
			p.lookAtDeadLetters()
			p.wantMovedBack(p.count(deadLetters + " [data-part=move]:not([hidden])"))
		})
	}
}

func TestAMoveBackWhoseAnswerIsLostIsNotDenied(t *testing.T) {
	t.Parallel()
	gateway := gatewaytest.Start(t)
	manyDeadLetters(t, gateway.Client, 2)
	front := startFront(t, gateway.URL)
	p := open(t, front.URL)
	p.expectRefusal(http.StatusBadGateway, http.StatusConflict)
	p.lookAtDeadLetters()
	front.spoil("/commit", loseAnswer)
	p.wantMovedBack(1)
	wantBodies(t, gateway.Client, "demo.inbox", "letter 1.")
}

func TestAMoveBackThatWaitsInTheOutboxIsNotCalledDone(t *testing.T) {
	t.Parallel()
	s := onRabbitMQ(t)
	s.manage("/api/queues/"+s.vhost+"/demo.inbox", gatewaytest.Object{
		"durable": true, "arguments": gatewaytest.Object{"x-max-length": 0, "x-overflow": "reject-publish"},
	})
	gateway := s.start("--ledger", gatewaytest.File.NewLedger(t))
	post(t, gateway.Client, "demo.inbox.dlq", "payment")
	p := open(t, gateway.URL)
	p.lookAtDeadLetters()
	p.click(deadLetterRow(1) + " [data-part=move]")
	p.see("#outbox li", "demo.inbox", "tried")
	p.see(deadLetterRow(1), "in the outbox")
}

// What another program puts in a .dlq has no dead-letter-time. With no id, the gateway makes up a new one at each look.
func TestMoveBackMovesTheChosenOfAnotherProgramsDeadLetters(t *testing.T) {
	t.Parallel()
	for name, id := range map[string]string{"with no id": "", "with one id": "refund"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := onRabbitMQ(t)
			gateway := s.start()
			gateway.Put(t, "/v1/queues/demo.inbox.dlq").Want(t, http.StatusOK)
			for _, account := range []string{"north", "south"} {
				properties := gatewaytest.Object{"headers": gatewaytest.Object{"account": account}}
				if id != "" {
					properties["message_id"] = id
				}
				if err := s.rabbit.Manage(t.Context(), http.MethodPost, "/api/exchanges/"+s.vhost+"/amq.default/publish", gatewaytest.Object{
					"routing_key": "demo.inbox.dlq", "payload": `{"refund":"10.00"}`, "payload_encoding": "string", "properties": properties,
				}, nil); err != nil {
					t.Fatal(err)
				}
			}
			p := open(t, gateway.URL)
			p.showQueue("demo.inbox")
			p.see(deadLetters, "2 ready")
			p.lookAtDeadLetters()
			p.click(deadLetterRow(2) + " summary")
			p.see(deadLetterRow(2), "account south")
			p.wantMovedBack(2)
			if got := receive(t, gateway.Client, "demo.inbox", "30s")[0].Headers["account"]; got != "south" {
				t.Errorf("Move back on the south account's refund moved that of %v", got)
			}
		})
	}
}
