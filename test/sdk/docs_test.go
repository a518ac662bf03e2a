package sdk_test

import (
	"strings"
	"testing"

	"stompgate/internal/testkit/gatewaytest"
)

// documentedWorker is the first block of a language in docs/sdks.md, which is a whole program.
func documentedWorker(t *testing.T, fence string) string {
	t.Helper()
	_, rest, opened := strings.Cut(readFile(t, root+"/docs/sdks.md"), "\n```"+fence+"\n")
	program, _, closed := strings.Cut(rest, "\n```\n")
	if !opened || !closed {
		t.Fatalf("docs/sdks.md has no %s block", fence)
	}
	return program + "\n"
}

func documentedWorkerInvoices(t *testing.T, built worker) {
	gateway := gatewaytest.Start(t)
	sendOrder(t, gateway, "order-42", `{"order":42}`)
	w := built.start(t, gateway.URL)
	var invoices []gatewaytest.Delivery
	w.await(t, "an invoice arrives", func() bool {
		invoices = takeBatch(t, gateway.Client, "invoices", "1s")
		return len(invoices) > 0
	})
	if len(invoices) != 1 || !strings.Contains(invoices[0].Text(), "42") {
		t.Errorf("invoices holds %+v, want one for order 42", invoices)
	}
	// The broker hands the invoice out before its commit has ended in the gateway.
	gatewaytest.Eventually(t, "the order's send, the worker's commit and the invoice's ack have ended", func() bool {
		return gateway.Metric(t, `stompgate_commits_total{guarantee="atomic",outcome="COMMITTED"}`) >= 3
	})
	if leases := gateway.Metric(t, "stompgate_leases"); leases != 0 {
		t.Errorf("%d messages are still leased, though the order's ack belongs to the invoice's commit", leases)
	}
	wantQueue(t, gateway, "orders", nil)
}
