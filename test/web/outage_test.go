package web_test

import (
	"net/http"
	"testing"
	"time"

	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/linkproxy"
	"stompgate/internal/testkit/need"
)

// outliveTheBroker holds a lease and a watch while the broker stops and comes back.
func outliveTheBroker(t *testing.T, gateway *gatewaytest.Gateway, stop, start func()) {
	post(t, gateway.Client, "demo.inbox", "before")
	p := open(t, gateway.URL)
	p.expectRefusal(http.StatusServiceUnavailable)
	p.click("#receive-watch")
	p.see(oldest, "state RECEIVED", "lease ends in")
	p.see("#broker[data-ready=true]")

	stop()
	p.see("#broker[data-ready=false]", "Broker unavailable")
	p.see("#outage", "Broker unavailable")
	p.see(oldest, "state EXPIRED", "link to the broker")
	p.wantNoWord(oldest, "lease ends in")
	p.see("#watches", "Watching demo.inbox", "resumes by itself")
	p.screenshot("outage")

	late := open(t, gateway.URL)
	late.expectRefusal(http.StatusServiceUnavailable)
	late.see("#broker[data-ready=false]", "Broker unavailable")

	start()
	gateway.WaitReady(t)
	p.see("#broker[data-ready=true]")
	post(t, gateway.Client, "demo.inbox", "after")
	p.see("#deliveries", "after")
	p.wantNoWord("body", "No longer watching")
	p.wantNoWord("body", "unavailable")
}

// It is not parallel, because the other tests share its RabbitMQ.
func TestAStoppedBrokerShowsAndTheWatchResumes(t *testing.T) {
	t.Run("embedded", func(t *testing.T) {
		address := need.Address(t)
		broker := gatewaytest.Start(t, "--embedded-listen", address)
		stop := func() {
			if err := broker.Stop(); err != nil {
				t.Fatal(err)
			}
		}
		start := func() { gatewaytest.Start(t, "--embedded-listen", address) }
		outliveTheBroker(t, gatewaytest.Start(t, "--broker", "stomp://any:any@"+address), stop, start)
	})
	t.Run("rabbitmq", func(t *testing.T) {
		s := onRabbitMQ(t)
		outliveTheBroker(t, s.start(), s.rabbit.Shutdown, func() {
			if err := s.rabbit.Restart(t.Context()); err != nil {
				t.Fatal(err)
			}
		})
	})
}

func TestARestartOfTheGatewayClaimsNoOutcome(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *scene) {
		flags := []string{"--listen", need.Address(t), "--shutdown-grace", "1ms"}
		first := s.start(flags...)
		front := startFront(t, first.URL)
		p := open(t, front.URL)
		p.expectRefusal(http.StatusBadGateway, http.StatusNotFound, http.StatusGone)
		p.expected = append(p.expected, "net::ERR_")
		p.guideToTheOrder()
		p.guideUpToCommit()

		// Cut off first, the page does not see the transaction aborted by the clean stop.
		front.spoil("/", loseRequest)
		p.see("#broker[data-ready=false]", "HTTP 502")
		p.see("#transaction", "not confirmed", "keeps asking")
		p.see(newest, "not confirmed")
		p.wantNoWord(newest, "lease ends in")
		if err := first.Stop(); err != nil {
			t.Fatal(err)
		}
		second := s.start(flags...)
		front.mend()
		p.see("#transaction", "no longer remembers it", "Open a transaction")
		p.see(newest, "no longer knows this delivery")
		p.see("#guide-headline", "no longer knows the transaction")
		p.see("#broker", s.guarantee())

		post(t, second.Client, "demo.invoices", "to the watch that resumed")
		p.see(newest, "to the watch that resumed")
	})
}

func TestACommitWhoseAnswerIsLostShowsItsTrueState(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *scene) {
		gateway := s.start()
		front := startFront(t, gateway.URL)
		p := open(t, front.URL)
		p.expectRefusal(http.StatusBadGateway)
		p.guideToTheOrder()
		p.guideUpToCommit()

		front.spoil("/commit", loseRequest)
		p.click("#transaction-commit")
		p.see("#problem", "still open")
		p.see("#transaction", "OPEN", "None of this has taken effect yet")

		// The commit arrives, and neither its answer nor any other about the transaction comes back.
		front.spoil("/transactions/", loseAnswer)
		p.click("#transaction-commit")
		p.see("#stage-output", "INV-42")
		p.see("#transaction", "not confirmed", "may have ended")
		p.see("#guide-headline", "has not said where the transaction stands")
		p.wantNoWord("main", "None of this has taken effect")

		front.mend()
		p.see("#transaction", "COMMITTED", "All of it has taken effect")
		p.see("#guide-headline", "Committed")
		p.wantGone("#problem")
	})
}

func TestACommitToAFrozenBrokerEndsUnknown(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *scene) {
		gateway, link := s.startBehindProxy("--heart-beat", "0", "--commit-timeout", "100s")
		p := open(t, gateway.URL)
		p.expectRefusal(http.StatusGatewayTimeout, http.StatusServiceUnavailable)
		p.guideToTheOrder()
		p.guideUpToCommit()

		last := linkproxy.Command("COMMIT")
		if s.rabbit != nil {
			last = gatewaytest.Send()
		}
		frozen := link.At(last, linkproxy.SilenceAfter)
		p.guide("Commit")
		p.see("#transaction", "COMMITTING", "may have taken effect")
		p.see("#guide-headline", "The commit is on its way")

		select {
		case <-frozen.Sprung():
		case <-time.After(gatewaytest.Patience):
			t.Fatal("the commit did not reach the broker")
		}
		link.CutAll()
		p.see("#transaction", "UNKNOWN", "Any part may have taken effect")
		p.see("#guide-headline", "UNKNOWN")
		p.screenshot("unknown")
	})
}

func TestWhatAnotherClientDoesShows(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *scene) {
		gateway := s.start()
		front := startFront(t, gateway.URL)
		large := string(make([]byte, 100_000))
		post(t, gateway.Client, "demo.inbox", large, "small")
		p := open(t, front.URL)
		p.receiveOne()
		p.receiveOne()
		id := p.begin()

		gateway.Post(t, p.deliveryPath(newest)+"/ack?transaction="+id, nil).Want(t, http.StatusAccepted)
		p.see(newest, "acknowledged true", "in "+id)
		p.see("#transaction-operations", "ack from demo.inbox")
		gateway.Post(t, "/v1/transactions/"+id+"/commit", nil).Want(t, http.StatusOK)
		p.see("#transaction", "COMMITTED")
		p.see(newest, "state ACK")

		p.until("the page mostly asks for the large delivery's state alone", func() bool {
			calls, get := front.apiCalls(), "GET "+p.deliveryPath(oldest)
			return calls[get+"/attributes/state"] > 2*calls[get]
		})
		gateway.Post(t, p.deliveryPath(oldest)+"/ack", nil).Want(t, http.StatusOK)
		p.see(oldest, "state ACK")
	})
}

func TestATransactionThatTimesOutIsShownAborted(t *testing.T) {
	t.Parallel()
	p := open(t, gatewaytest.Start(t, "--max-lease", "2s").URL)
	p.see("#broker", "atomic")
	p.click("#transaction-open")
	p.see("#transaction", "ABORTED", "None of it took effect")
}
