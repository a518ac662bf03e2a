package httpapi

import (
	"bufio"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"stompgate/internal/auth"
	"stompgate/internal/failure"
)

const keepAliveComment = ": keep-alive"

func chatty(a *API) { a.keepAlive = 20 * time.Millisecond }

type events struct {
	t     *testing.T
	lines *bufio.Reader
}

func (g *testGateway) stream(path string) events {
	g.t.Helper()
	response, err := g.server.Client().Do(g.request(http.MethodGet, path, ""))
	if err != nil {
		g.t.Fatal(err)
	}
	g.t.Cleanup(func() { response.Body.Close() })
	return events{t: g.t, lines: bufio.NewReader(response.Body)}
}

// block returns the next event or comment, without the blank line that ends it.
func (e events) block() string {
	e.t.Helper()
	for block := ""; ; {
		line, err := e.lines.ReadString('\n')
		if err != nil {
			e.t.Fatalf("after %q: %v", block+line, err)
		}
		if line == "\n" {
			return strings.TrimSuffix(block, "\n")
		}
		block += line
	}
}

// want skips keep-alives and returns the data of the next event, which must have that name.
func (e events) want(name string) reply {
	e.t.Helper()
	block := e.block()
	for block == keepAliveComment {
		block = e.block()
	}
	data, ok := strings.CutPrefix(block, "event: "+name+"\ndata: ")
	if !ok {
		e.t.Fatalf("got %q, want the event %s", block, name)
	}
	return reply{t: e.t, body: data}
}

func (e events) wantQuiet(keepAlives int) {
	e.t.Helper()
	for range keepAlives {
		if block := e.block(); block != keepAliveComment {
			e.t.Fatalf("got %q, want a keep-alive", block)
		}
	}
}

func (e events) wantEnd() {
	e.t.Helper()
	if rest, err := io.ReadAll(e.lines); err != nil || len(rest) > 0 {
		e.t.Fatalf("got %q, %v, want the end", rest, err)
	}
}

func TestAStreamHoldsNoMoreThanMax(t *testing.T) {
	g := startGateway(t, chatty)
	g.post(sendPath, "one\r\n\r\nevent: forged").want(200)
	g.post(sendPath, "two").want(200)
	stream := g.stream("/v1/queues/q/stream")
	stream.want("ready").wantField("q", "queue").wantField("1", "max")
	id := stream.want("delivery").wantField("one\r\n\r\nevent: forged", "body").field("id")
	stream.wantQuiet(3)
	g.post("/v1/deliveries/"+id+"/ack", "").want(200)
	stream.want("delivery").wantField("two", "body")
}

func TestAStreamEndsWhenItsClientHangsUp(t *testing.T) {
	g := startGateway(t, func(a *API) { a.keepAlive = time.Hour })
	client := g.dial("GET /v1/queues/q/stream HTTP/1.1\r\nHost: test\r\n\r\n")
	if _, err := client.reader.Peek(1); err != nil {
		t.Fatal(err)
	}
	client.Close()
	eventually(t, "the stream has ended", func() bool { return g.InFlight() == 0 })
}

func TestHeadOfAStreamConsumesNothing(t *testing.T) {
	g := startGateway(t)
	g.post(sendPath, "m").want(200)
	if got := g.do(http.MethodHead, "/v1/queues/q/stream", "").want(200).header.Get("Content-Type"); got != "text/event-stream" {
		t.Errorf("its Content-Type is %q", got)
	}
	if stats := g.Sessions.Stats(); stats.Sessions != 0 || stats.Leases != 0 {
		t.Errorf("it has left %+v", stats)
	}
}

func TestAStreamThatCannotStartHasAStatus(t *testing.T) {
	g := startGateway(t)
	g.do(http.MethodGet, "/v1/topics/t/subscriptions/a:b/stream", "").want(400).wantField("invalid_name", "code")
}

func TestAStreamWaitsOutABrokerOutage(t *testing.T) {
	g := startGateway(t, chatty)
	stream := g.stream("/v1/queues/q/stream")
	stream.want("ready")
	g.link.setDown(true)
	eventually(t, "the gateway knows of the outage", func() bool { return g.Broker.Ready() != nil })
	stream.wantQuiet(3)
	g.link.setDown(false)
	eventually(t, "a send succeeds", func() bool { return g.post(sendPath, "after").status == http.StatusOK })
	stream.want("delivery").wantField("after", "body")
}

func TestAStreamEndsWithAProblemAtShutdown(t *testing.T) {
	g := startGateway(t)
	stream := g.stream("/v1/queues/q/stream")
	stream.want("ready")
	g.Sessions.StopReceiving()
	stream.want("problem").wantField("shutting_down", "code")
	stream.wantEnd()
}

type revocable struct {
	auth.Authenticator
	revoked atomic.Bool
}

func (a *revocable) Authenticate(r *http.Request) (*auth.Principal, error) {
	if a.revoked.Load() && r.Method == http.MethodGet {
		return nil, failure.New(failure.Unauthenticated, "revoked")
	}
	return a.Authenticator.Authenticate(r)
}

func TestAStreamDeliversNothingOnceItsCredentialsAreRevoked(t *testing.T) {
	credentials := &revocable{Authenticator: auth.None()}
	g := startGateway(t, func(a *API) { a.Auth = credentials })
	stream := g.stream("/v1/queues/q/stream?lease=15m")
	stream.want("ready")
	credentials.revoked.Store(true)
	g.post(sendPath, "m").want(200)
	stream.want("problem").wantField("unauthenticated", "code")
	stream.wantEnd()
	g.post("/v1/queues/q/receive?wait=30s", "").wantField("1", "deliveries", "attempt")
}

func TestAQuietStreamOutlastsTheClientTimeoutOnHTTP2(t *testing.T) {
	g := unstartedGateway(t, impatient, func(a *API) { a.keepAlive = 1500 * time.Millisecond })
	g.server.EnableHTTP2 = true
	g.server.StartTLS()
	stream := g.stream("/v1/queues/q/stream")
	stream.want("ready")
	stream.wantQuiet(1)
}
