package httpapi

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"stompgate/internal/message"
	"stompgate/internal/quota"
)

const sendPath = "/v1/queues/q/messages"

func impatient(a *API) { a.Bounds.ClientTimeout = time.Second }

func TestAHugeBodyIsRefusedBeforeItIsSent(t *testing.T) {
	g := startGateway(t, func(a *API) { a.Bounds.BodyBytes, a.Bounds.ClientTimeout = 100, time.Hour })
	g.dial(postHead("/v1/transactions", 1<<30)).reply().want(413)
	// net/http would wait for the whole of a body of this size, to keep the connection.
	g.dial(postHead(sendPath, 100_000)).reply().want(413)
}

func TestAChunkedBodyIsHeldToTheSameLimit(t *testing.T) {
	const limit = 10_000
	g := startGateway(t, func(a *API) { a.Bounds.BodyBytes = limit })
	chunk := func(size int) string {
		return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: test\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n", sendPath, size, strings.Repeat("x", size))
	}
	g.dial(chunk(limit + 1)).reply().want(413)
	g.dial(chunk(limit) + "0\r\n\r\n").reply().want(200)
	if got := g.post("/v1/queues/q/next?wait=30s", "").want(200).body; got != strings.Repeat("x", limit) {
		t.Errorf("got %d bytes back", len(got))
	}
}

func TestABodyThatBreaksOffSendsNothing(t *testing.T) {
	g := startGateway(t)
	client := g.dial(postHead(sendPath, 10) + "half")
	if err := client.Conn.(*net.TCPConn).CloseWrite(); err != nil {
		t.Fatal(err)
	}
	client.reply().want(400)
	g.post("/v1/queues/q/next", "").want(204)
}

func TestABodyTakesRoomOnlyAsItArrives(t *testing.T) {
	const size = 1 << 20
	pool := quota.New(size, 100)
	g := startGateway(t, func(a *API) { a.RequestBytes = pool })
	body := strings.Repeat("x", size)

	slow := g.dial(postHead(sendPath, size) + body[:5000])
	eventually(t, "the first bytes are counted", func() bool { return pool.Used() > 0 })
	if used := pool.Used(); used > 5000*bodyGrowth {
		t.Fatalf("5000 bytes have taken %d", used)
	}
	slow.write(body[5000 : size-1])
	eventually(t, "the pool is full", func() bool { return pool.Used() == size })

	g.dial(postHead(sendPath, 2*uncountedBodyBytes) + body[:uncountedBodyBytes]).reply().want(429)
	g.post(sendPath, "a small one needs no room").want(200)
	slow.write("x")
	slow.reply().want(200)
	if used := pool.Used(); used != 0 {
		t.Errorf("%d bytes were not given back", used)
	}
}

func TestABodyIsCountedUntilItsCommitEnds(t *testing.T) {
	const size = 100_000
	var whileSending atomic.Int64
	g := startGateway(t, func(a *API) {
		a.Stamp = func(context.Context, *message.Message) { whileSending.Store(a.RequestBytes.Used()) }
	})
	g.post(sendPath, strings.Repeat("x", size)).want(200)
	if during, after := whileSending.Load(), g.RequestBytes.Used(); during != size || after != 0 {
		t.Errorf("%d bytes were counted during the send, and %d after", during, after)
	}
}

func TestAStalledUploadIsDropped(t *testing.T) {
	g := startGateway(t, impatient)
	g.dial(postHead(sendPath, 1<<20) + strings.Repeat("x", 5000)).reply().want(408)
	if used := g.RequestBytes.Used(); used != 0 {
		t.Errorf("%d bytes were not given back", used)
	}
	if _, err := io.ReadAll(g.dial("POST /v1/queues/q/mess")); err != nil {
		t.Errorf("half a request line was not hung up on: %v", err)
	}
}

func TestALongPollOutlastsTheClientTimeout(t *testing.T) {
	g := startGateway(t, impatient)
	g.post("/v1/queues/q/next?wait=1500ms", "{}").want(204)
}

func TestWhatAStalledClientDoesNotTakeIsGivenBack(t *testing.T) {
	g := startGateway(t, impatient)
	// As JSON this is 6 MiB, more than the two sockets hold.
	g.post(sendPath, strings.Repeat("\x01", 1<<20)).want(200)
	stalled := g.dial("")
	if err := stalled.Conn.(*net.TCPConn).SetReadBuffer(4 << 10); err != nil {
		t.Fatal(err)
	}
	stalled.write(postHead("/v1/queues/q/receive?wait=30s&lease=15m", 0))
	if _, err := stalled.reader.Peek(1); err != nil {
		t.Fatal(err)
	}
	if attempt := g.post("/v1/queues/q/next?wait=50s", "").want(200).header.Get("Delivery-Attempt"); attempt != "1" {
		t.Errorf("an answer that never arrived has cost an attempt: now %s", attempt)
	}
}

func TestConnectionsPastTheBoundAreTurnedAway(t *testing.T) {
	g := startGateway(t, func(a *API) { a.Bounds.HTTPConnections = 1 })
	first := g.dial(postHead(sendPath, 0))
	first.reply().want(200)

	second := g.dial(postHead(sendPath, 0))
	second.reply().want(429)
	if _, err := second.reader.ReadByte(); err != io.EOF {
		t.Errorf("the second connection was not closed: %v", err)
	}
	g.dial("GET /healthz HTTP/1.1\r\nHost: test\r\n\r\n").reply().want(200)

	first.Close()
	eventually(t, "no connection is counted", func() bool { return g.connections.Load() == 0 })
	g.dial(postHead(sendPath, 0)).reply().want(200)
}

func TestGrowthCopiesLittleAndEndsExactly(t *testing.T) {
	for _, declared := range []int64{1, 4096, 4097, 65536, 100_000, 1<<20 + 1, 16 << 20} {
		var have, copied int64
		for have < declared {
			next := nextCapacity(have, declared, declared)
			if next <= have {
				t.Fatalf("%d: stuck at %d", declared, have)
			}
			have, copied = next, copied+have
		}
		if have != declared || copied > declared/6 {
			t.Errorf("%d: ends at %d, having copied %d", declared, have, copied)
		}
	}
}
