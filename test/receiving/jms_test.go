package receiving

import (
	"net/http"
	"testing"
)

const (
	persistent, transient = true, false
	// noBody matches the detail of a refusal that names the cause.
	noBody = `body|MapMessage`
)

type jmsTest func(s *scene, j *java, jmsType string)

func TestJMSMessagesAreNeverReplacedByLess(t *testing.T) {
	where(t, target.activeMQ, func(s *scene) {
		j := s.startJava()
		run := func(jmsTypes []string, tests map[string]jmsTest) {
			for _, jmsType := range jmsTypes {
				for name, test := range tests {
					s.Run(jmsType+"/"+name, func(t *testing.T) { test(newScene(t, s.target), j, jmsType) })
				}
			}
		}
		// STOMP delivers these three with no body.
		run([]string{"MapMessage", "ObjectMessage", "StreamMessage"}, map[string]jmsTest{
			"says that its body is unavailable":       testBodyIsUnavailable,
			"is not copied":                           testCopyIsRefused,
			"is not moved":                            testMoveIsRefused,
			"is rejected to the broker if persistent": testRejectedToTheBroker,
			"is set aside if not persistent":          testRejectionIsRefused,
		})
		run([]string{"TextMessage", "BytesMessage"}, map[string]jmsTest{
			"keeps its type in a copy":        testCopyKeepsTheType,
			"keeps its type in a move":        testMoveKeepsTheType,
			"keeps its type as a dead letter": testDeadLetterKeepsTheType,
		})
	})
}

func testBodyIsUnavailable(s *scene, j *java, jmsType string) {
	d := s.gateway().receiveOne(j.queueWith(s, jmsType, persistent))
	wantEqual(s.T, "body_unavailable", d.BodyUnavailable, true)
}

func testCopyIsRefused(s *scene, j *java, jmsType string) {
	q, g := j.queueWith(s, jmsType, persistent), s.gateway()
	wantUnsupported(s.T, g.forward(g.receiveOne(q), s.queue()), noBody)
	g.stop()
	j.wantIn(s, q, q, jmsType)
}

func testMoveIsRefused(s *scene, j *java, jmsType string) {
	q, g := j.queueWith(s, jmsType, persistent), s.gateway()
	wantUnsupported(s.T, g.moveSome(q, s.queue()), noBody)
	g.stop()
	j.wantIn(s, q, q, jmsType)
}

func testRejectedToTheBroker(s *scene, j *java, jmsType string) {
	q, g := j.queueWith(s, jmsType, persistent), s.gateway()
	wantEqual(s.T, "the state", g.reject(g.receiveOne(q)).Delivery(s.T, http.StatusOK).State, "REJECTED")
	j.wantIn(s, activeMQDeadLetters, q, jmsType)

	for _, empty := range []source{q, q.deadLetters()} {
		g.send(empty, "the end")
		wantEqual(s.T, "the first message in "+empty.name, g.receiveOne(empty).Text(), "the end")
	}
}

// ActiveMQ destroys a message that is not persistent, where it would dead-letter one that is.
func testRejectionIsRefused(s *scene, j *java, jmsType string) {
	q, g := j.queueWith(s, jmsType, transient), s.gateway()
	wantUnsupported(s.T, g.reject(g.receiveOne(q)), noBody+"|persistent")
	for _, body := range numbered("next", 2) {
		g.send(q, body)
		wantBodies(s.T, g.consume(q, 1, 1), body)
		pause()
	}
	g.stop()
	j.wantIn(s, q, q, jmsType)
}

func testCopyKeepsTheType(s *scene, j *java, jmsType string) {
	q, out, g := j.queueWith(s, jmsType, persistent), s.queue(), s.gateway()
	d := g.receiveOne(q)
	wantEqual(s.T, "body_unavailable", d.BodyUnavailable, false)
	g.forward(d, out).Want(s.T, http.StatusOK)
	j.wantIn(s, out, q, jmsType)
}

func testMoveKeepsTheType(s *scene, j *java, jmsType string) {
	q, out := j.queueWith(s, jmsType, persistent), s.queue()
	wantEqual(s.T, "the number moved", moved(s.T, s.gateway().moveSome(q, out)), 1)
	j.wantIn(s, out, q, jmsType)
}

func testDeadLetterKeepsTheType(s *scene, j *java, jmsType string) {
	q, g := j.queueWith(s, jmsType, persistent), s.gateway()
	g.reject(g.receiveOne(q)).Want(s.T, http.StatusOK)
	j.wantIn(s, q.deadLetters(), q, jmsType)
}
