package web_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"stompgate/internal/testkit/gatewaytest"
)

// checkLayout sees the page in light and dark, from a phone's width to a laptop's.
func (p *tab) checkLayout(moment string) {
	p.t.Helper()
	p.idle()
	backgrounds := map[string]bool{}
	for _, scheme := range []string{"dark", "light"} {
		p.preferScheme(scheme)
		backgrounds[eval[string](p, `getComputedStyle(document.body).backgroundColor`)] = true
		for _, width := range []int64{320, 390, 800, 1280} {
			p.do(chromedp.EmulateViewport(width, 900))
			if used := eval[int64](p, `document.documentElement.scrollWidth`); used > width {
				p.t.Errorf("%s: the page is %d px wide in a window of %d", moment, used, width)
			}
			p.screenshot(fmt.Sprintf("%s-%s-%d", moment, scheme, width))
		}
	}
	if len(backgrounds) != 2 {
		p.t.Errorf("light and dark have the same background: %v", backgrounds)
	}
}

func TestTheGuideFitsEveryWidthInLightAndDark(t *testing.T) {
	t.Parallel()
	p := open(t, gatewaytest.Start(t).URL)
	p.see("#broker", "atomic")
	p.checkLayout("start")
	p.guideToTheOrder()
	p.guideUpToCommit()
	p.checkLayout("open")
}

func TestTheOperatorsPanelsFitEveryWidthInLightAndDark(t *testing.T) {
	t.Parallel()
	gateway := onRabbitMQ(t).start("--ledger", gatewaytest.File.NewLedger(t))
	long := strings.Repeat("unbroken", 20)
	deadLetter(t, gateway.Client, `{"order":40}`, "card declined")
	deadLetter(t, gateway.Client, long, long)
	post(t, gateway.Client, "demo.inbox", `{"order":41}`, `{"order":42}`, `{"order":43}`)
	gateway.Post(t, "/v1/queues/"+long+"/messages?delay=7d", "remind").Want(t, http.StatusOK)

	p := open(t, gateway.URL)
	p.expectRefusal(http.StatusRequestEntityTooLarge)
	p.click("#guide > summary")
	p.showQueue("demo.inbox")
	p.see(messages, "3 ready")
	p.receiveOne()
	p.begin()
	p.addLargeFile()
	p.click("#problem-dismiss")
	p.fill("#send-kind", "exchanges")
	p.click(messages + " [data-part=look]")
	p.click(deadLetters + " [data-part=look]")
	p.see(deadLetters, "card declined")
	p.see("#outbox", long)
	p.checkLayout("operating")
}
