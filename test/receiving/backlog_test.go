package receiving

import (
	"net/http"
	"slices"
	"testing"

	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/linkproxy"
)

// slowLink is 16 Mbit/s, at which a megabyte takes longer than a receive that does not wait gives the broker.
const slowLink = 2_000_000

func TestPlainReceiveGetsALargeMessageOverASlowLink(t *testing.T) {
	alone(t, anywhere, func(s *scene) {
		large := padded(1_000_000, "on a new connection", "on an open one")
		q := s.source(large...)
		g, proxy := s.proxiedGateway()
		proxy.Throttle(slowLink)

		for _, body := range large {
			wantBodies(s.T, g.post(q.path("/receive"), nil).Deliveries(s.T), body)
		}
	})
}

// An occasional receiver that was turned away would never get it, since it goes back when nobody waits.
func TestReceiveWaitsPastTheCommitTimeoutForAMessageThatKeepsArriving(t *testing.T) {
	where(t, anywhere, func(s *scene) {
		q := s.source("opens the connection")
		g, proxy := s.proxiedGateway("--commit-timeout", "5s")
		g.receiveOne(q)
		proxy.Throttle(125_000)
		large := padded(1_000_000, "takes 8 s")
		s.publish(q, large...)

		var got []delivery
		eventually(s.T, "the message has come", func() bool {
			got = g.post(q.path("/receive?wait=500ms"), nil).Deliveries(s.T)
			return len(got) > 0
		})
		wantBodies(s.T, got, large...)
	})
}

func TestFirstMoveTakesALargeMessageOverASlowLink(t *testing.T) {
	alone(t, target.ofQueues, func(s *scene) {
		large := padded(1_000_000, "large")
		from, to := s.queue(large...), s.queue()
		g, proxy := s.proxiedGateway()
		proxy.Throttle(slowLink)

		wantEqual(s.T, "the number moved", moved(s.T, g.move(from, to)), 1)
		s.witness(to).await(large...)
	})
}

// Only the first subscription to such a queue gets messages, so a second one adds no credit.
func (s *scene) singleConsumerQueue(bodies ...string) source {
	s.Helper()
	q := s.declare(queueNamed(uniqueName()), object{"x-single-active-consumer": true})
	s.publish(q, bodies...)
	return q
}

func TestBatchesGrowOnASingleActiveConsumerQueue(t *testing.T) {
	alone(t, target.rabbitMQ, func(s *scene) {
		sent := numbered("m", 40)
		q, g := s.singleConsumerQueue(sent...), s.gateway()
		got := g.consume(q, 1, 1)

		var sizes []int
		got = append(got, g.gather(q, len(sent)-1, 10, func(batch ...delivery) {
			sizes = append(sizes, len(batch))
			g.ack(batch...)
		})...)
		// An answer need not wait to be full, so not every one is.
		if !slices.Contains(sizes, 10) {
			s.Errorf("receives with max=10 got batches of %v", sizes)
		}
		wantBodies(s.T, got, sent...)
	})
}

// The cautious dialect takes a subscription for each message there, so one message fills the first and leaves the rest
// empty. A new connection could do no better, and a broker that is always this late would never get a message through.
func TestALateMessageDoesNotMakeItsConnectionLookStuck(t *testing.T) {
	where(t, func(on target) bool { return on.artemis() && on.ofQueues() }, func(s *scene) {
		g, proxy := s.proxiedGateway("--dialect", "cautious")
		q := queueNamed(uniqueName())
		g.send(q, "late")
		late := proxy.At(gatewaytest.IsDelivery, linkproxy.Hold)
		go func() {
			defer late.Release()
			select {
			case <-late.Sprung():
				pause()
			case <-s.Context().Done():
			}
		}()

		wantBodies(s.T, g.receive(q, 10), "late")
		wantEqual(s.T, "the broker's deliveries", len(proxy.Frames(gatewaytest.IsDelivery)), 1)
	})
}

// A stream gives every message to every subscription.
func TestRabbitMQStreamIsDeliveredOnceOrRefused(t *testing.T) {
	where(t, target.quorum, func(s *scene) {
		s.idleTime = forever
		q, g := s.declare(queueNamed(uniqueName()), object{"x-queue-type": "stream"}), s.gateway()
		bystander := g.receiveOne(s.queue("leased"))
		first := g.post(q.path("/receive"), nil)
		if first.Status != http.StatusOK || s.amqp() {
			wantUnsupported(s.T, first, "stream")
			g.ack(bystander) // over AMQP, a basic.get from a stream closes the connection that it is on
			return
		}

		workers := g.startPolls(q, q, q, q)
		sent := append(numbered("m", 5), "the end")
		for _, body := range sent {
			pause() // a subscription that the gateway adds starts at the next message
			s.publish(q, body)
		}
		var got []delivery
		for _, worker := range workers {
			got = append(got, worker.await(s.T).Deliveries(s.T)...)
		}
		g.ack(got...)
		for !slices.Contains(bodies(got), "the end") {
			got = append(got, g.consume(q, 1, 1)...)
		}
		wantBodies(s.T, append(got, g.post(q.path("/receive?max=10"), nil).Deliveries(s.T)...), sent...)
	})
}
