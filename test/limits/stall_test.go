package limits

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/need"
	"stompgate/test/faults/witness"
)

// startEmbedded is enough here, since a client stalls in front of the gateway and no dialect sees it.
func startEmbedded(t *testing.T, clientTimeout string) (gateway *gatewaytest.Process, queue func(name string) witness.Queue) {
	need.Broker(t, need.Embedded)
	address := need.Address(t)
	gateway = gatewaytest.StartProcess(t, "--embedded-listen", address, "--client-timeout", clientTimeout)
	return gateway, func(name string) witness.Queue { return witness.Queue{Broker: address, Name: name} }
}

// These come to more than the kernel will buffer for a client that does not read.
const bigMessages, bigMessageBytes = 15, miB - kiB

// stallReading asks for the big messages, and stops reading once the answer has begun.
func stallReading(t *testing.T, gateway *gatewaytest.Process, q witness.Queue) {
	if err := q.Fill(0, bigMessages, bodiesOf(bigMessageBytes)); err != nil {
		t.Fatal(err)
	}
	// An answer has only what the gateway has fetched by then. So fetch them all, and give them back.
	gateway.Post(t, "/v1/transactions", object{"id": "fetch"}).Want(t, http.StatusCreated)
	receive := fmt.Sprintf("/v1/queues/%s/receive?wait=30s&lease=15m&max=%d", q.Name, bigMessages)
	for fetched := 0; fetched < bigMessages; {
		fetched += len(gateway.Post(t, receive+"&transaction=fetch", nil).Deliveries(t))
	}
	gateway.Delete(t, "/v1/transactions/fetch?release=true").Want(t, http.StatusOK)

	reader := connect(t, gateway, postHead(receive, "Content-Length: 0"))
	if tcp, ok := reader.Conn.(*net.TCPConn); ok {
		_ = tcp.SetReadBuffer(64 * kiB)
	}
	_ = reader.SetReadDeadline(time.Now().Add(gatewaytest.Patience))
	if _, err := reader.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
}

// stallWriting promises the largest body that is allowed, and sends a little of it.
func stallWriting(t *testing.T, gateway *gatewaytest.Process, path string) socket {
	return connect(t, gateway, postHead(path, fmt.Sprint("Content-Length: ", miB))+strings.Repeat(".", kiB))
}

const halfAHead = "POST /v1/queues/work/messages HTTP/1.1\r\nHost: 127."

func TestStalledClientsHoldUpNobody(t *testing.T) {
	t.Parallel()
	gateway, queue := startEmbedded(t, "15m") // so they are all still there at the end
	stallReading(t, gateway, queue("work"))
	gateway.Post(t, "/v1/transactions", object{"id": "shared"}).Want(t, http.StatusCreated)
	stallWriting(t, gateway, "/v1/queues/done/messages?transaction=shared")
	// Together these promise more than --max-held-bytes.
	for range 300 {
		stallWriting(t, gateway, "/v1/queues/done/messages")
		connect(t, gateway, halfAHead)
	}

	const relays = 20
	body := strings.Repeat(".", 100*kiB)
	for range relays {
		gateway.Post(t, "/v1/queues/work/messages", body).Want(t, http.StatusOK)
		got := gateway.Post(t, "/v1/queues/work/receive?wait=60s", nil).Deliveries(t)
		if len(got) != 1 || got[0].Text() != body {
			t.Fatalf("want the message just sent, got %d deliveries", len(got))
		}
		gateway.Post(t, "/v1/transactions", object{"commit": true, "operations": []object{
			{"op": "ack", "delivery": got[0].ID}, {"op": "send", "queue": "done", "copy": got[0].ID},
		}}).Want(t, http.StatusOK)
	}
	gateway.Delete(t, "/v1/transactions/shared").Want(t, http.StatusOK)
	wantLength(t, queue("done"), relays)
}

func TestStalledClientsAreDroppedWithNothingHalfDone(t *testing.T) {
	t.Parallel()
	gateway, queue := startEmbedded(t, "3s")
	stallReading(t, gateway, queue("work"))
	gateway.Post(t, "/v1/transactions", object{"id": "partial"}).Want(t, http.StatusCreated)
	gateway.Post(t, "/v1/queues/done/messages?transaction=partial", "first half").Want(t, http.StatusAccepted)
	silent := connect(t, gateway, halfAHead)

	for _, upload := range []socket{
		stallWriting(t, gateway, "/v1/queues/done/messages"),
		stallWriting(t, gateway, "/v1/queues/done/messages?transaction=partial"),
	} {
		if status := upload.status(); status != http.StatusRequestTimeout {
			t.Errorf("want 408 for a stalled upload, got %d", status)
		}
	}
	gateway.Post(t, "/v1/transactions/partial/commit", nil).Problem(t, http.StatusConflict, "transaction_incomplete")
	_ = silent.SetReadDeadline(time.Now().Add(gatewaytest.Patience))
	if _, err := io.ReadAll(silent); err != nil {
		t.Errorf("want a client with half a head hung up on, got %v", err)
	}

	// The stalled reader's leases had 15 minutes to run, and it never had the messages.
	returned := 0
	gatewaytest.Eventually(t, "the stalled reader's messages come back", func() bool {
		for _, d := range gateway.Post(t, "/v1/queues/work/receive?wait=1s&lease=15m", nil).Deliveries(t) {
			if returned++; d.Attempt != 1 {
				t.Errorf("a message that nobody got is at attempt %d", d.Attempt)
			}
		}
		return returned == bigMessages
	})
	wantLength(t, queue("done"), 0)
}
