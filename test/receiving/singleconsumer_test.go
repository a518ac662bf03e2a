package receiving

import "testing"

// A connection that stays open for a delayed message is still the queue's one active consumer, though it has no credit.
func TestDelayOnASingleActiveConsumerQueueHidesNothingFromAnotherCaller(t *testing.T) {
	where(t, target.rabbitMQ, func(s *scene) {
		q, g := s.singleConsumerQueue("delayed"), s.gateway("--auth", "broker")
		worker := g.as(admin)
		worker.delay(worker.receiveOne(q), forever)
		s.publish(q, "next")

		wantBodies(s.T, g.as(otherCaller).consume(q, 1, 1), "next")
	})
}
