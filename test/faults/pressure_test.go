package faults

import (
	"bytes"
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/linkproxy"
	"stompgate/internal/testkit/need"
	"stompgate/internal/testkit/realbroker"
)

const (
	// shortCommitTimeout is waited out, but the healthy commits of the same gateway must meet it on a busy machine.
	shortCommitTimeout = 4 * time.Second
	// schedulingSlack is far below the default timeout, so an answer within it shows that the flag was obeyed.
	schedulingSlack = 10 * time.Second
)

func TestRabbitMQMemoryAlarm(t *testing.T) {
	runOn(t, shortOr(andAMQP([]setup{rabbitMQ4Classic, rabbitMQ4Quorum}), rabbitMQ4Classic, amqp4Quorum), func(t *testing.T, s setup) {
		const backlog = 300
		r := newRig(t, s, "--commit-timeout", shortCommitTimeout.String())
		r.fill(t, backlog)
		held := r.lease(t, 3)
		r.mustCommit(t, r.relay("before", held[0]))

		announced := r.watchFor(t, linkproxy.Command("connection.blocked"))
		clearAlarm := raiseMemoryAlarm(t, r.broker)
		// The broker stops reading a connection only after its first send, so that one may still get through.
		r.commit(t, r.newWork("first").send(noInput, object{"queue": r.target.Name}))
		blocked := []<-chan answer{
			r.commitLater(t, r.relay("blocked", held[1])),
			r.commitLater(t, r.newWork("blocked").send(noInput, object{"queue": r.target.Name}).send(noInput, object{"queue": r.target.Name})),
		}
		for _, pending := range blocked {
			wantTimedOut(t, pending)
		}
		if s.protocol == amqp { // which tells the gateway, so that it can keep a send unwritten
			gatewaytest.Eventually(t, "the broker says that the link is blocked", announced)
			r.commit(t, r.relay("unwritten", held[1])).Problem(t, http.StatusServiceUnavailable, "commit_interrupted")
		}
		r.mustCommit(t, r.newWork("ack").ack(held[2]))
		r.consume(t, backlog-len(held))

		clearAlarm()
		r.mustCommit(t, r.relay("after", held[1]))
		r.audit(t)
	})
}

func raiseMemoryAlarm(t *testing.T, broker *realbroker.Broker) (clearAlarm func()) {
	setWatermark := func(fraction string, wantAlarm bool) {
		if _, err := broker.Ctl(context.Background(), "set_vm_memory_high_watermark", fraction); err != nil {
			t.Fatal(err)
		}
		gatewaytest.Eventually(t, "the alarm follows the watermark", func() bool {
			return wantAlarm == (broker.Manage(context.Background(), http.MethodGet, "/api/health/checks/local-alarms", nil, nil) != nil)
		})
	}
	raised := true
	clearAlarm = func() {
		if raised {
			raised = false
			setWatermark("0.6", false)
		}
	}
	t.Cleanup(clearAlarm)
	setWatermark("0.000001", true)
	return clearAlarm
}

func wantTimedOut(t *testing.T, pending <-chan answer) {
	t.Helper()
	select {
	case a := <-pending:
		if a.code != "commit_interrupted" && a.code != "outcome_unknown" {
			t.Errorf("want a commit that ran out of time, but %s", a)
		}
	case <-time.After(shortCommitTimeout + schedulingSlack):
		t.Error("a blocked commit outlived --commit-timeout")
	}
}

// consume acknowledges count inputs, and sends nothing.
func (r *rig) consume(t *testing.T, count int) {
	t.Helper()
	for left := count; left > 0 && !t.Failed(); {
		w := r.newWork("consume")
		for _, d := range r.lease(t, min(left, 50)) {
			w.ack(d)
			left--
		}
		r.mustCommit(t, w)
	}
}

// sendUntilFull returns how many messages the queue took.
func (r *rig) sendUntilFull(t *testing.T, queue string) (stored int) {
	t.Helper()
	for r.commit(t, r.newWork("fill").send(noInput, object{"queue": queue})).told() == committed {
		if stored++; stored > 100 {
			t.Fatal("the queue never filled")
		}
	}
	return stored
}

func TestActiveMQFullQueue(t *testing.T) {
	t.Parallel()
	runOn(t, eachActiveMQ, testFullQueue)
}

func testFullQueue(t *testing.T, s setup) {
	t.Parallel()
	r := newRig(t, s, "--commit-timeout", shortCommitTimeout.String())
	small := r.queue(freshName(smallQueuePrefix))
	r.others, r.bodyBytes = append(r.others, small), 10_000
	toSmall := func(w *work, input int) *work { return w.send(input, object{"queue": small.Name}) }

	stored := r.sendUntilFull(t, small.Name)
	r.fill(t, 1)
	input := r.lease(t, 1)[0]
	blocked := []<-chan answer{
		r.commitLater(t, toSmall(r.newWork("relay").ack(input), numberOf(input))),
		r.commitLater(t, toSmall(toSmall(r.newWork("batch"), noInput), noInput)),
	}
	r.mustCommit(t, r.newWork("elsewhere").send(noInput, object{"queue": r.target.Name}))
	for _, pending := range blocked {
		wantTimedOut(t, pending)
	}

	// What is drained through the gateway is evidence too.
	gatewaytest.Eventually(t, "the full queue is drained", func() bool {
		for _, d := range r.gateway.Post(t, "/v1/queues/"+small.Name+"/receive?wait=1s&max=5", nil).Deliveries(t) {
			r.gateway.Post(t, "/v1/deliveries/"+d.ID+"/ack", nil).Want(t, http.StatusOK)
			r.found.add([]byte(d.Text()))
		}
		return len(r.found.outputs) >= stored
	})
	again := r.lease(t, 1)[0]
	r.mustCommit(t, toSmall(r.newWork("again").ack(again), numberOf(again)))
	r.audit(t)
}

// ActiveMQ keeps every message acknowledged in a transaction in its heap until the connection closes.
// These bodies come to 250 MB.
func TestActiveMQHeapIsNotExhausted(t *testing.T) {
	need.Long(t)
	t.Parallel()
	runOn(t, eachActiveMQ, testHeap)
}

func testHeap(t *testing.T, s setup) {
	const messages = 2500
	// Without a limit of their own, the caches of two long queues use up the broker's memory, and it blocks every sender.
	// It also does if its search for expired messages, every 30 s, reads 400 of these into a queue that has no consumer.
	options := realbroker.Options{HeapMiB: 160, ActiveMQPolicies: `<policyEntry queue=">" memoryLimit="16mb" expireMessagesPeriod="0"/>`}
	r := newBareRig(t, s, need.StartBroker(t, s.kind, options))
	r.bodyBytes = 100_000
	r.startGateway(t, realbroker.AdminName, realbroker.AdminPassword)
	r.fill(t, messages)
	for relayed := 0; relayed < messages && !t.Failed(); relayed++ {
		// A raw body, since checking this much JSON against the contract takes minutes under the race detector.
		next := r.gateway.Post(t, "/v1/queues/"+r.source.Name+"/next?wait=60s", nil).Want(t, http.StatusOK)
		label, _, _ := bytes.Cut(next.Body, []byte("."))
		d := gatewaytest.Delivery{ID: next.Header.Get("Delivery-Id"), Body: new(string(label))}
		if len(next.Body) != r.bodyBytes {
			t.Fatalf("an input has %d bytes", len(next.Body))
		}
		r.mustCommit(t, r.relay("heavy", d))
	}
	r.audit(t)
	if len(r.found.outputs) != messages {
		t.Errorf("%d outputs arrived, want %d", len(r.found.outputs), messages)
	}
	if strings.Contains(r.broker.Log(), "OutOfMemoryError") {
		t.Error("the broker ran out of heap")
	}
	if t.Failed() {
		t.Logf("the broker's log ends:\n%s", r.broker.LogTail())
	}
}
