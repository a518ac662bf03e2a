package faults

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"stompgate/internal/testkit/gatewaytest"
)

const bystanders = 31

// badSend is a send that makes the plain translation lose its input or close the connection.
type badSend struct {
	name   string
	fields object
	// alone and amongGood are the statuses when it is the only send, and when it stands between two good ones.
	alone, amongGood int
	bodyBytes        int
}

func answered(status int, name string, fields object) badSend {
	return badSend{name: name, fields: fields, alone: status, amongGood: status}
}

// inexpressible lists what the gateway must refuse on every broker before it writes anything.
func inexpressible() []badSend {
	rows := []badSend{
		answered(http.StatusBadRequest, "no destination", object{"queue": nil}),
		answered(http.StatusBadRequest, "empty queue name", object{"queue": ""}),
		answered(http.StatusBadRequest, "priority abc", object{"priority": "abc"}),
		answered(http.StatusBadRequest, "ttl abc", object{"ttl": "abc"}),
		answered(http.StatusBadRequest, "ttl in the past", object{"ttl": "-1s"}),
		answered(http.StatusBadRequest, "empty header name", object{"headers": object{"": "x"}}),
		answered(http.StatusBadRequest, "long header name", object{"headers": object{strings.Repeat("n", 256): "x"}}),
		answered(http.StatusRequestEntityTooLarge, "long header line", object{"headers": object{"long": strings.Repeat("v", 10_241)}}),
	}
	for name := range strings.FieldsSeq(`expiration user-id priority message-id CC transaction amq-msg-type expires timestamp
		JMSXGroupSeq AMQ_SCHEDULED_DELAY AMQ_SCHEDULED_CRON transformation x-queue-type`) {
		rows = append(rows, answered(http.StatusBadRequest, "header "+name, object{"headers": object{name: "abc"}}))
	}
	return rows
}

func (r *rig) rabbitMQBadSends(t *testing.T) []badSend {
	// RabbitMQ stops at the first send that it refuses, and those before it are out.
	const refusedLate = http.StatusGatewayTimeout
	// Over AMQP the gateway finds most refusals by a rehearsal, and a nack names its send.
	denied, tooLarge, nacked := refusedLate, refusedLate, refusedLate
	if r.protocol == amqp {
		denied, tooLarge, nacked = http.StatusForbidden, http.StatusUnprocessableEntity, http.StatusUnprocessableEntity
	}
	full := r.fullQueue(t)
	missing := r.queue(freshName("open.missing"))
	withTTL, quorum := r.declare(t, object{"x-message-ttl": 3_600_000}), r.declare(t, object{"x-queue-type": "quorum"})
	r.others = append(r.others, missing, withTTL, quorum)
	return []badSend{
		{name: "no write permission", fields: object{"queue": nil, "topic": "closed"}, alone: http.StatusForbidden, amongGood: denied},
		// A name is only ever a queue's name, and this login may not create these.
		answered(http.StatusForbidden, "missing exchange", object{"queue": "/exchange/missing/key"}),
		answered(http.StatusForbidden, "unknown prefix", object{"queue": "/bad/x"}),
		answered(http.StatusForbidden, "missing queue that cannot be created", object{"queue": "closed.missing"}),
		answered(http.StatusBadRequest, "reserved queue name", object{"queue": "amq.missing"}),
		answered(http.StatusOK, "missing queue", object{"queue": missing.Name}),
		{name: "reject-publish", fields: object{"queue": full.Name}, alone: nacked, amongGood: refusedLate},
		{name: "over max_message_size", bodyBytes: 2 * rabbitMQMaxMessageBytes, alone: http.StatusUnprocessableEntity, amongGood: tooLarge},
		answered(http.StatusOK, "queue with a TTL", object{"queue": withTTL.Name}),
		answered(http.StatusOK, "quorum queue", object{"queue": quorum.Name}),
	}
}

func (r *rig) activeMQBadSends() []badSend {
	return []badSend{
		answered(http.StatusForbidden, "no write permission", object{"queue": "closed.x"}),
		answered(http.StatusForbidden, "unknown prefix", object{"queue": "/bad/x"}), // a queue of that name, which is not open
		answered(http.StatusBadRequest, "composite", object{"queue": r.target.Name + ",closed.x"}),
		answered(http.StatusBadRequest, "wildcard", object{"queue": "open.>"}),
		answered(http.StatusBadRequest, "header line that grows when escaped", object{"headers": object{"long": strings.Repeat(":", 6000)}}),
	}
}

func (r *rig) artemisBadSends() []badSend {
	missing, headers := r.queue(freshName("open.missing")), object{}
	r.others = append(r.others, missing)
	for name := range strings.FieldsSeq("a b c d e f g") {
		headers[name] = strings.Repeat("v", 8000)
	}
	return []badSend{
		answered(http.StatusForbidden, "no write permission", object{"queue": "closed.x"}),
		answered(http.StatusForbidden, "no write permission on a topic", object{"queue": nil, "topic": "closed"}),
		answered(http.StatusBadRequest, "address and queue", object{"queue": r.target.Name + "::closed.x"}),
		answered(http.StatusBadRequest, "wildcard", object{"queue": "open.#"}),
		answered(http.StatusBadRequest, "management address", object{"queue": "activemq.management"}),
		answered(http.StatusBadRequest, "headers too large to store", object{"headers": headers}),
		answered(http.StatusOK, "missing queue", object{"queue": missing.Name}),
	}
}

// ballast accounts for one message that a test itself puts in a queue.
func (r *rig) ballast() output {
	id := freshName("ballast-")
	r.book.record(entry{id: id, sends: 1, told: committed})
	return output{id, 0, noInput}
}

func TestFailingSends(t *testing.T) {
	t.Parallel()
	runOn(t, shortOr(andAMQP(everySTOMP, amqp4Classic, amqp3Quorum), rabbitMQ4Quorum, activeMQ, amqp4Classic), func(t *testing.T, s setup) {
		t.Parallel()
		r := newBareRig(t, s, sharedBroker(t, s.kind))
		r.startGateway(t, limitedName, limitedPassword)
		var rows []badSend
		switch {
		case s.kind.IsRabbitMQ():
			rows = r.rabbitMQBadSends(t)
		case s.kind.IsActiveMQ():
			rows = r.activeMQBadSends()
		default:
			rows = r.artemisBadSends()
		}
		var survivors []gatewaytest.Delivery
		for _, row := range append(rows, inexpressible()...) {
			t.Run(row.name, func(t *testing.T) {
				survivors = append(survivors, r.tryAmongBystanders(t, row.alone, row.addAlone(r))...)
				survivors = append(survivors, r.tryAmongBystanders(t, row.amongGood, row.addAmongGood(r))...)
			})
		}
		t.Run("unknown delivery", func(t *testing.T) {
			survivors = append(survivors, r.tryAmongBystanders(t, http.StatusGone, func(w *work, input int) {
				w.send(input, object{"queue": r.target.Name})
				w.operations = append(w.operations, object{"op": "ack", "delivery": "no-such-delivery"})
			})...)
		})
		t.Run("nack in a transaction", func(t *testing.T) {
			r.fill(t, 1)
			nacked := r.lease(t, 1)[0]
			r.tryAmongBystanders(t, http.StatusOK, func(w *work, input int) {
				w.send(input, object{"queue": r.target.Name})
				w.operations = append(w.operations, object{"op": "nack", "delivery": nacked.ID, "requeue": false})
			})
			survivors = append(survivors, nacked)
		})

		r.audit(t)
		for _, d := range survivors {
			if r.found.leftOver[numberOf(d)] != 1 {
				t.Errorf("input %d is left over %d times, want once", numberOf(d), r.found.leftOver[numberOf(d)])
			}
		}
	})
}

func (row badSend) addAlone(r *rig) func(*work, int) {
	return func(w *work, input int) {
		w.bodyBytes = max(w.bodyBytes, row.bodyBytes)
		w.send(input, object{"queue": r.target.Name})
		w.bodyBytes = r.bodyBytes
		operation := w.operations[len(w.operations)-1]
		for name, value := range row.fields {
			if operation[name] = value; value == nil {
				delete(operation, name)
			}
		}
	}
}

func (row badSend) addAmongGood(r *rig) func(*work, int) {
	return func(w *work, input int) {
		w.send(input, object{"queue": r.target.Name})
		row.addAlone(r)(w, input)
		w.send(input, object{"queue": r.target.Name})
	}
}

// tryAmongBystanders commits an ack with whatever add adds, while other clients hold leases on the same queue.
// Half of them commit at the same moment, so that they can share its group, and half afterwards.
// It returns the input if that was not consumed.
func (r *rig) tryAmongBystanders(t *testing.T, status int, add func(w *work, input int)) []gatewaytest.Delivery {
	r.fill(t, 1+bystanders)
	held := r.lease(t, 1+bystanders)
	input, during, after := held[0], held[1:1+bystanders/2], held[1+bystanders/2:]
	w := r.newWork("bad").ack(input)
	add(w, numberOf(input))

	var clients sync.WaitGroup
	relayEach := func(deliveries []gatewaytest.Delivery) {
		for _, d := range deliveries {
			clients.Go(func() { r.mustCommit(t, r.relay("bystander", d)) })
		}
	}
	relayEach(during[:len(during)/2])
	pending := r.commitLater(t, w)
	relayEach(during[len(during)/2:])
	a := <-pending
	relayEach(after)
	clients.Wait()

	if a.Status != status {
		t.Errorf("want %d, but %s", status, a)
	}
	if a.told() == committed {
		return nil
	}
	if state := r.stateOf(t, input); state != "RECEIVED" {
		t.Errorf("the input is %s after %s", state, a)
	}
	return []gatewaytest.Delivery{input}
}

// Another client can write a header's colons bare, and the gateway cannot.
func TestAHeaderTooLongToSendBackDoesNotKeepItsMessageFromTheDeadLetterQueue(t *testing.T) {
	t.Parallel()
	runOn(t, eachActiveMQ, testLongHeader)
}

func testLongHeader(t *testing.T, s setup) {
	r := newRig(t, s)
	r.fill(t, 1)
	bystander := r.lease(t, 1)[0]
	r.source.Arguments = []string{"long:" + strings.Repeat(":", 6000)}
	r.fill(t, 1)
	r.source.Arguments = nil
	long := r.lease(t, 1)[0]
	if len(long.Headers["long"]) != 6000 {
		t.Fatalf("the header arrived with %d bytes", len(long.Headers["long"]))
	}
	if state := r.gateway.Post(t, "/v1/deliveries/"+long.ID+"/nack?requeue=false", nil).Delivery(t, http.StatusOK).State; state != "REJECTED" {
		t.Errorf("it is %s, want REJECTED", state)
	}
	r.mustCommit(t, r.relay("bystander", bystander))
	r.audit(t)
}
