package membroker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"stompgate/internal/stomp"
)

func TestHandshakeChoosesTheHighestVersion(t *testing.T) {
	for hello, want := range map[string]string{
		"CONNECT\naccept-version:1.0,1.1\nlogin:any\npasscode:a:b\\x\n\n\x00": "1.1",
		"STOMP\r\naccept-version:1.2, 1.1,2.0\r\nreceipt:r\r\n\r\n\x00":       "1.2",
	} {
		withBroker(t, 0, func(t *testing.T, s *Server) {
			p := dial(t, s)
			p.writeRaw(hello)
			if got := p.read().Headers; got.Get("version") != want || got.Get("server") != "stompgate-embedded/1" {
				t.Errorf("%q got %v", hello, got)
			}
			p.expect()
		})
	}
}

func TestBadHandshakes(t *testing.T) {
	for hello, cause := range map[string]string{
		"CONNECT\nhost:/\n\n\x00":                              "1.1 or 1.2",
		"CONNECT\naccept-version:1.0\n\n\x00":                  "1.1 or 1.2",
		"CONNECT\naccept-version:1.2\nheart-beat:soon\n\n\x00": "heart-beat",
		"SEND\ndestination:/queue/q\n\n\x00":                   "must be CONNECT",
		"GET / HTTP/1.1\r\n":                                   "no STOMP command",
		"CONN":                                                 "no CONNECT came",
	} {
		withBroker(t, 0, func(t *testing.T, s *Server) {
			p := dial(t, s)
			p.writeRaw(hello)
			p.expectDropped(p.read(), cause)
		})
	}
}

func TestBadFramesEndTheConnectionWithTheirCause(t *testing.T) {
	for wire, cause := range map[string]string{
		"SEND\n":                      "needs the header destination",
		"SEND\ndestination:/queue/\n": "neither /queue/NAME nor /topic/NAME",
		"SEND\ndestination:orders\n":  "neither /queue/NAME nor /topic/NAME",
		"SEND\ndestination:/queue/q\nexpiration:soon\n":                "expiration",
		"SEND\ndestination:/queue/q\nexpiration:0\n":                   "expiration",
		"SEND\ndestination:/queue/q\ntransaction:t\n":                  "not open",
		"SEND\ndestination:/queue/q\ntransaction:\n":                   "not open",
		"SEND\ndestination:/queue/q\nodd:\\t\n":                        "escape",
		"SEND\ndestination:/queue/q\ncontent-length:999999999999\n":    "too large",
		"SUBSCRIBE\ndestination:/queue/q\n":                            "needs the header id",
		"SUBSCRIBE\nid:s\ndestination:/queue/q\n":                      "already exists",
		"SUBSCRIBE\nid:x\ndestination:/queue/q\nack:manual\n":          "manual",
		"SUBSCRIBE\nid:x\ndestination:/queue/q\nprefetch-count:-1\n":   "prefetch-count",
		"SUBSCRIBE\nid:x\ndestination:/queue/q\nsubscription-name:n\n": "subscription-name",
		"SUBSCRIBE\nid:x\ndestination:/queue/q\nselector:n > 1\n":      "selectors",
		"UNSUBSCRIBE\nid:x\n":                                          "no subscription",
		"UNSUBSCRIBE\nid:s\ndelete-subscription:true\n":                "not durable",
		"ACK\n":                         "needs the header id",
		"NACK\nid:1\n":                  "not an unsettled delivery",
		"BEGIN\n":                       "needs the header transaction",
		"COMMIT\n":                      "needs the header transaction",
		"ABORT\ntransaction:t\n":        "not open",
		"CONNECT\naccept-version:1.2\n": "cannot send CONNECT",
		"MESSAGE\n":                     "cannot send MESSAGE",
		"PURGE\n":                       "unknown command",
	} {
		t.Run(wire, func(t *testing.T) {
			withBroker(t, 0, func(t *testing.T, s *Server) {
				p := connect(t, s, stomp.V12, keepOpen).subscribe("/queue/idle", "id:s")
				p.writeRaw(wire + "\n\x00SEND\ndestination:/queue/q\n\nbehind it\x00")
				p.expectDropped(p.read(), cause)
				connect(t, s, stomp.V12).subscribe("/queue/q").expect()
			})
		})
	}
}

func TestBrokerSendsHeartBeats(t *testing.T) {
	withBroker(t, 0, func(t *testing.T, s *Server) {
		p := connect(t, s, stomp.V12, "heart-beat:0,1000")
		beat := make([]byte, 1)
		for start := time.Now(); time.Since(start) < time.Minute; {
			_ = p.socket.SetReadDeadline(time.Now().Add(time.Second))
			if _, err := io.ReadFull(p.socket, beat); err != nil || beat[0] != '\n' {
				t.Fatalf("read %q, %v", beat, err)
			}
		}
	})
}

func TestSilentClientLosesItsMessages(t *testing.T) {
	withBroker(t, 0, func(t *testing.T, s *Server) {
		p := connect(t, s, stomp.V12, "heart-beat:1000,0")
		p.send("/queue/q", "m")
		p.subscribe("/queue/q").expect("m")
		next := connect(t, s, stomp.V12).subscribe("/queue/q")
		for range 60 {
			time.Sleep(1500 * time.Millisecond)
			p.writeRaw("\n")
		}
		next.expect()
		time.Sleep(4 * time.Second)
		next.expect("m*")
		p.expectDropped(p.read(), "heart-beat")
	})
}

func TestFramesSentBeforeAHangUpAreHandled(t *testing.T) {
	withBroker(t, 0, func(t *testing.T, s *Server) {
		p := connect(t, s, stomp.V12)
		var frames []*stomp.Frame
		for _, body := range numbered(200) {
			frames = append(frames, sendFrame("/queue/q", body, "receipt:r"))
		}
		p.write(frames...)
		p.hangUp()
		connect(t, s, stomp.V12).subscribe("/queue/q").expect(numbered(200)...)
	})
}

// serveTCP returns a function that connects to a new broker on loopback, and what Serve returns.
func serveTCP(t *testing.T) (*Server, func() *peer, <-chan error) {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s, served := New(Config{}), make(chan error, 1)
	go func() { served <- s.Serve(listener) }()
	t.Cleanup(func() {
		_ = s.Close()
		checkBooks(t, s)
	})
	return s, func() *peer {
		socket, err := new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		return newPeer(t, socket).connect(stomp.V12)
	}, served
}

func TestErrorSurvivesTheFramesBehindIt(t *testing.T) {
	_, connectTCP, _ := serveTCP(t)
	p := connectTCP()
	p.write(sendFrame("nowhere", ""), sendFrame("/queue/q", strings.Repeat("x", 1<<20)))
	p.expectDropped(p.read(), "nowhere")
}

func TestCloseEndsEverything(t *testing.T) {
	s, connectTCP, served := serveTCP(t)
	p := connectTCP().subscribe("/queue/idle")
	p.do(frame(stomp.Begin, inTx), sendFrame("/queue/q", "staged", inTx))
	if err := errors.Join(s.Close(), s.Close(), <-served); err != nil {
		t.Error(err)
	}
	p.expectEnd()
	if _, err := s.Dial(t.Context()); !errors.Is(err, ErrClosed) {
		t.Errorf("Dial after Close: %v", err)
	}
}

func TestConcurrentClientsGetEachMessageOnce(t *testing.T) {
	const clients, each = 4, 500
	s := New(Config{})
	defer func() {
		_ = s.Close()
		checkBooks(t, s)
	}()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	bodies, failures := make(chan string, 2*clients*each), make(chan error, clients)
	for n := range clients {
		socket, err := s.Dial(ctx)
		if err != nil {
			t.Fatal(err)
		}
		client, err := stomp.Open(ctx, socket, stomp.Options{OnMessage: func(m *stomp.Frame) { bodies <- string(m.Body) }})
		if err != nil {
			t.Fatal(err)
		}
		defer client.Close()
		go func() {
			batch := client.NewBatch()
			batch.Add(frame(stomp.Subscribe, "id:s", "destination:/queue/q"))
			for i := range each {
				batch.AddReceipted(sendFrame("/queue/q", fmt.Sprint(n, "/", i)))
			}
			failures <- client.Do(ctx, batch)
		}()
	}
	for range clients {
		if err := <-failures; err != nil {
			t.Fatal(err)
		}
	}
	for seen := map[string]bool{}; len(seen) < clients*each; {
		select {
		case body := <-bodies:
			if seen[body] {
				t.Fatalf("%s came twice", body)
			}
			seen[body] = true
		case <-ctx.Done():
			t.Fatalf("only %d messages came", len(seen))
		}
	}
}
