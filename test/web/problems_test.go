package web_test

import (
	"net/http"
	"testing"

	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/need"
)

func TestMistakesAreExplainedAndSendNothing(t *testing.T) {
	gateway := gatewaytest.Start(t)
	p := open(t, gateway.URL)
	p.expectRefusal(http.StatusBadRequest)
	for _, c := range []struct{ name, body, headers, shown string }{
		{"demo.inbox", "{oops", "", "That is not JSON"},
		{"demo.inbox", "{}", "no colon", "Header line 1"},
		{"demo.inbox", "{}", "a: 1\nA: 2", "twice"},
		{"demo.inbox", "{}", "receipt: 1", "Invalid header"},
		{"..", "{}", "", "That is not a name"},
	} {
		p.fill("#send-name", c.name)
		p.fill("#send-body", c.body)
		p.fill("#send-headers", c.headers)
		p.click("#send-now")
		p.see("#problem", c.shown)
		if c.headers == "receipt: 1" {
			p.see("#problem-detail", "receipt")
			p.see("#requests li", "400", "receipt")
			p.screenshot("problem")
		}
		p.click("#problem-dismiss")
	}
	wantEmpty(t, gateway.Client, "demo.inbox")
}

func TestALostAnswerIsNotReportedAsAFailure(t *testing.T) {
	gateway := gatewaytest.Start(t)
	front := startFront(t, gateway.URL)
	p := open(t, front.URL)
	p.expectRefusal(http.StatusBadGateway)
	p.click("#transaction-open")
	p.click("#send-staged")
	p.see("#transaction", "send to demo.inbox")
	p.idle()

	front.losing.Store(true)
	p.click("#transaction-commit")
	p.see("#problem", "may or may not have taken effect")
	front.losing.Store(false)
	p.click("#transaction-commit")
	p.see("#transaction", "COMMITTED")
	if got := receive(t, gateway.Client, "demo.inbox", "10s"); len(got) != 1 {
		t.Errorf("the two commits sent %d messages, want 1", len(got))
	}
}

func TestATransactionThatTimesOutIsShownAborted(t *testing.T) {
	p := open(t, gatewaytest.Start(t, "--max-lease", "2s").URL)
	p.see("#broker", "atomic")
	p.click("#transaction-open")
	p.see("#transaction", "ABORTED", "None of it took effect")
}

func TestARestartClaimsNoOutcome(t *testing.T) {
	address := need.Address(t)
	first := gatewaytest.Start(t, "--listen", address)
	p := open(t, first.URL)
	p.expectRefusal(http.StatusNotFound)
	p.expected = append(p.expected, "net::ERR_", "status of 503")
	p.click("#transaction-open")
	p.see("#transaction", "OPEN")

	if err := first.Stop(); err != nil {
		t.Fatal(err)
	}
	p.see("#broker", "No answer from the gateway")
	gatewaytest.Start(t, "--listen", address)
	p.click("#transaction-commit")
	p.see("#transaction", "no longer remembers it", "Open a transaction")
	p.see("#broker", "atomic")
}
