package api

import (
	"bytes"
	"net/http"
	"path"
	"testing"
	"time"

	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/linkproxy"
)

var sendOf = gatewaytest.SendOf

// create is for a test that counts or traps the sends to a new queue. Over AMQP the first would come back, and be
// written again once the queue was there.
func (on target) create(g *gate, q source) {
	g.t.Helper()
	if on.amqp() {
		g.client.Put(g.t, string(q)).Want(g.t, http.StatusOK)
	}
}

// commitOf matches the frame at which the broker publishes body: the COMMIT that follows its SEND, or over AMQP the
// send itself.
func (on target) commitOf(body string) linkproxy.Match {
	if on.amqp() {
		return sendOf(body)
	}
	send, link := sendOf(body), 0
	return func(f linkproxy.Frame) bool {
		if send(f) {
			link = f.Link
		}
		return f.Command == "COMMIT" && f.Link == link
	}
}

// confirmationOf matches the broker's frame that tells the gateway that body is published: the last of the receipts that
// its SEND and COMMIT asked for, or over AMQP the confirm. Until it writes that frame, a broker whose link breaks may
// drop the message, though it has read all of it.
func (on target) confirmationOf(body string) linkproxy.Match {
	send, commit := sendOf(body), on.commitOf(body)
	link, committed, due := 0, false, map[string]bool{}
	return func(f linkproxy.Frame) bool {
		sends, commits := send(f), commit(f)
		if sends {
			link = f.Link
		}
		if f.Link != link { // each link numbers its own receipts
			return false
		}
		if committed = committed || commits; (sends || commits) && f.Headers["receipt"] != "" {
			due[f.Headers["receipt"]] = true
		}
		delete(due, f.Headers["receipt-id"])
		return committed && !f.FromClient && len(due) == 0 && (f.Command == "RECEIPT" || f.Command == "basic.ack")
	}
}

// preparationOf matches a frame of body's commit that publishes nothing yet: its SEND, or over AMQP the declaration of
// the new queue that it goes to.
func (on target) preparationOf(body string, to source) linkproxy.Match {
	if on.amqp() {
		return func(f linkproxy.Frame) bool { return f.Command == "queue.declare" && f.Headers["queue"] == to.name() }
	}
	return sendOf(body)
}

// propertyOf matches the head of an AMQP message for the broker, if one of its properties is that text.
func propertyOf(text string) linkproxy.Match {
	encoded := append([]byte{byte(len(text))}, text...)
	return func(f linkproxy.Frame) bool {
		return f.FromClient && f.Command == "header" && bytes.Contains(f.Body, encoded)
	}
}

// subscriptionTo matches the frame that asks the broker to deliver from q.
func subscriptionTo(q source) linkproxy.Match {
	return func(f linkproxy.Frame) bool {
		return f.Command == "SUBSCRIBE" && f.Headers["ack"] == "client-individual" && path.Base(f.Headers["destination"]) == q.name() ||
			f.Command == "basic.consume" && f.Headers["queue"] == q.name()
	}
}

func awaitTrap(t *testing.T, trap *linkproxy.Trap) {
	t.Helper()
	select {
	case <-trap.Sprung():
	case <-time.After(gatewaytest.Patience):
		t.Fatal("the frame that the test waits for never came")
	}
}
