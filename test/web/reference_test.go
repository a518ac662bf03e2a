package web_test

import (
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

func TestReferenceRunsARequestOffline(t *testing.T) {
	t.Parallel()
	gateway, key, _ := (&scene{t: t}).startWithKeys()
	p := open(t, gateway.URL+"/docs/")
	p.see("#reference", "Commit a transaction", "/v1/queues/{queue}/receive")
	p.screenshot("docs")
	p.click(".btn.authorize")
	p.do(chromedp.SendKeys(chromedp.CSS("#auth-bearer-value"), key+kb.Enter))
	p.click(".close-modal")
	const operation = "#operations-Gateway-getBroker"
	p.click(operation + " .opblock-summary-control")
	p.click(operation + " .try-out__btn")
	p.click(operation + " .execute")
	p.see(operation+" .live-responses-table", "200", "stompgate-embedded")
	p.see(operation+" .curl-command", "(hidden)")
	p.wantHidden(key)
	foreign := eval[[]string](p, `performance.getEntriesByType("resource").map((r) => r.name).filter((url) => !url.startsWith(%s))`, gateway.URL)
	if len(foreign) > 0 {
		t.Errorf("the reference loaded %v", foreign)
	}
}
