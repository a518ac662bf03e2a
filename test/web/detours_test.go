package web_test

import (
	"net/http"
	"testing"

	"stompgate/internal/testkit/need"
)

func TestGuideSaysWhatHappenedToTheOrder(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *scene) {
		gateway := s.start()
		p := open(t, gateway.URL)
		const order = newest
		says := func(parts ...string) {
			t.Helper()
			p.see(".narration", parts...)
			if done := p.count("#guide-steps .done"); done == 6 {
				t.Errorf("the guide ticks off every step, though %q", parts)
			}
		}
		addInvoice := func() {
			p.fill("#send-name", "demo.invoices")
			p.click("#send-staged")
			p.see("#stage-transaction", "send to demo.invoices")
		}

		p.guideToTheOrder()
		p.click(order + " [data-part=reject]")
		says("The order was rejected")
		p.guide("Start again")

		p.guideToTheOrder()
		p.begin()
		p.click(order + " [data-part=ack]")
		p.click("#transaction-commit")
		says("acked, but not together with an invoice")
		p.guide("Start again")

		p.guideToTheOrder()
		p.begin()
		p.click(order + " [data-part=reject]")
		says("would reject the order")
		addInvoice()
		p.click("#transaction-commit")
		says("The invoice was committed without the order's ack", "rejected")
		p.guide("Start again")

		// An invoice is waiting in the transaction when the order is taken from under it.
		p.guideToTheOrder()
		p.begin()
		addInvoice()
		gateway.Post(t, p.deliveryPath(order)+"/nack", nil).Want(t, http.StatusOK)
		says("The order was given back", "no invoice goes out alone")
		p.guide("Abort")
		p.guide("Receive it again")
		p.see("#stage-input", "state RECEIVED")

		p.begin()
		addInvoice()
		p.click("#transaction-commit")
		says("The invoice was committed without the order's ack", "still leased")
	})
}

func TestGuideSaysWhatARestartDidToTheOrder(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *scene) {
		flags := []string{"--listen", need.Address(t), "--shutdown-grace", "1ms"}
		first := s.start(flags...)
		front := startFront(t, first.URL)
		p := open(t, front.URL)
		p.expectRefusal(http.StatusBadGateway, http.StatusGone, http.StatusServiceUnavailable)
		p.guideToTheOrder()

		front.spoil("/", loseRequest)
		p.see("#guide-headline", "has not said where the order stands")
		if err := first.Stop(); err != nil {
			t.Fatal(err)
		}
		s.start(flags...)
		front.mend()
		p.see("#guide-headline", "no longer knows the order's lease")
		if s.rabbit == nil {
			p.see(".narration", "erases the embedded broker's messages", "Start again")
			return
		}
		p.guide("Receive it again")
		p.see("#stage-input", "state RECEIVED")
	})
}
