package web_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"stompgate/internal/testkit/gatewaytest"
)

const (
	oldest = ".delivery:first-child"
	newest = ".delivery:last-child"
	inbox  = "/v1/queues/demo.inbox/messages"
)

// receiveOne presses Receive, and waits for the new card.
func (p *tab) receiveOne() {
	p.t.Helper()
	before := p.count(".delivery")
	p.click("#receive-one")
	p.until("a delivery arrives", func() bool { return p.count(".delivery") > before })
}

func (p *tab) deliveryPath(card string) string {
	p.t.Helper()
	return "/v1/deliveries/" + eval[string](p, `document.querySelector(%s).textContent`, card+" dd")
}

// begin opens a transaction in the workbench, and returns its id.
func (p *tab) begin() string {
	p.t.Helper()
	p.click("#transaction-open")
	p.see("#transaction-state", "OPEN")
	return p.text("#transaction-facts dd")
}

func post(t *testing.T, client *gatewaytest.Client, queue string, bodies ...string) {
	t.Helper()
	for _, body := range bodies {
		client.Post(t, "/v1/queues/"+queue+"/messages", body).Want(t, http.StatusOK)
	}
}

func TestNackRejectAndAck(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *scene) {
		p := open(t, s.start().URL)
		p.click("#send-now")
		p.see("#send-result", "confirmed")
		p.receiveOne()
		p.see(newest, "attempt 1", "state RECEIVED", "lease ends in", `{"hello": "world"}`)

		p.click(newest + " [data-part=nack]")
		p.see(newest+":focus", "state REQUEUED")
		p.receiveOne()
		p.see(newest, "attempt 2")

		p.click(newest + " [data-part=reject]")
		p.see(newest, "state REJECTED")
		p.fill("#receive-name", "demo.inbox.dlq")
		p.receiveOne()
		p.click(newest + " summary")
		p.see(newest, "dead-letter-origin", `{"hello": "world"}`)
		p.wantGone(newest + " [data-part=reject]")

		p.click(newest + " [data-part=ack]")
		p.see(newest, "state ACK", "acknowledged true")
		p.click("#receive-one")
		p.see("#receive-result", "No message is waiting in demo.inbox.dlq")
		p.click("#deliveries-clear")
		p.wantGone(".delivery")
	})
}

func TestTransactionWithAckNackAndSend(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *scene) {
		gateway := s.start()
		gateway.Post(t, inbox, "to ack").Want(t, http.StatusOK)
		gateway.Post(t, inbox, "to nack").Want(t, http.StatusOK)
		p := open(t, gateway.URL)
		p.receiveOne()
		p.receiveOne()
		const acked, nacked = ".delivery:nth-child(1)", ".delivery:nth-child(2)"
		p.fill("#send-name", "outbox")
		stage := func() {
			p.click("#transaction-open")
			p.click(acked + " [data-part=ack]")
			p.click(nacked + " [data-part=nack]")
			p.click("#send-staged")
			p.see("#transaction", "OPEN", "ack from demo.inbox nack from demo.inbox send to outbox", "Times out in")
			p.see(acked, "to ack", "state RECEIVED", "acknowledged true")
			p.see(nacked, "to nack", "state RECEIVED", "acknowledged false")
			p.see("#send-result", "Added to t-")
			wantEmpty(t, gateway.Client, "outbox")
		}

		stage()
		p.click("#transaction-abort")
		p.see("#transaction", "ABORTED", "None of it took effect")
		p.wantNoWord("#send-result", "Added to")
		p.see(acked, "state RECEIVED", "acknowledged false")

		stage()
		p.click("#transaction-commit")
		p.see("#transaction", "COMMITTED")
		p.see(acked, "state ACK")
		p.see(nacked, "state REQUEUED")
		if got := receive(t, gateway.Client, "outbox", "10s"); len(got) != 1 {
			t.Errorf("outbox holds %d messages, want 1", len(got))
		}

		p.receiveOne()
		p.click("#transaction-open")
		p.click(newest + " [data-part=ack]")
		p.click("#transaction-release")
		p.click("#transaction-abort")
		p.see(newest, "to nack", "attempt 2", "state REQUEUED")
	})
}

func TestExtendingALease(t *testing.T) {
	t.Parallel()
	gateway := gatewaytest.Start(t, "--max-lease", "1h")
	gateway.Post(t, inbox, "slow work").Want(t, http.StatusOK)
	p := open(t, gateway.URL)
	p.receiveOne()
	delivery := p.deliveryPath(newest)
	before := gateway.Get(t, delivery).Delivery(t, http.StatusOK).LeaseExpiresAt
	p.see(newest, "lease ends in")

	p.click(newest + " [data-part=extend]")
	p.idle()
	if after := gateway.Get(t, delivery).Delivery(t, http.StatusOK).LeaseExpiresAt; !after.After(before) {
		t.Errorf("the lease ended at %v, and now ends at %v", before, after)
	}
}

func TestWatchingAndDeletingASubscription(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *scene) {
		p := open(t, s.start().URL)
		p.see("#broker-guarantee")
		p.fill("#receive-kind", "topics")
		p.fill("#receive-name", "events")
		p.fill("#receive-subscription", "watched")
		p.click("#receive-watch")
		p.see("#watches", "Watching events / watched")

		p.fill("#send-kind", "topics")
		p.fill("#send-name", "events")
		p.click("#send-now")
		p.see(newest, "events / watched", `{"hello": "world"}`)
		p.click("#watches button")
		p.wantGone("#watches li")

		p.fill("#receive-subscription", "audit")
		p.click("#receive-one")
		p.see("#receive-result", "No message is waiting")
		p.click("#send-now")
		p.click("#subscription-delete")
		p.click("#question-no")
		p.receiveOne()

		p.click("#send-now")
		p.click("#subscription-delete")
		p.answer("Delete the subscription events / audit?")
		p.see("#receive-result", "is deleted")
		p.click("#receive-one")
		p.see("#receive-result", "No message is waiting")
	})
}

func TestANackWithADelay(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *scene) {
		gateway := s.start()
		post(t, gateway.Client, "demo.inbox", "much later", "soon")
		p := open(t, gateway.URL)
		for _, delay := range []string{"14m", "100ms"} {
			p.receiveOne()
			p.click(newest + " [data-part=delay]")
			p.fill("#question-value", delay)
			p.answer("Nack with a delay")
			p.see(newest, "state REQUEUED")
		}
		if got := receive(t, gateway.Client, "demo.inbox", "30s"); len(got) != 1 || got[0].Text() != "soon" || got[0].Attempt != 2 {
			t.Errorf("got %+v, want only the second attempt of the message with the short delay", got)
		}
		wantEmpty(t, gateway.Client, "demo.inbox")

		p.click("#send-now")
		p.receiveOne()
		p.begin()
		p.click(newest + " [data-part=delay]")
		p.answer("Add to transaction")
		p.see("#transaction-operations", "nack from demo.inbox, after 30s")
	})
}

func TestEnterAddsToAnOpenTransaction(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *scene) {
		gateway := s.start()
		p := open(t, gateway.URL)
		p.do(chromedp.SendKeys(chromedp.CSS("#send-name"), kb.Enter))
		p.see("#send-result", "confirmed")
		p.begin()
		p.do(chromedp.SendKeys(chromedp.CSS("#send-name"), kb.Enter))
		p.see("#transaction-operations", "send to demo.inbox")
		if got := receive(t, gateway.Client, "demo.inbox", "30s"); len(got) != 1 {
			t.Errorf("%d messages are out, want only the one from before the transaction", len(got))
		}
	})
}

func TestListsAreBounded(t *testing.T) {
	t.Parallel()
	gateway := gatewaytest.Start(t)
	for i := range 105 {
		gateway.Post(t, inbox, fmt.Sprintf("message %d.", i)).Want(t, http.StatusOK)
	}
	p := open(t, gateway.URL)
	p.click("#receive-watch")
	p.until("every message is acked", func() bool {
		eval[int](p, `[...document.querySelectorAll(".delivery[data-state=RECEIVED] [data-part=ack]")].map((ack) => ack.click()).length`)
		return strings.Contains(p.text(newest), "message 104.") && p.count(".delivery[data-state=RECEIVED]") == 0
	})
	if deliveries, requests := p.count(".delivery"), p.count("#requests li"); deliveries != 100 || requests != 50 {
		t.Errorf("the page keeps %d deliveries and %d requests, want 100 and 50", deliveries, requests)
	}
}

func TestPageWorksUnderAPathPrefix(t *testing.T) {
	t.Parallel()
	front := startFront(t, gatewaytest.Start(t).URL)
	p := open(t, front.URL+"/mounted/")
	p.click("#send-now")
	p.receiveOne()
	p.see("#requests li", front.URL+"/mounted/v1/queues/demo.inbox/receive")
	if calls := front.apiCalls(); len(calls) > 0 {
		t.Errorf("the page left its prefix: %v", calls)
	}
}

func TestReceiveWorksUnderLowLimits(t *testing.T) {
	t.Parallel()
	for flag, value := range map[string]string{"--max-wait": "500ms", "--max-lease": "30s"} {
		t.Run(flag, func(t *testing.T) {
			t.Parallel()
			gateway := gatewaytest.Start(t, flag, value)
			post(t, gateway.Client, "demo.inbox", "order")
			p := open(t, gateway.URL)
			p.see("#broker-guarantee")
			p.click("#receive-one")
			p.idle()
			if p.count(".delivery") != 1 {
				t.Errorf("Receive, with the form as it came, got nothing: %s", p.text("#problem"))
			}
		})
	}
}
