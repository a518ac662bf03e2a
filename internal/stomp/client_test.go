package stomp_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"stompgate/internal/stomp"
)

func TestEveryEndingReleasesEveryWaiterWithItsCause(t *testing.T) {
	says := func(wire string) func(*stomp.Client, *script) {
		return func(_ *stomp.Client, s *script) { s.say(wire) }
	}
	endings := map[string]func(*stomp.Client, *script){
		"no such queue":      says("ERROR\nmessage:no such queue\n\n\x00"),
		"unexpected \"SEND":  says("SEND\n\n\x00"),
		"unknown command":    says("garbage"),
		"more than 10 bytes": says("MESSAGE\ncontent-length:11\n\n"),
		"more than 4 header": says("MESSAGE\n" + strings.Repeat("a:b\n", 5)),
		"server: EOF":        func(_ *stomp.Client, s *script) { _ = s.conn.Close() },
		"unexpected EOF":     func(_ *stomp.Client, s *script) { s.say("MESSAGE\n\ncut"); _ = s.conn.Close() },
		"was closed":         func(c *stomp.Client, _ *script) { c.Close() },
		"retired":            func(c *stomp.Client, _ *script) { c.Fail(errors.New("retired")) },
	}
	for cause, end := range endings {
		t.Run(cause, func(t *testing.T) {
			var events []string
			withClient(t, stomp.Options{
				Limits:    stomp.Limits{MaxHeaders: 4, MaxBodyBytes: 10},
				OnMessage: func(m *stomp.Frame) { events = append(events, string(m.Body)) },
				OnClose:   func(err error) { events = append(events, err.Error()) },
			}, func(t *testing.T, client *stomp.Client, server *script) {
				first, second := start(client, server, 1), start(client, server, 2)
				server.say("MESSAGE\n\n1\x00\nMESSAGE\n\n2\x00")
				end(client, server)
				<-client.Done()
				client.Close()
				client.Close()
				for _, err := range []error{<-first.result, <-second.result, client.Err(), client.Write(t.Context(), receipted(client, "m"))} {
					expectCause(t, err, cause)
				}
				if want := []string{"1", "2", client.Err().Error()}; !slices.Equal(events, want) {
					t.Errorf("the callbacks saw %q, want %q", events, want)
				}
			})
		})
	}
}

func TestNothingIsDeliveredAfterAFatalError(t *testing.T) {
	opts := stomp.Options{
		OnMessage: func(*stomp.Frame) { t.Error("a MESSAGE was delivered") },
		Survives:  func(string, *stomp.ServerError) bool { return false },
	}
	withClient(t, opts, func(t *testing.T, client *stomp.Client, server *script) {
		c := start(client, server, 1)
		server.say("ERROR\nmessage:fatal\n\n\x00RECEIPT\nreceipt-id:" + c.receipts[0] + "\n\n\x00MESSAGE\n\n\x00")
		expectCause(t, <-c.result, "fatal")
		server.expectEnd()
	})
}

func TestIdleClientBeatsWithinItsInterval(t *testing.T) {
	withClient(t, stomp.Options{HeartBeat: time.Second}, func(t *testing.T, client *stomp.Client, server *script) {
		beat := make([]byte, 1)
		for range 20 {
			_ = server.conn.SetReadDeadline(time.Now().Add(900 * time.Millisecond))
			if _, err := io.ReadFull(server.conn, beat); err != nil || beat[0] != '\n' {
				t.Fatalf("read %q, %v", beat, err)
			}
			server.say("\n")
		}
		if err := client.Err(); err != nil {
			t.Error(err)
		}
	})
}

func TestHeartBeatNeverSplitsAFrame(t *testing.T) {
	withClient(t, stomp.Options{HeartBeat: time.Second}, func(t *testing.T, client *stomp.Client, server *script) {
		body := strings.Repeat("x", 1000)
		if err := client.Write(t.Context(), receipted(client, body)); err != nil {
			t.Fatal(err)
		}
		var wire []byte
		for piece := make([]byte, 100); !slices.Contains(wire, 0); {
			n, err := server.conn.Read(piece)
			if err != nil {
				t.Fatal(err)
			}
			wire = append(wire, piece[:n]...)
			time.Sleep(time.Second)
			server.say("\n")
		}
		if !strings.Contains(string(wire), "\n\n"+body+"\x00") {
			t.Errorf("the server read %q", wire)
		}
	})
}

func TestAnyBytesKeepTheServerAliveAndSilenceEndsIt(t *testing.T) {
	withClient(t, stomp.Options{HeartBeat: time.Second}, func(t *testing.T, client *stomp.Client, server *script) {
		c := start(client, server, 1)
		go func() { _, _ = io.Copy(io.Discard, server.conn) }()
		for _, piece := range "\n\nMESSAGE\n\nslow" {
			time.Sleep(1900 * time.Millisecond)
			server.say(string(piece))
		}
		c.expectWaiting()
		silentSince := time.Now()
		expectCause(t, <-c.result, "no heart-beat")
		if waited := time.Since(silentSince); waited > 3*time.Second {
			t.Errorf("it took %s", waited)
		}
	})
}

func TestHeartBeatsDoNotKeepACountedBodyArriving(t *testing.T) {
	for _, beat := range []string{"\n", "\r\n"} {
		withClient(t, stomp.Options{HeartBeat: time.Second}, func(t *testing.T, client *stomp.Client, server *script) {
			c := start(client, server, 1)
			go func() { _, _ = io.Copy(io.Discard, server.conn) }()
			sayEachSecond := func(pieces ...string) {
				for _, piece := range pieces {
					time.Sleep(time.Second)
					server.say(piece)
				}
			}
			sayEachSecond("MESSAGE\ncontent-length:0\n\n\x00", beat, beat, beat, beat)
			sayEachSecond("MESSAGE\ncontent-length:5000\n\n", "s", beat, "l", beat, beat, "o", "w\x00", beat, beat)
			c.expectWaiting()
			sayEachSecond(beat)
			expectCause(t, <-c.result, "content-length")
		})
	}
}

// congest writes to a server that is not reading until Write has to wait, and returns how many batches it took.
func congest(t *testing.T, client *stomp.Client) int {
	t.Helper()
	megabyte := strings.Repeat("x", 1<<20)
	for taken := range 16 {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		err := client.Write(ctx, receipted(client, megabyte))
		cancel()
		if errors.Is(err, context.DeadlineExceeded) {
			return taken
		}
		if err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
	}
	t.Fatal("16 MiB were queued for a server that reads nothing")
	return 0
}

func TestStalledServerHoldsWritersBackUntilItReads(t *testing.T) {
	delivered := make(chan *stomp.Frame, 1)
	withClient(t, stomp.Options{OnMessage: func(m *stomp.Frame) { delivered <- m }}, func(t *testing.T, client *stomp.Client, server *script) {
		earlier := start(client, server, 1)
		taken := congest(t, client)
		server.say("MESSAGE\n\n\x00")
		server.receipt(earlier.receipts[0])
		earlier.expectConfirmed()
		if len(delivered) != 1 {
			t.Error("a stalled writer held up a MESSAGE")
		}

		written := make(chan error, 1)
		go func() { written <- client.Write(t.Context(), receipted(client, "last")) }()
		for range taken {
			server.expect(stomp.Send)
		}
		// So the batch whose Write failed never went out.
		if got := server.expect(stomp.Send); string(got.Body) != "last" || <-written != nil {
			t.Errorf("the server read %.20q", got.Body)
		}
	})
}

func TestStalledServerIsGivenUp(t *testing.T) {
	withClient(t, stomp.Options{WriteTimeout: 10 * time.Second}, func(t *testing.T, client *stomp.Client, _ *script) {
		stalledSince := time.Now()
		congest(t, client)
		expectCause(t, client.Write(t.Context(), receipted(client, "m")), "writing to the server")
		if waited := time.Since(stalledSince); waited < 10*time.Second || waited > 11*time.Second {
			t.Errorf("it took %s", waited)
		}
	})
}

func TestCloseDoesNotWaitForAStalledServer(t *testing.T) {
	withClient(t, stomp.Options{}, func(t *testing.T, client *stomp.Client, _ *script) {
		congest(t, client)
		closing := time.Now()
		client.Close()
		if waited := time.Since(closing); waited > 0 {
			t.Errorf("it took %s", waited)
		}
	})
}

func TestDisconnectWaitsForItsReceiptButNotForEver(t *testing.T) {
	for answered, want := range map[bool]error{true: nil, false: context.DeadlineExceeded} {
		withClient(t, stomp.Options{}, func(t *testing.T, client *stomp.Client, server *script) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			result := make(chan error, 1)
			go func() { result <- client.Disconnect(ctx) }()
			if id := server.expect(stomp.Disconnect).Headers.Get("receipt"); answered {
				server.receipt(id)
			}
			if err := <-result; !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
			server.expectEnd()
		})
	}
}
