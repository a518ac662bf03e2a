package web_test

import (
	"fmt"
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
		// This stands for whatever else grows above it in plain sight, where the browser's own scroll anchoring does not help.
		eval[bool](p, `import("./assets/pointer.js").then(({holdStill}) =>
			(holdStill(() => (document.querySelector("#watches").style.paddingBottom = "150px")), true))`)
		stillThere("the list of watches grew")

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

// pressWhen runs the script press in the same task as the change that makes the script condition true.
// p.pressed waits for that.
func (p *tab) pressWhen(condition, press string) {
	p.t.Helper()
	eval[bool](p, `(window.pressed = new Promise((resolve) => new MutationObserver((_, observer) => {
		if (!(`+condition+`)) return;
		observer.disconnect();
		`+press+`;
		resolve(true);
	}).observe(document.body, {attributes: true, childList: true, subtree: true})), true)`)
}

func (p *tab) pressed() {
	p.t.Helper()
	eval[bool](p, `window.pressed`)
}

// Ack adds to the transaction while one is open, and otherwise takes effect at once. So does Enter in the Send form.
func TestAPressMeantForATransactionDoesNothingAlone(t *testing.T) {
	t.Parallel()
	gateway := gatewaytest.Start(t)
	post(t, gateway.Client, "demo.inbox", "order")
	p := open(t, gateway.URL)
	p.receiveOne()
	id := p.begin()
	p.pressWhen(`document.querySelector("#send-staged").hidden`,
		`for (const button of [".delivery [data-part=ack]", "#send-form [type=submit]"]) document.querySelector(button).click()`)
	gateway.Delete(t, "/v1/transactions/"+id).Want(t, http.StatusOK)
	p.pressed()
	p.wantNoWord("#requests", "/ack")
	p.wantNoWord("#requests", "/messages")

	p.click(newest + " [data-part=ack]")
	p.see(newest, "state ACK")
}

func TestAButtonThatChangesUnderThePointerIgnoresThePressOnItsWay(t *testing.T) {
	t.Parallel()
	gateway := gatewaytest.Start(t)
	p := open(t, gateway.URL)
	p.guideToTheOrder()
	p.pointAt("#guide-next")
	p.pressWhen(`document.querySelector("#guide-next").textContent === "Receive it again"`, `document.querySelector("#guide-next").click()`)
	requests := p.count("#requests li")
	gateway.Post(t, p.deliveryPath(newest)+"/nack", nil).Want(t, http.StatusOK)
	p.pressed()
	if p.count("#requests li") != requests {
		t.Error("a press that was meant for Open a transaction received a message")
	}
}

func TestALookPutsNoOtherDeadLetterUnderThePress(t *testing.T) {
	t.Parallel()
	gateway := gatewaytest.Start(t)
	manyDeadLetters(t, gateway.Client, 2)
	p := open(t, gateway.URL)
	p.lookAtDeadLetters()
	gateway.Post(t, "/v1/queues/demo.inbox.dlq/move?to=elsewhere&max=1", nil).Want(t, http.StatusOK)
	p.pressWhen(`document.querySelector("#dead-letters li").textContent.includes("letter 2.")`,
		`document.querySelector("#dead-letters [data-part=move]").click()`)
	p.click(deadLetters + " [data-part=look]")
	p.pressed()
	p.wantNoWord("#requests", "/transactions")
}

func TestMoveBackMovesNothingUnderThePointerInANarrowWindow(t *testing.T) {
	t.Parallel()
	gateway := gatewaytest.Start(t)
	manyDeadLetters(t, gateway.Client, 5)
	post(t, gateway.Client, "demo.inbox", "waiting")
	p := open(t, gateway.URL)
	p.do(chromedp.EmulateViewport(600, 1300))
	p.lookAtDeadLetters()
	p.click(messages + " [data-part=look]")
	p.see(messages, "1 message from its head")
	at := p.pointAt(deadLetterRow(1) + " [data-part=move]")
	p.do(chromedp.MouseClickXY(at.X, at.Y))
	p.see(deadLetterRow(1), "moved back")
	p.idle()
	if !p.isAt(at, deadLetterRow(1)) {
		t.Errorf("under the pointer is now: %s", eval[string](p, fmt.Sprintf(`((e) => (e.closest("li") ?? e).innerText)(document.elementFromPoint(%v, %v))`, at.X, at.Y)))
	}
}
