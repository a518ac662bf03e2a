package web_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"stompgate/internal/testkit/gatewaytest"
)

const (
	newest = ".delivery:first-child"
	inbox  = "/v1/queues/demo.inbox/messages"
)

// receiveOne presses Receive, and waits for the new card.
func (p *tab) receiveOne() {
	p.t.Helper()
	before := p.count(".delivery")
	p.click("#receive-one")
	p.until("a delivery arrives", func() bool { return p.count(".delivery") > before })
}

func TestNackRejectAndAck(t *testing.T) {
	p := open(t, gatewaytest.Start(t).URL)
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

	p.click(newest + " [data-part=ack]")
	p.see(newest, "state ACK", "acknowledged true")
	p.click("#receive-one")
	p.see("#receive-result", "No message is waiting in demo.inbox.dlq")
}

func TestTransactionWithAckNackAndSend(t *testing.T) {
	gateway := gatewaytest.Start(t)
	gateway.Post(t, inbox, "to ack").Want(t, http.StatusOK)
	gateway.Post(t, inbox, "to nack").Want(t, http.StatusOK)
	p := open(t, gateway.URL)
	p.receiveOne()
	p.receiveOne()
	const nacked, acked = ".delivery:nth-child(1)", ".delivery:nth-child(2)"
	p.fill("#send-name", "outbox")
	stage := func() {
		p.click("#transaction-open")
		p.click(acked + " [data-part=ack]")
		p.click(nacked + " [data-part=nack]")
		p.click("#send-staged")
		p.see("#transaction", "OPEN", "ack from demo.inbox nack from demo.inbox send to outbox", "Times out in")
		p.see(acked, "to ack", "state RECEIVED", "acknowledged true")
		p.see(nacked, "to nack", "state RECEIVED", "acknowledged false")
		wantEmpty(t, gateway.Client, "outbox")
	}

	stage()
	p.click("#transaction-abort")
	p.see("#transaction", "ABORTED", "None of it took effect")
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
}

func TestExtendingALease(t *testing.T) {
	gateway := gatewaytest.Start(t)
	gateway.Post(t, inbox, "slow work").Want(t, http.StatusOK)
	p := open(t, gateway.URL)
	p.fill("#receive-lease", "10m")
	p.receiveOne()
	delivery := "/v1/deliveries/" + eval[string](p, `document.querySelector(".delivery dd").textContent`)
	before := gateway.Get(t, delivery).Delivery(t, http.StatusOK).LeaseExpiresAt
	p.see(newest, "lease ends in 9:")

	p.click(newest + " [data-part=extend]")
	p.idle()
	if after := gateway.Get(t, delivery).Delivery(t, http.StatusOK).LeaseExpiresAt; !after.After(before) {
		t.Errorf("the lease ended at %v, and now ends at %v", before, after)
	}
}

func TestWatchingASubscription(t *testing.T) {
	p := open(t, gatewaytest.Start(t).URL)
	p.fill("#receive-kind", "topics")
	p.fill("#receive-name", "events")
	p.fill("#receive-subscription", "audit")
	p.click("#receive-watch")
	p.see("#watches", "Watching events / audit")

	p.fill("#send-kind", "topics")
	p.fill("#send-name", "events")
	p.click("#send-now")
	p.see(newest, "events / audit", `{"hello": "world"}`)
	p.click("#watches button")
	p.until("the stream is closed", func() bool { return p.count("#watches li") == 0 })
}

func TestAnUnattendedWatchStopsAtItsFirstExpiry(t *testing.T) {
	gateway := gatewaytest.Start(t, "--max-attempts", "1000")
	gateway.Post(t, inbox, "left alone").Want(t, http.StatusOK)
	p := open(t, gateway.URL)
	p.fill("#receive-lease", "1s")
	p.click("#receive-watch")
	p.see(".delivery:last-child", "attempt 1", "state EXPIRED")
	p.see("#problem", "No longer watching demo.inbox")
	if got := receive(t, gateway.Client, "demo.inbox", "30s"); len(got) != 1 {
		t.Errorf("another receiver got %d messages, want the one that the page left", len(got))
	}
}

func TestListsAreBounded(t *testing.T) {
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
	front := startFront(t, gatewaytest.Start(t).URL)
	p := open(t, front.URL+"/mounted/")
	p.click("#send-now")
	p.receiveOne()
	p.see("#requests li", front.URL+"/mounted/v1/queues/demo.inbox/receive")
	if calls := front.apiCalls(); len(calls) > 0 {
		t.Errorf("the page left its prefix: %v", calls)
	}
}
