package web_test

import (
	"net/http"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"stompgate/internal/testkit/gatewaytest"
)

func (p *tab) guide(label string) {
	p.t.Helper()
	p.see("#guide-next", label)
	p.click("#guide-next")
}

func (p *tab) guideToTheOrder() {
	p.t.Helper()
	p.guide("Send an order")
	p.guide("Receive it")
	p.see("#stage-input", "state RECEIVED")
}

func (p *tab) guideUpToCommit() {
	p.t.Helper()
	p.guide("Open a transaction")
	p.see("#stage-transaction", "OPEN")
	p.see("#stage-input", "state RECEIVED", "acknowledged false")
	p.guide("Add the ack")
	p.see("#stage-input", "state RECEIVED", "acknowledged true")
	p.guide("Add the invoice")
	p.see("#stage-transaction", "ack from demo.orders", "send to demo.invoices")
	p.see("#stage-output", "watching", "has not arrived")
}

func receive(t *testing.T, client *gatewaytest.Client, queue, wait string) []gatewaytest.Delivery {
	t.Helper()
	return client.Post(t, "/v1/queues/"+queue+"/receive?max=10&lease=14m&wait="+wait, nil).Deliveries(t)
}

func wantEmpty(t *testing.T, client *gatewaytest.Client, queue string) {
	t.Helper()
	if left := receive(t, client, queue, "0"); len(left) > 0 {
		t.Fatalf("%s should be empty, but holds %q", queue, left[0].Text())
	}
}

func (p *tab) abortThenCommit(client *gatewaytest.Client, broker, guarantee string) {
	t := p.t
	p.see("#broker", broker, guarantee)
	p.guideToTheOrder()
	p.guideUpToCommit()

	p.click("#guide-other")
	p.see("#stage-transaction", "ABORTED")
	p.see("#stage-input", "state RECEIVED", "acknowledged false")
	p.see("#guide-headline", "no invoice appeared")

	p.guideUpToCommit()
	p.guide("Commit")
	p.see("#stage-input", "state ACK", "acknowledged true")
	p.see("#stage-output", "INV-42")
	p.see("#guide-text", "This commit was "+guarantee)
	p.screenshot("committed-" + guarantee)

	p.guide("Ack the invoice")
	p.see(newest, "demo.invoices", "state ACK")
	// The aborted transaction's invoice would have come first, on the same stream.
	if got := p.count(".delivery"); got != 2 {
		t.Errorf("the page received %d messages, want one order and one invoice", got)
	}
	p.see("#guide-next", "Send an order")
	wantEmpty(t, client, "demo.orders")
	wantEmpty(t, client, "demo.invoices")
}

func TestGuideAbortsThenCommits(t *testing.T) {
	t.Parallel()
	gateway := gatewaytest.Start(t)
	open(t, gateway.URL).abortThenCommit(gateway.Client, "in memory only", "atomic")
}

func TestGuideNeedsOnlyAKeyboard(t *testing.T) {
	t.Parallel()
	p := open(t, gatewaytest.Start(t).URL)
	p.see("#broker", "atomic")
	for range 10 {
		if eval[string](p, `document.activeElement.id`) != "guide-next" {
			p.do(chromedp.KeyEvent(kb.Tab))
		}
	}
	for _, label := range []string{"Send an order", "Receive it", "Open a transaction", "Add the ack", "Add the invoice", "Commit"} {
		p.see("#guide-next:focus", label)
		p.idle()
		p.do(chromedp.KeyEvent(kb.Enter))
	}
	p.see("#stage-output", "INV-42")
}

func TestGuideFollowsTheWorkbench(t *testing.T) {
	t.Parallel()
	p := open(t, gatewaytest.Start(t).URL)
	p.guideToTheOrder()
	p.click(newest + " [data-part=nack]")
	p.guide("Receive it again")
	p.see(newest, "attempt 2")
	p.guideUpToCommit()
	p.click("#transaction-commit")
	p.see("#guide-headline", "only now does the invoice appear")
}

func TestOpeningThePageConsumesNothing(t *testing.T) {
	t.Parallel()
	gateway := gatewaytest.Start(t)
	queues := []string{"demo.orders", "demo.invoices", "demo.inbox"}
	for _, queue := range queues {
		gateway.Post(t, "/v1/queues/"+queue+"/messages", "waiting").Want(t, http.StatusOK)
	}
	front := startFront(t, gateway.URL)
	p := open(t, front.URL)
	p.until("the page has asked several times", func() bool { return front.apiCalls()["GET /v1/broker"] > 3 })

	if calls := front.apiCalls(); len(calls) != 1 {
		t.Errorf("the page asked for %v, want only GET /v1/broker", calls)
	}
	for _, queue := range queues {
		if got := receive(t, gateway.Client, queue, "10s"); len(got) != 1 || got[0].Attempt != 1 {
			t.Errorf("%s gave %+v, want its message for the first time", queue, got)
		}
	}
}

func TestGuideRemembersAnInvoiceThatWasCleared(t *testing.T) {
	t.Parallel()
	p := open(t, gatewaytest.Start(t).URL)
	p.guideToTheOrder()
	p.guideUpToCommit()
	p.guide("Commit")
	p.see("#stage-output", "INV-42")
	p.click(newest + " [data-part=ack]")
	p.see(newest, "demo.invoices", "state ACK")
	p.click("#deliveries-clear")
	p.wantGone(".delivery")
	p.wantNoWord("#guide", "has not reached this page")
}
