package web_test

import (
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"stompgate/internal/testkit/gatewaytest"
)

func TestReferenceWorksUnderAPathPrefix(t *testing.T) {
	t.Parallel()
	front := startFront(t, gatewaytest.Start(t).URL)
	p := open(t, front.URL+"/mounted/docs")
	operation := p.tryOut("Gateway-getBroker")
	p.execute(operation)
	if calls := front.apiCalls(); len(calls) > 0 {
		t.Fatalf("the reference left its prefix: %v", calls)
	}
	p.see(operation+" .curl-command", front.URL+"/mounted/v1/broker")
}

func TestReferenceRunsARequestOffline(t *testing.T) {
	t.Parallel()
	gateway, key, _ := (&scene{t: t}).startWithKeys()
	p := open(t, gateway.URL+"/docs/")
	p.see("#reference", "Commit a transaction", "/v1/queues/{queue}/receive")
	p.screenshot("docs")
	p.click(".btn.authorize")
	p.do(chromedp.SendKeys(chromedp.CSS("#auth-bearer-value"), key+kb.Enter))
	p.click(".close-modal")
	operation := p.tryOut("Gateway-getBroker")
	p.execute(operation)
	p.see(operation+" .live-responses-table", "stompgate-embedded")
	p.see(operation+" .curl-command", "(hidden)")
	p.wantHidden(key)
	foreign := eval[[]string](p, `performance.getEntriesByType("resource").map((r) => r.name).filter((url) => !url.startsWith(%s))`, gateway.URL)
	if len(foreign) > 0 {
		t.Errorf("the reference loaded %v", foreign)
	}
}
