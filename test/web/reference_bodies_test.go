package web_test

import (
	"net/http"
	"strings"
	"testing"
)

// fragileJSON changes in every part if JavaScript parses it and prints it again.
const fragileJSON = `{"id":9007199254740993, "price":1.10,"k":1,"k":2,"2":"\u00e9","1":1e400}`

const liveBody = " .live-responses-table .highlight-code"

// execute runs an operation that is being tried, in place of any earlier answer, and waits for a 200.
func (p *tab) execute(operation string) {
	p.t.Helper()
	if p.count(operation+" .btn-clear") > 0 {
		p.click(operation + " .btn-clear")
		p.until("the last answer has gone", func() bool { return p.count(operation+" .live-responses-table") == 0 })
	}
	p.click(operation + " .execute")
	p.see(operation+" .live-responses-table .response .response-col_status", "200")
}

func (p *tab) shownBody(operation string) string {
	p.t.Helper()
	return p.text(operation + liveBody + " pre")
}

// copiedBody presses Copy. It reads the selection that is copied, because every tab shares the clipboard.
func (p *tab) copiedBody(operation string) string {
	p.t.Helper()
	eval[bool](p, `(window.copied = new Promise((resolve) =>
		addEventListener("copy", () => resolve(getSelection().toString()), {capture: true, once: true})), true)`)
	p.click(operation + liveBody + " .copy-to-clipboard button")
	return eval[string](p, `window.copied`)
}

func (p *tab) downloadedBody(operation string) string {
	p.t.Helper()
	_, content := p.download(operation + " .download")
	return content
}

func TestReferenceShowsJSONAsItCame(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *scene) {
		gateway := s.start()
		gateway.Post(t, "/v1/queues/orders/messages", fragileJSON, "Content-Type", "application/json").Want(t, http.StatusOK)
		id := receive(t, gateway.Client, "orders", "20s")[0].ID
		p := open(t, gateway.URL+"/docs")

		body := p.tryOut("Deliveries-getDeliveryBody", "id", id)
		p.execute(body)
		for how, got := range map[string]string{"shown": p.shownBody(body), "copied": p.copiedBody(body), "saved": p.downloadedBody(body)} {
			if got != fragileJSON {
				t.Errorf("the body is %s as %s, want %s", how, got, fragileJSON)
			}
		}

		attribute := p.tryOut("Deliveries-getDeliveryAttribute", "id", id, "name", "price")
		p.execute(attribute)
		if got := strings.TrimSpace(p.shownBody(attribute)); got != "1.10" {
			t.Errorf("the price is shown as %s, want 1.10", got)
		}

		// A refusal takes another path through Swagger UI.
		p.expectRefusal(http.StatusGone)
		gateway.Post(t, "/v1/deliveries/"+id+"/ack", nil).Want(t, http.StatusOK)
		p.click(body + " .execute")
		p.see(body+liveBody, `"status":410`)
	})
}

func TestReferenceKeepsABodyOfAnyType(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *scene) {
		const markup = `<a><b>bold</b><img src="x">&amp;</a>`
		gateway := s.start()
		p := open(t, gateway.URL+"/docs")
		next := p.tryOut("Receiving-receiveRaw", "queue", "orders", "wait", "20s", "lease", "14m")
		for _, c := range []struct{ contentType, body, shown string }{
			{"application/xml", markup, markup},
			{"text/html", markup, markup},
			{"application/json", "\ufeff{not JSON", "\ufeff{not JSON"},
			{"text/plain; charset=iso-8859-1", "caf\xe9", "4 bytes that are not UTF-8"},
			{"image/png", "\x89PNG\x00", "5 bytes that are not UTF-8"},
		} {
			gateway.Post(t, "/v1/queues/orders/messages", c.body, "Content-Type", c.contentType).Want(t, http.StatusOK)
			p.execute(next)
			if got := p.shownBody(next); got != c.shown {
				t.Errorf("%s is shown as %q, want %q", c.contentType, got, c.shown)
			}
			if made := p.count(next + " .live-responses-table :is(b, img)"); made > 0 {
				t.Fatalf("%s became %d elements", c.contentType, made)
			}
			if got := p.downloadedBody(next); got != c.body {
				t.Errorf("%s is saved as %q, want %q", c.contentType, got, c.body)
			}
		}
	})
}

func TestReferenceSendsJSONAsItWasTyped(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *scene) {
		const message = `{"id":9007199254740993,"price":1.10,"2":0,"1":0}`
		const request = `{"commit": true, "operations": [{"op": "send", "queue": "orders", "json": ` + message + `}]}`
		gateway := s.start()
		p := open(t, gateway.URL+"/docs")
		operation := p.tryOut("Transactions-createTransaction")
		p.typeOver(operation+" textarea", request)
		p.execute(operation)
		p.see(operation+" .curl-command", "-d '"+request+"'")
		if got := receive(t, gateway.Client, "orders", "20s")[0].Text(); got != message {
			t.Errorf("the queue holds %s, want %s", got, message)
		}
	})
}
