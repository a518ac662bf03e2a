package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/linkproxy"
)

func TestBacklogComesInOrderAndWithinMax(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		g := on.startKeepingOrder(t)
		q := newQueue()
		sent := g.fill("queue", q.name(), 30)
		var received []delivery
		for len(received) < len(sent) {
			batch := g.post(q.path("receive?max=7&wait=60s"), nil).Deliveries(t)
			if len(batch) == 0 || len(batch) > 7 {
				t.Fatalf("got %d deliveries for max=7, after %d of %d", len(batch), len(received), len(sent))
			}
			received = append(received, batch...)
		}
		on.wantOrder(t, "the bodies", bodies(received), sent)
	})
}

func TestEmptyQueueAnswersAfterTheWait(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		g := on.start(t)
		q, asked := newQueue(), time.Now()
		wantEqual(t, "the deliveries", g.post(q.path("receive?wait=1"), nil).Deliveries(t), []delivery{})
		if waited := time.Since(asked); waited < time.Second {
			t.Errorf("it answered after %v, before its wait of 1s", waited)
		}
		g.post(q.path("next"), nil).Want(t, http.StatusNoContent)
	})
}

// awaitReceiver waits until the gateway has asked the broker for messages from q.
func awaitReceiver(t *testing.T, proxy *linkproxy.Proxy, q source) {
	t.Helper()
	gatewaytest.Eventually(t, "the gateway has subscribed", func() bool { return len(proxy.Frames(subscriptionTo(q))) > 0 })
}

func TestEachWaitingPollGetsOneMessage(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		g, proxy := on.startProxied(t)
		q := newQueue()
		var polls []func() *response
		for range 10 {
			polls = append(polls, g.postLater(q.path("receive?wait=60s"), nil))
		}
		awaitReceiver(t, proxy, q)
		sent := g.fill("queue", q.name(), len(polls))
		var received []delivery
		for _, poll := range polls {
			received = append(received, poll().Deliveries(t)...)
		}
		wantSameSet(t, "the bodies", bodies(received), sent)
	})
}

// awaitWaiting waits until exactly n receivers are waiting, in all the gateways together.
func (g *gate) awaitWaiting(n int) {
	g.t.Helper()
	gatewaytest.Eventually(g.t, fmt.Sprint(n, " receivers are waiting"), func() bool {
		return g.total(`stompgate_pool_used{pool="waiting_receivers"}`) == n
	})
}

func TestAbandonedPollTakesNothing(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		g := on.start(t, "--max-wait", "10m")
		q := newQueue()
		ctx, hangUp := context.WithCancel(t.Context())
		defer hangUp()
		ended := make(chan error, 1)
		go func() {
			// The wait outlasts the test's patience, so only the hang-up can end it. Had the abandoned
			// poll taken the message, the lease would outlast the next poll.
			_, err := g.client.Try(ctx, http.MethodPost, q.path("receive?wait=10m&lease=10m"), nil)
			ended <- err
		}()
		g.awaitWaiting(1)
		hangUp()
		if err := <-ended; !errors.Is(err, context.Canceled) {
			t.Fatalf("the poll ended before the client hung up: %v", err)
		}
		g.awaitWaiting(0)

		g.send(q, "M")
		d := g.receive(q)
		wantEqual(t, "the body and the attempt", []any{d.Text(), d.Attempt}, []any{"M", 1})
	})
}

func TestNextCarriesTheMessageInHeaders(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		g := on.start(t)
		q, tx := newQueue(), g.begin()
		g.wantCommitted(g.run(object{
			"op": "send", "queue": q.name(), "body": "<p>M</p>", "content_type": "text/html", "message_id": "m-1", "correlation_id": "c-1", "reply_to": "replies",
			"headers": object{"tenant": "acme", "lines": "one\ntwo", "a name": "with a space"},
		}))
		raw := g.post(q.path("next?wait=60s&"+tx.query()), nil).Want(t, http.StatusOK)
		wantEqual(t, "the body", string(raw.Body), "<p>M</p>")
		for name, want := range map[string]string{
			"Content-Type": "text/html", "Delivery-Attempt": "1", "Message-Id": "m-1", "Correlation-Id": "c-1", "Reply-To": "replies",
			"Message-Header-Tenant": "acme", "Message-Header-Lines": "", "Omitted-Headers": "2",
		} {
			wantEqual(t, name, raw.Header.Get(name), want)
		}
		d := g.look(delivery{ID: raw.Header.Get("Delivery-Id")})
		wantEqual(t, "the headers in JSON, and the transaction", []any{len(d.Headers), txn(d.Transaction)}, []any{3, tx})
	})
}

func TestAttributes(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		g := on.start(t)
		for body, attributes := range map[string]map[string]string{
			`{"key":"value"}`: {
				"state": `"RECEIVED"`, "acknowledged": "false", "attempt": "1",
				"key": `"value"`, "keys": `["key"]`, "items": `[["key","value"]]`, "missing": "",
			},
			`{"state":"shadowed","keys":"mine","n":9007199254740993,"p":1.10,"none":null,"a/b":{"z":1,"a":"<"}}`: {
				"state": `"RECEIVED"`, "keys": `"mine"`, "n": "9007199254740993", "p": "1.10", "none": "null", "a%2Fb": `{"z":1,"a":"<"}`, "N": "",
			},
			`not JSON`: {"state": `"RECEIVED"`, "body": `"not JSON"`, "keys": "", "items": ""},
		} {
			_, d := g.leased(body)
			for name, want := range attributes {
				answer := g.get(of(d, "attributes/"+name))
				if want == "" {
					answer.Problem(t, http.StatusNotFound, "attribute_not_found")
					continue
				}
				wantEqual(t, name+" of "+body, strings.TrimSpace(string(answer.Want(t, http.StatusOK).Body)), want)
			}
			g.ack(d)
			wantEqual(t, "the state after an ack", strings.TrimSpace(string(g.get(of(d, "attributes/state")).Body)), `"ACK"`)
		}
	})
}

func TestUnknownDelivery(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		g := on.startAs(t, admin)
		in, old := g.leased("M")
		g.restart()
		fresh := g.receive(in)
		for _, d := range []delivery{old, {ID: "never-issued"}, {ID: fresh.MessageID}} {
			for _, answer := range []*response{
				g.get("/v1/deliveries/" + d.ID), g.get(of(d, "body")), g.get(of(d, "attributes/state")),
				g.post(of(d, "ack"), nil), g.post(of(d, "nack"), nil), g.post(of(d, "extend"), nil),
			} {
				answer.Problem(t, http.StatusGone, "delivery_unknown")
			}
		}
		g.wantState(fresh, "RECEIVED", false)
	})
}
