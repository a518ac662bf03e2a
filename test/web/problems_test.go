package web_test

import (
	"net/http"
	"testing"

	"stompgate/internal/testkit/gatewaytest"
)

func TestMistakesAreExplainedAndSendNothing(t *testing.T) {
	t.Parallel()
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
