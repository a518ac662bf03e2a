package topology

import (
	"net/http"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestADeletedQueueIsMadeAgainForASend(t *testing.T) {
	each(t, overAMQP, func(s *scene) {
		out, other := s.name("out"), s.name("other")
		s.commit(sendTo(out, "before"), sendTo(other, "before"))

		s.native.remove(out)
		s.commit(ack(s.input()), sendTo(out, "alone"))
		s.native.wantOnly(out, "alone")

		// Only what came back is sent again.
		s.native.remove(out)
		s.commit(ack(s.input()), sendTo(out, "first"), sendTo(other, "once"), sendTo(out, "second"))
		s.native.wantOnly(out, "first", "second")
		s.native.wantOnly(other, "before", "once")
	})
}

func TestADeletedDeadLetterQueueIsMadeAgain(t *testing.T) {
	each(t, overAMQP, func(s *scene) {
		queue := s.name("mail")
		s.send(queue, "before", "after")
		s.settle(s.next(queue), "nack?requeue=false")
		s.native.remove(queue + ".dlq")
		s.equal("the state", s.settle(s.next(queue), "nack?requeue=false"), "REJECTED")
		s.native.wantOnly(queue+".dlq", "after")
	})
}

func TestNoCreateQueuesLeavesAQueueToItsOwner(t *testing.T) {
	each(t, everyRabbit, func(s *scene) {
		queue := s.name("orders")
		s.mentions(s.gateway.Post(s, queuePath(queue)+"/receive", nil).Problem(s, http.StatusNotFound, "queue_not_found"), queue)
		s.gateway.Post(s, queuePath(queue)+"/messages", "early").Problem(s, http.StatusNotFound, "queue_not_found")

		// This would fail if the gateway had made the queue.
		s.native.declare("orders", amqp.Table{"x-max-length": int32(100)})
		s.send(queue, "late")
		s.equal("the message", s.next(queue).Text(), "late")
	}, "--no-create-queues")
}

var canTellMissing = slices.Concat(embedded, bothDrivers)

// provide makes a queue as its owner would.
func (s *scene) provide(stem string) string {
	s.Helper()
	if s.native != nil {
		return s.native.declare(stem, nil)
	}
	s.tryCreate(s.name(stem), nil).Want(s, http.StatusOK)
	return s.name(stem)
}

func TestNoCreateQueuesHoldsOnEveryRoute(t *testing.T) {
	each(t, canTellMissing, func(s *scene) {
		missing, in, out := s.name("missing"), s.provide("in"), s.provide("out")
		s.gateway.Post(s, queuePath(missing)+"/receive?wait=20s", nil).Problem(s, http.StatusNotFound, "queue_not_found")
		s.gateway.Post(s, queuePath(missing)+"/next", nil).Problem(s, http.StatusNotFound, "queue_not_found")
		s.gateway.Get(s, queuePath(missing)+"/stream").Problem(s, http.StatusNotFound, "queue_not_found")
		s.gateway.Post(s, queuePath(missing)+"/move?to="+out, nil).Problem(s, http.StatusNotFound, "queue_not_found")

		s.send(in, "input")
		s.tryMoveSome(in, missing).Problem(s, http.StatusNotFound, "queue_not_found")
		order := s.next(in)
		problem := s.tryCommit(ack(order), sendTo(out, "early"), sendTo(missing, "lost")).Problem(s, http.StatusNotFound, "queue_not_found")
		s.blames(problem, 2, "ABORTED")
		s.wantLeased(order)
		s.wantOnly(out)
		s.wantMissing(missing)
	}, "--no-create-queues")
}

func TestNoCreateQueuesStillMakesDeadLetterQueuesAndSubscriptions(t *testing.T) {
	each(t, canTellMissing, func(s *scene) {
		queue := s.provide("mail")
		s.send(queue, "bad")
		s.settle(s.next(queue), "nack?requeue=false")
		s.equal("the dead letter", s.next(queue+".dlq").Text(), "bad")

		topic := "/v1/topics/" + s.name("events")
		s.gateway.Put(s, topic+"/subscriptions/audit").Want(s, http.StatusOK)
		s.gateway.Post(s, topic+"/messages", "event").Want(s, http.StatusOK)
		s.equal("events", len(s.gateway.Post(s, topic+"/subscriptions/audit/receive?wait=60s", nil).Deliveries(s)), 1)
	}, "--no-create-queues")
}

func TestNoCreateQueuesNoticesADeletion(t *testing.T) {
	each(t, overAMQP, func(s *scene) {
		in, out := s.provide("in"), s.provide("out")
		s.send(in, "input")
		s.send(out, "before")
		order := s.next(in)
		s.native.remove(out)

		s.blames(s.tryCommit(ack(order), sendTo(out, "lost")).Problem(s, http.StatusNotFound, "queue_not_found"), 1, "ABORTED")
		s.wantMissing(out)
		s.stop()
		s.native.wantOnly(in, "input")
	}, "--no-create-queues")
}
