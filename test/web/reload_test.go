package web_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"stompgate/internal/testkit/gatewaytest"
)

func TestWorkOutlastsAReloadAndAVisitToTheReference(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *scene) {
		gateway := s.start()
		gateway.Post(t, inbox, "acked meanwhile", "Message-Header-Card", "4111-secret").Want(t, http.StatusOK)
		p := open(t, gateway.URL)
		p.receiveOne()
		p.guideToTheOrder()
		p.guideUpToCommit()
		stillThere := func() {
			t.Helper()
			p.see("#transaction", "OPEN", "ack from demo.orders send to demo.invoices", "Times out in")
			p.see(newest, `{"order":42`, "state RECEIVED", "acknowledged true", "lease ends in")
			p.see("#guide-next", "Commit")
		}

		p.do(chromedp.Reload())
		stillThere()
		p.see(oldest, "acked meanwhile", "state RECEIVED")
		if saved := eval[bool](p, `/acked meanwhile|4111-secret|total/.test(JSON.stringify([{...sessionStorage}, {...localStorage}]))`); saved {
			t.Error("the page stores a body or a header")
		}

		p.click("#receive-watch")
		p.see("#watches", "Watching demo.inbox")
		meanwhile := p.deliveryPath(oldest)
		p.do(chromedp.Navigate(gateway.URL + "/docs"))
		gateway.Post(t, meanwhile+"/ack", nil).Want(t, http.StatusOK)
		eval[bool](p, `(setTimeout(() => history.back()), true)`)
		p.awaitReload("#transaction")
		stillThere()
		p.see(oldest, "state ACK")
		p.wantGone("#watches li")

		p.guide("Commit")
		p.see("#guide-headline", "the invoice has not reached this page")
		p.click("#guide-other")
		p.see("#stage-output", "INV-42")
	})
}

func TestWorkOutlastsAReloadThatNeedsASignIn(t *testing.T) {
	t.Parallel()
	gateway, key, _ := (&scene{t: t}).startWithKeys()
	p := open(t, gateway.URL)
	p.expectRefusal(http.StatusUnauthorized)
	p.signIn(key)
	p.click("#send-now")
	p.receiveOne()
	p.begin()

	p.do(chromedp.Reload())
	p.cancelSignIn()
	p.see("#transaction", "not confirmed")
	p.see(newest, "not confirmed")
	// Its body is not on the page, so nobody can ack it unread.
	p.wantGone(newest + " [data-part=ack]")
	p.click("#sign-in")
	p.signIn(key)
	p.see("#transaction", "OPEN")
	p.see(newest, "hello", "state RECEIVED")
}

func TestAFailedSendLeavesNoBodyInStorage(t *testing.T) {
	t.Parallel()
	p := open(t, gatewaytest.Start(t).URL)
	p.begin()
	p.fill("#send-body", `{"pin": x4711}`)
	p.click("#send-staged")
	p.see("#transaction-missing", "A send failed")
	p.idle()
	if saved := eval[string](p, `JSON.stringify({...sessionStorage})`); strings.Contains(saved, "x4711") {
		t.Errorf("the tab stores the body: %s", saved)
	}
}
