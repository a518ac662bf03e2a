package web_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"stompgate/internal/testkit/gatewaytest"
)

type queueCounts struct{ Ready, Leased, Consumers int }

// countsOf is all zeros for a missing queue.
func countsOf(t *testing.T, client *gatewaytest.Client, queue string) (counts queueCounts) {
	t.Helper()
	if answer := client.Get(t, "/v1/queues/"+queue); answer.Status != http.StatusNotFound {
		answer.Want(t, http.StatusOK).Decode(t, &counts)
	}
	return counts
}

func TestAFullWatchSaysThatSettlingBringsMore(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *scene) {
		gateway := s.start()
		for i := range 25 {
			post(t, gateway.Client, "demo.inbox", fmt.Sprintf("message %d.", i))
		}
		p := open(t, gateway.URL)
		p.click("#receive-watch")
		p.see("#watches", "10 are unsettled. Settle one to get more.")
		p.see(newest, "message 9.")
		p.click(oldest + " [data-part=ack]")
		p.see(newest, "message 10.")
	})
}

func TestAnUnattendedWatchStopsBeforeItDeadLettersABacklog(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *scene) {
		const backlog = 200
		gateway := s.start("--max-attempts", "1")
		sends := make([]gatewaytest.Object, backlog)
		for i := range sends {
			sends[i] = gatewaytest.Object{"op": "send", "queue": "demo.inbox", "body": "order"}
		}
		gateway.Post(t, "/v1/transactions", gatewaytest.Object{"commit": true, "operations": sends}).Want(t, http.StatusOK)
		p := open(t, gateway.URL)
		p.fill("#receive-lease", "5s")
		p.click("#receive-watch")
		// A lease that runs out on the last attempt ends REJECTED, not EXPIRED.
		p.see(oldest, "state REJECTED")
		p.see("#problem", "No longer watching demo.inbox")
		p.wantGone("#watches li")
		if counts := countsOf(t, gateway.Client, "demo.inbox"); counts.Ready == 0 {
			t.Errorf("the watch has taken the whole queue: %+v", counts)
		}
	})
}

// A browser freezes a tab that has been in the background for some minutes, and would leave its streams open.
func TestAWatchTakesNothingWhileItsTabIsAway(t *testing.T) {
	t.Parallel()
	gateway := gatewaytest.Start(t)
	p := open(t, gateway.URL)
	p.click("#receive-watch")
	p.see("#watches", "Watching demo.inbox")
	waiting := func(want int) {
		t.Helper()
		gatewaytest.Eventually(t, fmt.Sprintf("%d streams are open", want), func() bool { return gateway.PoolUsed(t, "waiting_receivers") == want })
	}
	setHidden := func(hidden bool) {
		eval[bool](p, fmt.Sprintf(`(Object.defineProperty(document, "hidden", {value: %t, configurable: true}),
			document.dispatchEvent(new Event("visibilitychange")))`, hidden))
	}
	waiting(1)
	setHidden(true)
	waiting(0)
	post(t, gateway.Client, "demo.inbox", "order")
	p.see("#watches", "Interrupted")
	setHidden(false)
	p.see(newest, "order", "attempt 1")

	eval[bool](p, `delete document.hidden`)
	waiting(1)
	if _, err := chromedp.Call(p.ctx, page.SetWebLifecycleState, page.SetWebLifecycleStateParams{State: "frozen"}); err != nil {
		t.Fatal(err)
	}
	waiting(0)
}

func TestAWatchThatResumesTakesNoMoreThanItHad(t *testing.T) {
	t.Parallel()
	gateway := gatewaytest.Start(t, "--max-receive", "1")
	post(t, gateway.Client, "demo.inbox", "first", "second")
	front := startFront(t, gateway.URL)
	cut, endStream := context.WithCancel(t.Context())
	defer endStream()
	front.spoil("/stream", func(w http.ResponseWriter, r *http.Request, gateway http.Handler) {
		gateway.ServeHTTP(w, r.WithContext(cut))
	})
	p := open(t, front.URL)
	p.expected = append(p.expected, "net::ERR_")
	p.see("#broker-guarantee")
	p.click("#receive-watch")
	p.see(newest, "first")
	front.mend()
	endStream()
	p.see("#watches", "resumes once its deliveries are settled")
	asked := front.apiCalls()["GET /v1/broker"]
	p.until("it has had time to resume", func() bool { return front.apiCalls()["GET /v1/broker"] > asked+1 })
	p.wantNoWord("#deliveries", "second")
	p.click(newest + " [data-part=ack]")
	p.see(newest, "second")
}
