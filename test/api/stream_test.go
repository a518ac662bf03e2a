package api

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"stompgate/internal/testkit/child"
	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/need"
)

// stream opens a stream and reads the event that it opens with.
func (g *gate) stream(path string) *gatewaytest.Stream {
	g.t.Helper()
	stream := g.client.Stream(g.t, path)
	opening, err := stream.Next()
	if err != nil || opening.Name != "ready" {
		g.t.Fatalf("the stream opens with %v, %v", opening, err)
	}
	return stream
}

func TestStreamDeliversAsDeliveriesAreSettled(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		g := on.start(t)
		q := newQueue()
		stream := g.stream(q.path("stream"))
		for _, body := range []string{"first", "two\n\nevent: lines\r\n", "\xff\xfe"} {
			g.send(q, body)
			d := stream.Delivery(t)
			wantBody(t, d, body)
			g.post(of(d, "nack"), nil).Want(t, http.StatusOK)
			again := stream.Delivery(t)
			wantAgain(t, again, d, 2)
			g.wantCommitted(g.run(ackOp(again)))
		}
	})
}

func TestStreamOfASubscription(t *testing.T) {
	where(t, target.hasSubscriptions, func(t *testing.T, on target) {
		g := on.startKeepingOrder(t)
		events := newTopic()
		live := events.subscription("live")
		stream := g.stream(live.path("stream?max=5"))
		sent := g.fill("topic", string(events), 20)
		var got []string
		for range sent {
			d := stream.Delivery(t)
			got = append(got, d.Text())
			g.ack(d)
		}
		on.wantOrder(t, "the bodies", got, sent)

		g.client.Delete(t, string(live)).Want(t, http.StatusOK)
		var last gatewaytest.Event
		for last.Name == "" {
			var err error
			if last, err = stream.Next(); err != nil {
				t.Fatalf("the stream ended without saying why: %v", err)
			}
		}
		wantEqual(t, "the last event", last.Name, "problem")
		wantMention(t, last.Data, "source_deleted")
	})
}

func TestStalledStreamHoldsOnlyMaxAndLosesNothing(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		const window = 3
		g := on.start(t)
		q := newQueue()
		sent := g.fill("queue", q.name(), 50)
		stream := g.stream(q.path(fmt.Sprintf("stream?max=%d&lease=10m", window)))
		var held []delivery
		for range window {
			held = append(held, stream.Delivery(t))
		}

		// The reader now stops. Any further lease of its would keep a message from this other client for 10m.
		others := g.consume(q, len(sent)-window)
		wantSameSet(t, "all the messages", bodies(slices.Concat(held, others)), sent)

		stream.Close()
		// Until the gateway has seen the hang-up, an ack makes room for the stream to lease another.
		gatewaytest.Eventually(t, "the stream has ended", func() bool {
			return g.total("stompgate_http_requests_in_flight") == on.gateways // each counts the request for its metrics
		})
		g.ack(held[0])
		for _, d := range held[1:] {
			g.wantState(d, "RECEIVED", false)
			g.post(of(d, "extend?lease=100ms"), nil).Want(t, http.StatusOK)
		}
		g.wantContents(q, bodies(held[1:])...)
	})
}

func TestStreamWaitsOutABrokenLink(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		g, proxy := on.startProxied(t)
		q := newQueue()
		g.send(q, "M")
		stream := g.stream(q.path("stream?lease=10m"))
		d := stream.Delivery(t)
		g.breakLinks(proxy)
		wantAgain(t, stream.Delivery(t), d, 2)
	})
}

func TestIdleStreamSendsKeepAlivesUntilShutdown(t *testing.T) {
	where(t, target.latest, func(t *testing.T, on target) {
		g := on.start(t)
		stream := g.stream(newQueue().path("stream"))
		if event, err := stream.Next(); err != nil || event != (gatewaytest.Event{}) {
			t.Fatalf("got %v, %v; want a keep-alive", event, err)
		}
		g.stop()
		var err error
		for err == nil {
			_, err = stream.Next()
		}
		if !errors.Is(err, io.EOF) {
			t.Errorf("the stream was cut, not ended: %v", err)
		}
	})
}

func TestThousandIdleStreamsFitIn100MiB(t *testing.T) {
	where(t, func(on target) bool { return on.latest() && !on.cluster() }, func(t *testing.T, on target) {
		const queues, streamsEach = 20, 50
		process := gatewaytest.StartProcess(t, on.flags(on.address(t), admin)...)
		for range queues {
			q := newQueue()
			var opening sync.WaitGroup
			for range streamsEach {
				opening.Go(func() {
					stream, err := process.TryStream(t.Context(), q.path("stream"))
					if err != nil {
						t.Error(err)
						return
					}
					t.Cleanup(stream.Close)
				})
			}
			opening.Wait()
		}
		resident := process.ResidentBytes(t)
		t.Logf("the whole gateway is resident in %d MiB", resident>>20)
		if resident >= 100<<20 {
			t.Error("that is not under 100 MiB")
		}
	})
}

// Only the paths are set: buffering is as nginx ships it.
const nginxConfig = `daemon off;
master_process off;
pid nginx.pid;
events {}
http {
	access_log off;
	client_body_temp_path body;
	proxy_temp_path proxy;
	fastcgi_temp_path fastcgi;
	uwsgi_temp_path uwsgi;
	scgi_temp_path scgi;
	server {
		listen %s;
		location / { proxy_pass %s; }
	}
}
`

func TestStreamThroughNginx(t *testing.T) {
	where(t, target.latest, func(t *testing.T, on target) {
		nginx := need.Program(t, "nginx", "nginx-light")
		dir, address := t.TempDir(), need.Address(t)
		if err := os.WriteFile(filepath.Join(dir, "nginx.conf"), fmt.Appendf(nil, nginxConfig, address, on.start(t).client.URL), 0o600); err != nil {
			t.Fatal(err)
		}
		cmd := exec.Command(nginx, "-p", dir, "-c", "nginx.conf", "-e", "stderr")
		cmd.Stderr = t.Output()
		running, err := child.Start(cmd)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(running.Kill)

		g := &gate{t: t, client: gatewaytest.NewClient(t, "http://"+address)}
		g.client.WaitReady(t)
		q := newQueue()
		stream := g.stream(q.path("stream"))
		// Each event is far smaller than a buffer, and the next is not sent until this one has arrived.
		for _, body := range []string{"first", "second"} {
			g.send(q, body)
			d := stream.Delivery(t)
			wantEqual(t, "the body", d.Text(), body)
			g.ack(d)
		}
	})
}
