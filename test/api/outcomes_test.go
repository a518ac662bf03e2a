package api

import (
	"net/http"
	"strings"
	"testing"

	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/linkproxy"
)

// These tests walk the table of what a commit can answer. Each then asks the broker whether the answer was true.

// relay is the usual job, ready to commit: ack M from in, and send N to out.
type relay struct {
	in, out source
	input   delivery
	tx      txn
}

func (g *gate) openRelay() relay {
	g.t.Helper()
	r := relay{out: newQueue()}
	r.in, r.input = g.leased("M")
	r.tx = g.begin(ackOp(r.input), sendOp(r.out, "N"))
	return r
}

func (g *gate) wantRelayed(r relay) {
	g.t.Helper()
	g.restart()
	g.wantContents(r.out, "N")
	g.wantContents(r.in)
}

func (g *gate) wantNotRelayed(r relay) {
	g.t.Helper()
	g.restart()
	g.wantContents(r.out)
	g.wantContents(r.in, "M")
}

// wantFinished commits a relay that a ledger sees through, whatever happens to the broker's link.
func (g *gate) wantFinished(r relay) {
	g.t.Helper()
	committed := g.wantCommitted(g.commit(r.tx))
	wantEqual(g.t, "unsettled", committed.Unsettled, []string{})
	g.awaitSent(committed)
	g.wantRelayed(r)
}

func TestCommitRepeatedSendsNothingMore(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		g := on.startAs(t, admin)
		r := g.openRelay()
		first := g.wantCommitted(g.commit(r.tx))
		wantEqual(t, "the repeat", g.wantCommitted(g.commit(r.tx)), first)
		wantEqual(t, "the kept outcome", g.inspect(r.tx), first)

		g.wantFailure(g.abort(r.tx), http.StatusConflict, "transaction_not_open", "COMMITTED")
		g.wantFailure(g.post(r.out.path("messages?"+r.tx.query()), "late"), http.StatusConflict, "transaction_not_open", "COMMITTED")
		g.wantRelayed(r)
	})
}

func TestCommitListsAcksThatFailedAfterItsSends(t *testing.T) {
	where(t, target.atLeastOnce, func(t *testing.T, on target) {
		g, proxy := on.startProxied(t)
		r := g.openRelay()
		proxy.At(gatewaytest.IsAck, linkproxy.CutBefore)

		if on.ledger() {
			g.wantFinished(r)
			return
		}
		wantEqual(t, "unsettled", g.wantCommitted(g.commit(r.tx)).Unsettled, []string{r.input.ID})
		g.wantState(r.input, "EXPIRED", false)
		g.restart()
		g.wantContents(r.out, "N")
		g.wantContents(r.in, "M")
	})
}

func TestMalformedCommitLeavesItOpen(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		g := on.startAs(t, admin)
		r := g.openRelay()
		for _, body := range []any{`{"operations":`, `{"operation_cuont":2}`, operations(sendOp(r.out, "extra"), object{"op": "send"})} {
			g.post(r.tx.path("commit"), body).Problem(t, http.StatusBadRequest, "invalid_request")
			open := g.inspect(r.tx)
			wantEqual(t, "the state and the operations", []any{open.State, len(open.Operations)}, []any{"OPEN", 2})
		}
		g.wantCommitted(g.post(r.tx.path("commit"), object{"operation_count": 2}))
		g.wantRelayed(r)
	})
}

func TestOverloadedCommitLeavesItOpen(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		g := on.start(t, "--max-held-bytes", "1MiB", "--max-body-bytes", "32KiB", "--max-request-bytes", "64KiB")
		out, body := newQueue(), strings.Repeat("x", 30<<10)
		tx := g.begin()

		var hogs []txn
		for len(hogs) < 100 {
			answer := g.post("/v1/transactions", operations(sendOp(out, body)))
			if answer.Status != http.StatusCreated {
				answer.Problem(t, http.StatusTooManyRequests, "overloaded")
				break
			}
			hogs = append(hogs, txn(answer.Transaction(t, http.StatusCreated).ID))
		}
		last := operations(sendOp(out, body))
		wantEqual(t, "retryable", g.post(tx.path("commit"), last).Problem(t, http.StatusTooManyRequests, "overloaded").Retryable, true)
		wantEqual(t, "the state", g.inspect(tx).State, "OPEN")

		for _, hog := range hogs {
			g.abort(hog).Want(t, http.StatusOK)
		}
		g.wantCommitted(g.post(tx.path("commit"), last))
		g.wantContents(out, body)
	})
}

func TestCommitWithTheBrokerDownLeavesItOpen(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		g, proxy := on.startProxied(t)
		out := newQueue()
		tx := g.begin(sendOp(out, "N"))
		g.takeBrokerDown(proxy)
		wantEqual(t, "retryable", g.wantFailure(g.commit(tx), http.StatusServiceUnavailable, "broker_unavailable", "OPEN").Retryable, true)

		g.bringBrokerBack(proxy)
		g.wantCommitted(g.commit(tx))
		g.wantContents(out, "N")
	})
}

func TestCommitAfterARefusalNeedsTheCount(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		g := on.start(t, "--max-body-bytes", "100")
		out := newQueue()
		refusals := map[string]func(txn) *response{
			"a body too large": func(tx txn) *response { return g.post(out.path("messages?"+tx.query()), strings.Repeat("x", 101)) },
			"a bad parameter":  func(tx txn) *response { return g.post(out.path("messages?priority=high&"+tx.query()), "x") },
			"a reserved header": func(tx txn) *response {
				return g.post(out.path("messages?"+tx.query()), "x", "Message-Header-Receipt", "1")
			},
			"a bad name":          func(tx txn) *response { return g.post(queue("a%00b").path("messages?"+tx.query()), "x") },
			"an unknown delivery": func(tx txn) *response { return g.post("/v1/deliveries/unknown/ack?"+tx.query(), nil) },
			"broken JSON":         func(tx txn) *response { return g.post(tx.path("operations"), `{"operations":[`) },
		}
		var committed []string
		for refusal, refuse := range refusals {
			tx := g.begin(sendOp(out, refusal))
			if answer := refuse(tx); answer.Status/100 != 4 {
				t.Fatalf("%s should be refused, but %s", refusal, answer)
			}
			g.wantFailure(g.commit(tx), http.StatusConflict, "transaction_incomplete", "OPEN")
			g.wantFailure(g.post(tx.path("commit"), object{"operation_count": 2}), http.StatusConflict, "transaction_incomplete", "OPEN")
			g.wantCommitted(g.post(tx.path("commit"), object{"operation_count": 1}))
			committed = append(committed, refusal)
		}
		g.wantContents(out, committed...)
	})
}

func TestOperationCountIncludesTheLastOperations(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		g := on.start(t)
		out := newQueue()
		tx := g.begin(sendOp(out, "first"))
		commit := object{"operations": []object{sendOp(out, "last")}, "operation_count": 1}
		g.wantFailure(g.post(tx.path("commit"), commit), http.StatusConflict, "transaction_incomplete", "OPEN")
		commit["operation_count"] = 2
		g.wantCommitted(g.post(tx.path("commit"), commit))
		g.wantContents(out, "first", "last")
	})
}

func TestCommitOfAnExpiredLeaseAborts(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		g := on.start(t)
		in, d := g.leased("M", "lease=100ms")
		g.awaitExpiry(d)
		out := newQueue()
		wantBlame(t, g.wantFailure(g.run(sendOp(out, "N"), ackOp(d)), http.StatusGone, "lease_lost", "ABORTED"), 1)
		g.wantFailure(g.post(g.begin(sendOp(out, "N")).path("commit"), operations(ackOp(d))), http.StatusGone, "lease_lost", "ABORTED")
		g.wantContents(out)
		g.wantContents(in, "M")
	})
}

func TestCommitOfALeaseFromBeforeABreakAborts(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		g, proxy := on.startProxied(t)
		r := g.openRelay()
		g.send(r.in, "other")
		g.breakLinks(proxy)
		g.awaitExpiry(r.input)
		g.wantState(r.input, "EXPIRED", false)

		// On the new connection, the old lease's ack id may well name one of these.
		fresh := g.receiveMany(r.in, 2)
		g.wantFailure(g.commit(r.tx), http.StatusGone, "lease_lost", "ABORTED")
		g.post(of(r.input, "ack"), nil).Problem(t, http.StatusGone, "lease_lost")
		for _, d := range fresh {
			g.wantState(d, "RECEIVED", false)
		}
		g.restart()
		g.wantContents(r.out)
		g.wantContents(r.in, "M", "other")
	})
}

func TestCommitOfAForgottenDeliveryClaimsNothing(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		g := on.startAs(t, admin)
		_, d := g.leased("M")
		out := newQueue()
		request := object{"id": "relay-1", "commit": true, "operations": []object{ackOp(d), sendOp(out, "N")}}
		g.wantCommitted(g.post("/v1/transactions", request))

		g.restart()
		if on.ledger() {
			g.wantCommitted(g.post("/v1/transactions", request))
			g.wantContents(out, "N")
			return
		}
		problem := g.post("/v1/transactions", request).Problem(t, http.StatusGone, "delivery_unknown")
		wantEqual(t, "the transaction in the problem", problem.Transaction, nil)
		wantMention(t, g.get(txn("relay-1").path()).Problem(t, http.StatusNotFound, "transaction_not_found").Detail, "abort")
		g.wantContents(out, "N")
	})
}

func TestCommitThatTheBrokerDeniesAborts(t *testing.T) {
	where(t, target.real, func(t *testing.T, on target) {
		writer, g := on.start(t), on.startAs(t, readOnly)
		in, out := newQueue(), newQueue()
		writer.send(in, "M")
		writer.send(in, "bystander")
		held := g.receiveMany(in, 2)

		g.wantFailure(g.run(ackOp(held[0]), sendOp(out, "N")), http.StatusForbidden, "broker_denied", "ABORTED")
		g.post(out.path("messages"), "N").Problem(t, http.StatusForbidden, "broker_denied")
		// A dead letter is a send too.
		g.post(of(held[0], "nack?requeue=false"), nil).Problem(t, http.StatusForbidden, "broker_denied")
		g.wantState(held[0], "RECEIVED", false)
		g.ack(held[1])

		g.stop()
		writer.wantContents(out)
		writer.wantContents(in.deadLetters())
		writer.wantContents(in, held[0].Text())
	})
}

func TestCommitThatAFullBrokerRefusesAborts(t *testing.T) {
	where(t, target.embedded, func(t *testing.T, on target) {
		g := on.start(t, "--embedded-max-bytes", "64KiB")
		_, d := g.leased("M")
		out := newQueue()
		refused := g.run(ackOp(d), sendOp(out, "small"), sendOp(out, strings.Repeat("x", 100<<10)))
		g.wantFailure(refused, http.StatusUnprocessableEntity, "broker_refused", "ABORTED")
		g.wantState(d, "RECEIVED", false)
		g.wantCommitted(g.run(ackOp(d), sendOp(out, "fits")))
		g.wantContents(out, "fits")
	})
}

func TestLinkCutBeforeCommitAborts(t *testing.T) {
	where(t, target.stomp, func(t *testing.T, on target) {
		g, proxy := on.startProxied(t)
		r := g.openRelay()
		proxy.At(on.preparationOf("N", r.out), linkproxy.CutAfter)
		if on.ledger() {
			g.wantFinished(r)
			return
		}
		g.wantFailure(g.commit(r.tx), http.StatusServiceUnavailable, "commit_interrupted", "ABORTED")
		g.wantNotRelayed(r)
	})
}

func TestLinkCutBeforeAnythingIsPublishedIsReplaced(t *testing.T) {
	where(t, target.amqp, func(t *testing.T, on target) {
		g, proxy := on.startProxied(t)
		r := g.openRelay()
		cut := proxy.At(on.preparationOf("N", r.out), linkproxy.CutAfter)
		g.wantCommitted(g.commit(r.tx))
		awaitTrap(t, cut)
		g.wantRelayed(r)
	})
}

func TestTimeoutBeforeCommitAborts(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		g, proxy := on.startProxied(t, "--commit-timeout", "5s")
		r := g.openRelay()
		proxy.At(on.preparationOf("N", r.out), linkproxy.SilenceAfter)
		if on.ledger() && on.stomp() { // over AMQP that frame is part of the check before the ledger's write
			g.wantFinished(r)
			return
		}
		g.wantFailure(g.commit(r.tx), http.StatusServiceUnavailable, "commit_interrupted", "ABORTED")
		g.wantNotRelayed(r)
	})
}

func TestLinkCutAfterCommitIsUnknown(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		g, proxy := on.startProxied(t)
		r := g.openRelay()
		on.create(g, r.out)
		proxy.At(on.confirmationOf("N"), linkproxy.CutBefore)
		if on.ledger() {
			g.wantFinished(r)
			return
		}
		for range 2 {
			wantEqual(t, "retryable", g.wantFailure(g.commit(r.tx), http.StatusGatewayTimeout, "outcome_unknown", "UNKNOWN").Retryable, false)
		}
		g.wantFailure(g.abort(r.tx), http.StatusConflict, "transaction_not_open", "UNKNOWN")
		wantEqual(t, "the sends written", len(proxy.Frames(sendOf("N"))), 1)

		if on.atomic() {
			g.wantState(r.input, "UNKNOWN", false)
		} else {
			g.wantState(r.input, "RECEIVED", false)
			g.ack(r.input)
		}
		g.wantRelayed(r)
	})
}

func TestTimeoutAfterCommitIsUnknown(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		g, proxy := on.startProxied(t, "--commit-timeout", "5s")
		r := g.openRelay()
		on.create(g, r.out)
		// The broker never gets this COMMIT, but the gateway cannot know that.
		proxy.At(on.commitOf("N"), linkproxy.SilenceBefore)
		if on.ledger() {
			g.wantFinished(r)
			return
		}
		g.wantFailure(g.commit(r.tx), http.StatusGatewayTimeout, "outcome_unknown", "UNKNOWN")
		g.wantNotRelayed(r)
	})
}

func TestCommitAfterAnAbort(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		g := on.startAs(t, admin)
		r := g.openRelay()
		g.abort(r.tx).Want(t, http.StatusOK)
		g.wantFailure(g.commit(r.tx), http.StatusConflict, "transaction_aborted", "ABORTED")

		late := g.beginWith(object{"timeout": "200ms", "operations": []object{ackOp(r.input), sendOp(r.out, "N")}})
		gatewaytest.Eventually(t, "it has timed out", func() bool { return g.inspect(late).State != "OPEN" })
		g.wantFailure(g.commit(late), http.StatusConflict, "transaction_aborted", "ABORTED")
		g.wantState(r.input, "RECEIVED", false)
		g.wantNotRelayed(r)
	})
}

func TestCommitOutlivesItsClient(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		g, proxy := on.startProxied(t)
		r := g.openRelay()
		on.create(g, r.out)
		held := proxy.At(on.commitOf("N"), linkproxy.Hold)
		g.postAndHangUp(r.tx.path("commit"), nil, held.Sprung())

		second := g.postLater(r.tx.path("commit"), nil)
		g.wantFailure(g.abort(r.tx), http.StatusConflict, "transaction_not_open", "COMMITTING")
		g.wantFailure(g.post(r.tx.path("operations"), operations(sendOp(r.out, "late"))), http.StatusConflict, "transaction_not_open", "COMMITTING")
		held.Release()

		g.wantCommitted(second())
		wantEqual(t, "the sends written", len(proxy.Frames(sendOf("N"))), 1)
		g.wantRelayed(r)
	})
}
