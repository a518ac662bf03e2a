package web_test

import (
	"fmt"
	"net/http"
	"testing"

	"stompgate/internal/testkit/gatewaytest"
)

func outboxOf(t *testing.T, client *gatewaytest.Client) (queues []string) {
	t.Helper()
	var page struct{ Sends []struct{ Queue string } }
	client.Get(t, "/v1/outbox").Want(t, http.StatusOK).Decode(t, &page)
	for _, send := range page.Sends {
		queues = append(queues, send.Queue)
	}
	return queues
}

func TestADelayedSendWaitsInTheOutbox(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *scene) {
		gateway := s.start("--ledger", gatewaytest.File.NewLedger(t))
		p := open(t, gateway.URL)
		p.see("#outbox", "No send of yours is waiting")
		p.fill("#send-delay", "100ms")
		p.see("#send-now", "Send later")
		p.click("#send-now")
		p.see("#send-result", "to send after 100ms")
		wantBodies(t, gateway.Client, "demo.inbox", `{"hello": "world"}`)
		p.until("the outbox is empty", func() bool { return len(outboxOf(t, gateway.Client)) == 0 })

		p.fill("#send-name", "reminders")
		p.fill("#send-delay", "7d")
		p.begin()
		p.click("#send-staged")
		p.click("#transaction-commit")
		p.see("#transaction", "COMMITTED", "only when it is due")
		p.see("#outbox li", "reminders", "due")

		p.click("#outbox [data-part=redirect]")
		p.fill("#question-value", "letters")
		p.answer("Redirect the send to reminders")
		p.see("#outbox li", "letters")
		p.see("#transaction-operations", "redirected to letters")

		p.click("#outbox [data-part=cancel]")
		p.click("#question-no")
		p.idle()
		if got := outboxOf(t, gateway.Client); len(got) != 1 || got[0] != "letters" {
			t.Fatalf("the outbox has sends to %q, want one to letters", got)
		}
		p.click("#outbox [data-part=cancel]")
		p.answer("Cancel the send to letters?")
		p.see("#outbox", "is cancelled", "No send of yours is waiting")
		p.see("#transaction", "has since been cancelled")
		p.wantNoWord("#transaction", "when it is due")
	})
}

func TestTheOutboxHasPages(t *testing.T) {
	t.Parallel()
	gateway := gatewaytest.Start(t, "--ledger", gatewaytest.File.NewLedger(t))
	for i := range 21 {
		gateway.Post(t, fmt.Sprintf("%s?delay=%dd&message_id=day-%d.", inbox, i+1, i+1), "later").Want(t, http.StatusOK)
	}
	p := open(t, gateway.URL)
	p.see("#outbox", "day-1.", "day-20.")
	p.wantNoWord("#outbox", "day-21.")
	p.click("#outbox-next")
	p.see("#outbox li", "day-21.")
	p.click("#outbox-first")
	p.see("#outbox li", "day-1.")
}

func TestAPendingSendIsNotCalledDone(t *testing.T) {
	t.Parallel()
	gateway := onRabbitMQ(t).start("--ledger", gatewaytest.File.NewLedger(t))
	p := open(t, gateway.URL)
	p.see("#broker", "exactly-once")
	p.fill("#send-kind", "exchanges")
	p.fill("#send-name", "amq.direct")
	p.begin()
	p.click("#send-staged")
	p.click("#transaction-commit")
	p.see("#transaction", "COMMITTED", "The outbox holds 1 send")
	p.see("#outbox li", "exchange amq.direct", "tried")
	p.see("#outbox li .refusal")

	p.click("#outbox [data-part=redirect]")
	p.fill("#question-value", "demo.inbox")
	p.answer()
	p.see("#transaction", "All of it has taken effect", "redirected to demo.inbox")
	wantBodies(t, gateway.Client, "demo.inbox", `{"hello": "world"}`)
}
