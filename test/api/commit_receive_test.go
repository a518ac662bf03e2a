package api

import (
	"maps"
	"net/http"
	"strings"
	"testing"
)

// nextFrom is a "receive" that waits for a source, with further fields as names and values.
func nextFrom(s source, more ...any) object {
	receive := object{"queue": s.name(), "wait": "60s"}
	if rest, ok := strings.CutPrefix(string(s), "/v1/topics/"); ok {
		topic, _, _ := strings.Cut(rest, "/")
		receive = object{"topic": topic, "subscription": s.name(), "wait": "60s"}
	}
	for i := 0; i < len(more); i += 2 {
		receive[more[i].(string)] = more[i+1]
	}
	return receive
}

func commitOf(list ...object) object { return object{"commit": true, "operations": list} }

func withField(request object, name string, value any) object {
	request = maps.Clone(request)
	request[name] = value
	return request
}

// wantNext returns the one delivery of a commit's answer.
func (g *gate) wantNext(answer *response) delivery {
	g.t.Helper()
	tx := g.wantCommitted(answer)
	if len(tx.Deliveries) != 1 || tx.ReceiveProblem != nil {
		g.t.Fatalf("want one delivery, but %s", answer)
	}
	return tx.Deliveries[0]
}

func TestARelayMakesOneRequestForEachMessage(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		g := on.start(t)
		in, out := newQueue(), newQueue()
		field, name := "queue", in.name()
		if on.hasSubscriptions() && on.cluster() { // on ActiveMQ it is read through one gateway, whichever commits
			events := newTopic()
			in, field, name = g.subscribe(events, "relay"), "topic", string(events)
		}
		sent := g.fill(field, name, 7)
		d := g.receive(in)
		for i := range 6 {
			work := []object{ackOp(d), sendOp(out, d.Text())}
			if i < 3 {
				d = g.wantNext(g.post("/v1/transactions", withField(commitOf(work...), "receive", nextFrom(in))))
			} else {
				d = g.wantNext(g.post(g.begin(work...).path("commit"), object{"receive": nextFrom(in)}))
			}
			wantEqual(t, "the attempt and the transaction", []any{d.Attempt, d.Transaction}, []any{1, ""})
		}
		last := g.post("/v1/transactions", withField(commitOf(ackOp(d), sendOp(out, d.Text())), "receive", nextFrom(in, "wait", 0)))
		if tx := g.wantCommitted(last); tx.Deliveries == nil || len(tx.Deliveries) > 0 || tx.ReceiveProblem != nil {
			t.Errorf("want an empty list of deliveries, but %s", last)
		}
		g.wantContents(out, sent...)
	})
}

// singleOrCluster picks a gateway by itself, and a cluster.
func singleOrCluster(on target) bool { return on.cluster() || on.embedded() && on.latest() }

func TestARepeatedCommitCommitsNothingAndReceivesAfresh(t *testing.T) {
	where(t, singleOrCluster, func(t *testing.T, on target) {
		g := on.start(t)
		in, out := newQueue(), newQueue()
		sent := g.fill("queue", in.name(), 4)
		var received []delivery
		for path, request := range map[string]object{
			"/v1/transactions":       withField(commitOf(sendOp(out, "whole")), "id", "t-1"),
			g.begin().path("commit"): operations(sendOp(out, "last")),
		} {
			received = append(received, g.wantNext(g.post(path, withField(request, "receive", nextFrom(in)))))
			wantEqual(t, "the deliveries of a repeat with no receive", g.wantCommitted(g.post(path, request)).Deliveries, nil)
			received = append(received, g.wantNext(g.post(path, withField(request, "receive", nextFrom(in, "lease", "5m")))))
		}
		wantSameSet(t, "the bodies", bodies(received), sent)
		wantEqual(t, "the deliveries of the kept outcome", g.inspect("t-1").Deliveries, nil)
		g.wantContents(out, "whole", "last")
	})
}

func TestABadReceiveIsRefusedBeforeTheCommit(t *testing.T) {
	where(t, func(on target) bool { return singleOrCluster(on) || on.cautious() }, func(t *testing.T, on target) {
		g := on.start(t)
		in, d := g.leased("M")
		out := newQueue()
		refuse := func(receive object, status int, code string) {
			t.Helper()
			g.post("/v1/transactions", withField(commitOf(ackOp(d), sendOp(out, "refused")), "receive", receive)).Problem(t, status, code)
			tx := g.begin(sendOp(out, "kept"))
			g.wantFailure(g.post(tx.path("commit"), object{"receive": receive}), status, code, "OPEN")
			g.abort(tx).Want(t, http.StatusOK)
		}
		refuse(nextFrom(in, "max", 501), http.StatusBadRequest, "invalid_request")
		refuse(object{"queue": ".."}, http.StatusBadRequest, "invalid_name")
		if on.cautious() {
			refuse(nextFrom(newTopic().subscription("s")), http.StatusUnprocessableEntity, "subscriptions_unsupported")
		}
		g.wantState(d, "RECEIVED", false)
		g.wantContents(out)
	})
}

func TestACommitThatFailsReceivesNothing(t *testing.T) {
	where(t, singleOrCluster, func(t *testing.T, on target) {
		g := on.start(t)
		in, tx := newQueue(), g.begin()
		g.send(in, "M")
		g.abort(tx).Want(t, http.StatusOK)
		g.wantFailure(g.post(tx.path("commit"), object{"receive": nextFrom(in, "lease", "10m")}), http.StatusConflict, "transaction_aborted", "ABORTED")
		wantEqual(t, "the attempt", g.receive(in).Attempt, 1)
	})
}

func TestAReceiveThatFailsLeavesTheCommitStanding(t *testing.T) {
	where(t, func(on target) bool { return on.latest() && !on.ledger() }, func(t *testing.T, on target) {
		g, proxy := on.startProxied(t)
		in, d := g.leased("M")
		out := newQueue()
		request := withField(commitOf(ackOp(d), sendOp(out, "N")), "id", "t-1")
		g.wantCommitted(g.post("/v1/transactions", request))
		g.takeBrokerDown(proxy)

		answer := g.post("/v1/transactions", withField(request, "receive", nextFrom(newQueue(), "wait", 0)))
		tx := g.wantCommitted(answer)
		if tx.ReceiveProblem == nil || tx.ReceiveProblem.Code != "broker_unavailable" || tx.Deliveries == nil || answer.Header.Get("Retry-After") != "" {
			t.Errorf("want no deliveries, a problem and no Retry-After, but %s", answer)
		}
		g.bringBrokerBack(proxy)
		g.wantContents(out, "N")
		g.wantNothing(in)
	})
}

func TestHangingUpEndsACommitsReceiveButNotTheCommit(t *testing.T) {
	where(t, singleOrCluster, func(t *testing.T, on target) {
		g := on.start(t, "--max-wait", "10m")
		// In a cluster one of three commits lands on the gateway of its delivery, and the others are forwarded.
		for _, each := range g.running.Gateways {
			in, d := g.through(g.running.Gateways[0]).leased("first")
			hangUp, ended := make(chan struct{}), make(chan struct{})
			go func() {
				defer close(ended)
				g.through(each).postAndHangUp("/v1/transactions", withField(commitOf(ackOp(d)), "receive", nextFrom(in, "wait", "10m", "lease", "10m")), hangUp)
			}()
			g.awaitWaiting(1)
			g.wantState(d, "ACK", true)
			close(hangUp)
			<-ended
			g.awaitWaiting(0)

			g.send(in, "second")
			wantEqual(t, "the attempt", g.ack(g.receive(in)).Attempt, 1)
		}
	})
}

func TestACommitReceivesAnAnswerOfManyPieces(t *testing.T) {
	where(t, singleOrCluster, func(t *testing.T, on target) {
		g := on.start(t, "--idle-time", "10m")
		in, body := newQueue(), strings.Repeat("x", 300<<10)
		for range 3 {
			g.wantCommitted(g.run(sendOp(in, body), sendOp(in, body), sendOp(in, body)))
			for left := 3; left > 0; {
				got := g.wantCommitted(g.post("/v1/transactions", object{"commit": true, "receive": nextFrom(in, "max", left)})).Deliveries
				if left -= len(got); len(got) == 0 || got[len(got)-1].Text() != body {
					t.Fatalf("got %d deliveries, or a changed body", len(got))
				}
				g.ackAll(got)
			}
		}
	})
}

func TestACommitsWaitMayOutlastTheClientTimeout(t *testing.T) {
	once(t, func(t *testing.T, on target) {
		g := on.start(t, "--client-timeout", "2s")
		in, d := g.leased("first", "lease=3s")
		again := g.wantNext(g.post("/v1/transactions", object{"commit": true, "receive": nextFrom(in)}))
		wantAgain(t, again, d, 2)
	})
}
