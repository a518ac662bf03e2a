package web_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"stompgate/internal/testkit/gatewaytest"
)

func TestNothingMovesUnderThePointer(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *scene) {
		gateway := s.start()
		post(t, gateway.Client, "demo.inbox", "acked elsewhere", "read")
		p := open(t, gateway.URL)
		p.click("#receive-watch")
		const read = ".delivery:nth-child(2)"
		p.see(read, "read")
		id := p.begin()
		p.click("#settle-staged")
		at := p.pointAt(read + " [data-part=ack]")
		stillThere := func(after string) {
			t.Helper()
			if !p.isAt(at, read+" [data-part=ack]") {
				t.Fatalf("the button moved after %s", after)
			}
		}

		post(t, gateway.Client, "demo.inbox", strings.Repeat("unread\n", 20))
		p.see(newest, "unread")
		stillThere("a message arrived")
		gateway.Post(t, p.deliveryPath(oldest)+"/ack", nil).Want(t, http.StatusOK)
		p.see(oldest, "state ACK")
		stillThere("the card above it ended")
		gateway.Delete(t, "/v1/transactions/"+id).Want(t, http.StatusOK)
		p.see("#transaction", "ABORTED")
		stillThere("the transaction ended")
		// This stands for whatever else grows above it, as the guide's text does in a narrow window.
		eval[bool](p, `import("./assets/pointer.js").then(({holdStill}) =>
			(holdStill(() => (document.querySelector("#guide").style.marginTop = "150px")), true))`)
		stillThere("the guide grew")

		p.do(chromedp.MouseClickXY(at.X, at.Y))
		p.see(read, "state ACK")
		if got := gateway.Get(t, p.deliveryPath(newest)).Delivery(t, http.StatusOK); got.State != "RECEIVED" {
			t.Errorf("the unread message is %s", got.State)
		}
	})
}

// slowDoubleClick lets the first click's action end before the second, as a quick gateway does.
func (p *tab) slowDoubleClick(selector string) {
	p.t.Helper()
	at := p.pointAt(selector)
	p.do(chromedp.MouseClickXY(at.X, at.Y))
	p.idle()
	p.do(chromedp.MouseClickXY(at.X, at.Y, chromedp.ClickCount(2)))
	p.idle()
}

func TestADoubleClickIsOneAction(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *scene) {
		p := open(t, s.start().URL)
		p.see("#broker", s.guarantee())
		requests := p.count("#requests li")
		for _, button := range []string{
			"#send-now", "#receive-one", "#transaction-open", newest + " [data-part=ack]", "#send-staged", "#transaction-commit", "#guide-next",
		} {
			p.slowDoubleClick(button)
			if requests++; p.count("#requests li") != requests {
				t.Fatalf("a double click on %s did not make exactly one request:\n%s", button, p.text("#requests"))
			}
		}

		repeat := input.DispatchKeyEventParams{Type: "keyDown", Key: "Enter", Text: "\r", AutoRepeat: new(true)}
		p.see("#guide-next:focus", "Receive it")
		if _, err := chromedp.Call(p.ctx, input.DispatchKeyEvent, repeat); err != nil {
			t.Fatal(err)
		}
		if p.count("#requests li") != requests {
			t.Error("holding Enter down took the guide's next step")
		}
	})
}

// Ack adds to the transaction while one is open, and otherwise takes effect at once. So does Enter in the Send form.
func TestAButtonThatChangesIgnoresThePressOnItsWay(t *testing.T) {
	t.Parallel()
	gateway := gatewaytest.Start(t)
	front := startFront(t, gateway.URL)
	post(t, gateway.Client, "demo.inbox", "order")
	p := open(t, front.URL)
	p.receiveOne()
	const ack = newest + " [data-part=ack]"
	// pressAsItEnds clicks button in the moment that the page shows the transaction's end.
	pressAsItEnds := func(id, button string) {
		t.Helper()
		eval[bool](p, `((state) => {
			window.pressed = new Promise((resolve) => new MutationObserver((_, observer) => {
				if (state.textContent !== "ABORTED") return;
				observer.disconnect();
				document.querySelector(%s).click();
				resolve(true);
			}).observe(state, {childList: true}));
			return true;
		})(document.querySelector("#transaction-state"))`, button)
		gateway.Delete(t, "/v1/transactions/"+id).Want(t, http.StatusOK)
		eval[bool](p, `window.pressed`)
	}

	id := p.begin()
	p.pointAt("#send-title")
	p.do(chromedp.Focus(chromedp.CSS("#send-name")))
	pressAsItEnds(id, "#send-now")
	p.wantNoWord("#requests", "/messages")

	// Another button is busy meanwhile, and has the focus.
	id = p.begin()
	at := p.pointAt(ack)
	front.spoil("/receive", freeze)
	eval[bool](p, `((e) => (e.focus({preventScroll: true}), e.click(), true))(document.querySelector("#receive-one"))`)
	pressAsItEnds(id, ack)
	p.wantNoWord("#requests", "/ack")

	p.until("Ack takes presses again", func() bool { return p.isAt(at, ack+":not([aria-disabled])") })
	p.do(chromedp.MouseClickXY(at.X, at.Y))
	p.see(newest, "state ACK")
}
