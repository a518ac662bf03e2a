package api

import (
	"context"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"stompgate/internal/testkit/gatewaytest"
)

type (
	object   = gatewaytest.Object
	delivery = gatewaytest.Delivery
	response = gatewaytest.Response
)

// gate is a gateway as one test uses it. Its methods end the test on anything unexpected.
type gate struct {
	t      *testing.T
	client *gatewaytest.Client
	// These two are unset for a gateway that is a process of its own.
	running *gatewaytest.Cluster
	flags   []string
}

func startGate(t *testing.T, flags []string) *gate {
	t.Helper()
	g := launchGate(t, flags)
	g.waitReady()
	return g
}

func launchGate(t *testing.T, flags []string) *gate {
	t.Helper()
	running := launch(t, flags)
	return &gate{t: t, client: running.Client, running: running, flags: flags}
}

// twin starts a second gateway on the same broker.
func (g *gate) twin() *gate {
	g.t.Helper()
	return startGate(g.t, g.flags)
}

// pinned sends every request to the first gateway, for a test of what each gateway keeps or limits by itself.
func (g *gate) pinned() *gate {
	g.client = g.running.Gateways[0].Client
	return g
}

// through sends its requests to one of the gateways, and leaves g as it is.
func (g *gate) through(one *gatewaytest.Gateway) *gate {
	return &gate{t: g.t, client: one.Client}
}

// total sums a metric over the gateways, each of which reports only its own.
func (g *gate) total(series string) (sum int) {
	g.t.Helper()
	for _, each := range g.running.Gateways {
		sum += each.Metric(g.t, series)
	}
	return sum
}

func (g *gate) waitReady() {
	g.t.Helper()
	for _, each := range g.running.Gateways {
		each.WaitReady(g.t)
	}
}

// awaitSent waits until a transaction that a ledger has committed has no send pending.
func (g *gate) awaitSent(tx gatewaytest.Transaction) {
	g.t.Helper()
	gatewaytest.Eventually(g.t, "nothing is pending", func() bool { return g.inspect(txn(tx.ID)).Pending == 0 })
}

func (g *gate) stop() {
	g.t.Helper()
	if err := g.running.Stop(); err != nil {
		g.t.Fatal(err)
	}
}

// restart drops all that the gateway holds, so what is received afterwards is what the broker has.
func (g *gate) restart() {
	g.t.Helper()
	g.stop()
	*g = *g.twin()
}

func (g *gate) get(path string) *response {
	g.t.Helper()
	return g.client.Get(g.t, path)
}

func (g *gate) post(path string, body any, headers ...string) *response {
	g.t.Helper()
	return g.client.Post(g.t, path, body, headers...)
}

// postLater makes a request in the background, and returns the function that waits for its answer.
func (g *gate) postLater(path string, body any, headers ...string) func() *response {
	var answer *response
	failed := make(chan error, 1)
	go func() {
		var err error
		answer, err = g.client.Try(g.t.Context(), http.MethodPost, path, body, headers...)
		failed <- err
	}()
	return func() *response {
		g.t.Helper()
		if err := <-failed; err != nil {
			g.t.Fatal(err)
		}
		return answer
	}
}

// postAndHangUp makes a request, and closes its connection without an answer once hangUp is closed.
func (g *gate) postAndHangUp(path string, body any, hangUp <-chan struct{}) {
	g.t.Helper()
	ctx, cancel := context.WithCancel(g.t.Context())
	defer cancel()
	go func() {
		select {
		case <-hangUp:
			cancel()
		case <-ctx.Done():
		}
	}()
	if answer, err := g.client.Try(ctx, http.MethodPost, path, body); ctx.Err() == nil {
		g.t.Fatalf("the request ended before the client hung up: %v, %v", answer, err)
	}
}

// A source is a queue or a subscription, as the path that its routes hang from.
type source string

var lastName atomic.Int64

func uniqueName(prefix string) string { return fmt.Sprintf("%s-%d", prefix, lastName.Add(1)) }

func queue(name string) source { return source("/v1/queues/" + name) }
func newQueue() source         { return queue(uniqueName("queue")) }

func (s source) name() string             { return string(s[strings.LastIndex(string(s), "/")+1:]) }
func (s source) path(route string) string { return string(s) + "/" + route }
func (s source) deadLetters() source      { return s + ".dlq" }

func of(d delivery, route string) string { return "/v1/deliveries/" + d.ID + "/" + route }

func (g *gate) send(to source, body string) (messageID string) {
	g.t.Helper()
	return g.post(to.path("messages"), body).MessageID(g.t, http.StatusOK)
}

// receive waits for one delivery. Each query is a further name=value.
func (g *gate) receive(from source, query ...string) delivery {
	g.t.Helper()
	deliveries := g.post(from.path(strings.Join(append([]string{"receive?wait=60s"}, query...), "&")), nil).Deliveries(g.t)
	if len(deliveries) != 1 {
		g.t.Fatalf("got %d deliveries from %s, want 1", len(deliveries), from)
	}
	return deliveries[0]
}

// leased sends a message to a new queue, and receives it.
func (g *gate) leased(body string, query ...string) (source, delivery) {
	g.t.Helper()
	in := newQueue()
	g.send(in, body)
	return in, g.receive(in, query...)
}

// receiveMany leases exactly n messages.
func (g *gate) receiveMany(from source, n int) []delivery {
	g.t.Helper()
	var all []delivery
	for len(all) < n {
		batch := g.post(from.path(fmt.Sprintf("receive?wait=60s&lease=5m&max=%d", min(500, n-len(all)))), nil).Deliveries(g.t)
		if len(batch) == 0 {
			g.t.Fatalf("got %d of %d deliveries from %s: %.20q", len(all), n, from, bodies(all[:min(len(all), 10)]))
		}
		all = append(all, batch...)
	}
	return all
}

// consume receives and acks exactly n messages.
func (g *gate) consume(from source, n int) []delivery {
	g.t.Helper()
	var all []delivery
	for len(all) < n {
		batch := g.post(from.path(fmt.Sprintf("receive?wait=60s&max=%d", min(500, n-len(all)))), nil).Deliveries(g.t)
		if len(batch) == 0 {
			g.t.Fatalf("got %d of %d messages from %s: %.20q", len(all), n, from, bodies(all[:min(len(all), 10)]))
		}
		g.ackAll(batch)
		all = append(all, batch...)
	}
	return all
}

func (g *gate) ack(d delivery) delivery {
	g.t.Helper()
	return g.post(of(d, "ack"), nil).Delivery(g.t, http.StatusOK)
}

func (g *gate) ackAll(deliveries []delivery) {
	g.t.Helper()
	operations := make([]object, len(deliveries))
	for i, d := range deliveries {
		operations[i] = ackOp(d)
	}
	g.run(operations...).Want(g.t, http.StatusOK)
}

// wantNothing checks that a source has nothing on offer.
func (g *gate) wantNothing(from source) {
	g.t.Helper()
	if got := g.post(from.path("receive?max=10"), nil).Deliveries(g.t); len(got) > 0 {
		g.t.Fatalf("%s should have nothing on offer, but has %.40q", from, bodies(got))
	}
}

// wantContents consumes a queue, which must offer exactly these bodies, in any order. A marker is sent
// behind them, so that a slow broker cannot pass for an empty queue.
func (g *gate) wantContents(q source, want ...string) {
	g.t.Helper()
	const marker = "the end"
	g.send(q, marker)
	want = append(slices.Clone(want), marker)
	wantSameSet(g.t, string(q), bodies(g.consume(q, len(want))), want)
	g.wantNothing(q)
}

func (g *gate) look(d delivery) delivery {
	g.t.Helper()
	return g.get("/v1/deliveries/"+d.ID).Delivery(g.t, http.StatusOK)
}

// wantState checks a row of the delivery state table.
func (g *gate) wantState(d delivery, state string, acknowledged bool) {
	g.t.Helper()
	wantRow(g.t, g.look(d), state, acknowledged)
}

func (g *gate) awaitExpiry(d delivery) {
	g.t.Helper()
	gatewaytest.Eventually(g.t, "the delivery has expired", func() bool { return g.look(d).State == "EXPIRED" })
}

func wantRow(t *testing.T, d delivery, state string, acknowledged bool) {
	t.Helper()
	if d.State != state || d.Acknowledged != acknowledged {
		t.Fatalf("the delivery is %s with acknowledged=%t, want %s with %t", d.State, d.Acknowledged, state, acknowledged)
	}
}

func ackOp(d delivery) object  { return object{"op": "ack", "delivery": d.ID} }
func nackOp(d delivery) object { return object{"op": "nack", "delivery": d.ID} }

func sendOp(to source, body string) object {
	return object{"op": "send", "queue": to.name(), "body": body}
}

func operations(list ...object) object { return object{"operations": list} }

// A txn is a transaction's id.
type txn string

func (tx txn) path(route ...string) string {
	return strings.Join(append([]string{"/v1/transactions", string(tx)}, route...), "/")
}

func (tx txn) query() string { return "transaction=" + string(tx) }

// begin opens a transaction with those operations queued.
func (g *gate) begin(list ...object) txn {
	g.t.Helper()
	if len(list) == 0 {
		return g.beginWith(object{})
	}
	return g.beginWith(operations(list...))
}

func (g *gate) beginWith(request object) txn {
	g.t.Helper()
	return txn(g.post("/v1/transactions", request).Transaction(g.t, http.StatusCreated).ID)
}

// run makes a whole transaction in one request.
func (g *gate) run(list ...object) *response {
	g.t.Helper()
	return g.post("/v1/transactions", object{"commit": true, "operations": list})
}

func (g *gate) commit(tx txn) *response {
	g.t.Helper()
	return g.post(tx.path("commit"), nil)
}

func (g *gate) abort(tx txn) *response {
	g.t.Helper()
	return g.client.Delete(g.t, tx.path())
}

func (g *gate) inspect(tx txn) gatewaytest.Transaction {
	g.t.Helper()
	return g.get(tx.path()).Transaction(g.t, http.StatusOK)
}

func (g *gate) wantCommitted(answer *response) gatewaytest.Transaction {
	g.t.Helper()
	committed := answer.Transaction(g.t, http.StatusOK)
	wantEqual(g.t, "the transaction's state", committed.State, "COMMITTED")
	return committed
}

// wantFailure checks a problem, the transaction in it, and that asking again gives the same state.
func (g *gate) wantFailure(answer *response, status int, code, state string) gatewaytest.Problem {
	g.t.Helper()
	problem := answer.Problem(g.t, status, code)
	if problem.Transaction == nil || problem.Transaction.State != state {
		g.t.Fatalf("want a transaction that is %s, but %s", state, answer)
	}
	if state != "OPEN" && state != "COMMITTING" && state != "COMMITTED" && problem.Transaction.Reason == "" {
		g.t.Errorf("want a reason why it is %s, but %s", state, answer)
	}
	wantEqual(g.t, "the state when asked again", g.inspect(txn(problem.Transaction.ID)).State, state)
	return problem
}

// fill sends n numbered messages, and returns their bodies. Each message's id is its body.
func (g *gate) fill(destinationField, name string, n int) []string {
	g.t.Helper()
	sent := make([]string, n)
	sends := make([]object, n)
	for i := range n {
		sent[i] = uniqueName("message")
		sends[i] = object{"op": "send", destinationField: name, "body": sent[i], "message_id": sent[i]}
	}
	for batch := range slices.Chunk(sends, 250) {
		g.wantCommitted(g.run(batch...))
	}
	return sent
}

func bodies(deliveries []delivery) []string {
	texts := make([]string, len(deliveries))
	for i, d := range deliveries {
		texts[i] = d.Text()
	}
	return texts
}

func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %.400s, want %.400s", what, fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
	}
}

func wantSameSet(t *testing.T, what string, got, want []string) {
	t.Helper()
	wantEqual(t, what, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
}

// startKeepingOrder starts a gateway that keeps what it has fetched ahead for a slow test. Given back, that could return
// in any order. A cluster must give it back, since the next request goes to another gateway.
func (on target) startKeepingOrder(t *testing.T) *gate {
	if on.cluster() {
		return on.start(t)
	}
	return on.start(t, "--idle-time", "10m")
}

// wantOrder checks what one receiver got in batches. Their order is promised only by some brokers, and by one gateway.
func (on target) wantOrder(t *testing.T, what string, got, want []string) {
	t.Helper()
	if (on.amqp() || on.artemis() || on.embedded()) && !on.cluster() {
		wantEqual(t, what, got, want)
	} else {
		wantSameSet(t, what, got, want)
	}
}

func wantMention(t *testing.T, text, word string) {
	t.Helper()
	if !strings.Contains(strings.ToLower(text), strings.ToLower(word)) {
		t.Errorf("%q should mention %q", text, word)
	}
}

func wantBlame(t *testing.T, problem gatewaytest.Problem, index int) {
	t.Helper()
	if problem.Operation == nil || *problem.Operation != index {
		t.Errorf("%q should blame operation %d", problem.Detail, index)
	}
}
