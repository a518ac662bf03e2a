package web_test

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"

	"stompgate/internal/testkit/gatewaytest"
)

// addLargeFile tries to add a send to the transaction that the gateway refuses.
func (p *tab) addLargeFile() {
	p.t.Helper()
	file := filepath.Join(p.t.TempDir(), "large.bin")
	if err := os.WriteFile(file, make([]byte, 1_500_000), 0o600); err != nil {
		p.t.Fatal(err)
	}
	// The gateway hangs up on a body that it will not read, and Chromium may see that before the answer.
	p.expected = append(p.expected, "status of 413", "net::ERR_")
	p.click("[name=format][value=file]")
	p.do(chromedp.SetUploadFiles(chromedp.CSS("#send-file"), []string{file}))
	p.click("#send-staged")
	p.see("#transaction-missing", "A send failed")
}

func TestACommitAfterAFailedAdditionIsTheUsersChoice(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *scene) {
		gateway := s.start()
		front := startFront(t, gateway.URL)
		p := open(t, gateway.URL)
		lossy := open(t, front.URL)
		for _, c := range []struct {
			p    *tab
			fail func(id string)
			why  string
		}{
			{p, func(string) { p.addLargeFile() }, "A send may be missing"},
			{p, func(id string) {
				p.expectRefusal(http.StatusConflict)
				gateway.Post(t, inbox+"?ttl=never&transaction="+id, "output").Want(t, http.StatusBadRequest)
			}, "another client"},
			{lossy, func(string) {
				lossy.expectRefusal(http.StatusBadGateway)
				front.spoil("/messages", loseRequest)
				lossy.click("#send-staged")
				lossy.see("#transaction-missing", "A send failed")
				// The gateway knows nothing of it, so the page must remember.
				lossy.do(chromedp.Reload())
			}, "before the page was reloaded"},
		} {
			p := c.p
			post(t, gateway.Client, "demo.inbox", "order")
			p.receiveOne()
			id := p.begin()
			p.click(newest + " [data-part=ack]")
			p.see("#transaction-operations", "ack from demo.inbox")
			c.fail(id)

			p.click("#transaction-commit")
			p.see("#question", "Commit only part of the work?", c.why)
			p.click("#question-no")
			p.see("#transaction-missing", "failed")
			if got := gateway.Get(t, "/v1/transactions/"+id).Transaction(t, http.StatusOK); got.State != "OPEN" {
				t.Fatalf("%s: the transaction is %s before the user has chosen", c.why, got.State)
			}
			p.click("#transaction-commit")
			p.answer("Commit 1 operation")
			p.see("#transaction", "COMMITTED")
		}
	})
}

func TestTheChoiceCoversOnlyTheOperationsThatItNamed(t *testing.T) {
	t.Parallel()
	gateway := gatewaytest.Start(t)
	p := open(t, gateway.URL)
	p.expectRefusal(http.StatusBadRequest, http.StatusConflict)
	id := p.begin()
	p.click("#send-more summary")
	p.fill("#send-headers", "receipt: reserved")
	p.click("#send-staged")
	p.see("#transaction-missing", "A send failed", "receipt")
	p.click("#transaction-commit")
	p.see("#question", "0 operations", "receipt")
	p.screenshot("question")
	gateway.Post(t, inbox+"?transaction="+id, "unseen").Want(t, http.StatusAccepted)
	p.answer()
	p.see("#problem", "Transaction incomplete")
	p.see("#transaction", "OPEN", "send to demo.inbox")
}

func TestCommitAsksAfterASendWithNoName(t *testing.T) {
	t.Parallel()
	gateway := gatewaytest.Start(t)
	post(t, gateway.Client, "demo.inbox", "order")
	p := open(t, gateway.URL)
	p.receiveOne()
	p.begin()
	p.click(newest + " [data-part=ack]")
	p.fill("#send-name", "")
	p.click("#send-staged")
	p.click("#transaction-commit")
	p.see("#question", "A send may be missing")
}
