package web_test

import (
	"net/http"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// unfold opens an operation of the reference, and returns its selector.
func (p *tab) unfold(tagAndID string) string {
	p.t.Helper()
	operation := "#operations-" + tagAndID
	p.click(operation + " .opblock-summary-control")
	p.see(operation+" .responses-wrapper", "Responses")
	return operation
}

// tryOut opens an operation's form and fills in parameters, given as name, value, name, value.
func (p *tab) tryOut(tagAndID string, parameters ...string) string {
	p.t.Helper()
	operation := p.unfold(tagAndID)
	p.click(operation + " .try-out__btn")
	p.see(operation+" .execute", "Execute")
	for i := 0; i < len(parameters); i += 2 {
		field := operation + " [data-param-name=" + parameters[i] + "] input"
		p.typeOver(field, parameters[i+1])
		// Without Enter, Swagger UI takes the value only after a pause.
		p.do(chromedp.KeyEvent(kb.Enter))
	}
	return operation
}

// typeOver replaces a field's text as a paste would. React does not notice an assignment to its value.
func (p *tab) typeOver(field, text string) {
	p.t.Helper()
	if !eval[bool](p, `((e) => { e.focus(); e.select(); return document.execCommand("insertText", false, %s); })(document.querySelector(%s))`,
		text, field) {
		p.t.Fatalf("%s takes no text", field)
	}
}

func TestReferenceOffersNoWayToOpenAStream(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *scene) {
		gateway := s.start()
		gateway.Post(t, "/v1/queues/orders/messages", "waiting").Want(t, http.StatusOK)
		p := open(t, gateway.URL+"/docs")
		for id, path := range map[string]string{
			"Receiving-stream":                 "/v1/queues/{queue}/stream",
			"Subscriptions-streamSubscription": "/v1/topics/{topic}/subscriptions/{name}/stream",
		} {
			operation := p.unfold(id)
			if p.count(operation+" :is(.try-out__btn, .execute)") > 0 {
				t.Fatalf("%s can be tried", path)
			}
			p.see(operation, "cannot be tried here", "curl -N '"+gateway.URL+path+"'")
			if got := eval[string](p, `document.querySelector(%s).href`, operation+" .opblock-description a"); got != gateway.URL+"/" {
				t.Errorf("the note links to %s, want the demo page", got)
			}
		}

		// A lease taken above would have hidden the message, or counted as an attempt.
		operation := p.tryOut("Receiving-receiveRaw", "queue", "orders", "wait", "20s", "lease", "14m")
		p.click(operation + " .execute")
		p.see(operation+" .live-responses-table", "waiting", "delivery-attempt: 1 ")
	})
}
