package stomp_test

import (
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"

	"stompgate/internal/stomp"
)

// script is the server's end of a connection, driven line by line by a test on a fake clock.
type script struct {
	t      *testing.T
	conn   net.Conn
	reader *stomp.Reader
}

type opening struct {
	client *stomp.Client
	err    error
}

func newScript(t *testing.T) (*script, net.Conn) {
	clientEnd, serverEnd := net.Pipe()
	t.Cleanup(func() { _ = serverEnd.Close() })
	return &script{t: t, conn: serverEnd, reader: stomp.NewReader(serverEnd, stomp.Limits{})}, clientEnd
}

// handshake answers the client's CONNECT with reply.
func handshake(t *testing.T, opts stomp.Options, reply string) (*script, *stomp.Frame, opening) {
	t.Helper()
	server, conn := newScript(t)
	opened := make(chan opening, 1)
	go func() {
		client, err := stomp.Open(t.Context(), conn, opts)
		opened <- opening{client, err}
	}()
	connect := server.expect(stomp.Connect)
	server.say(reply)
	result := <-opened
	if result.client != nil {
		t.Cleanup(result.client.Close)
	}
	return server, connect, result
}

// withClient runs test against a connected 1.2 client. The server agrees to the heart-beats that it asks for.
func withClient(t *testing.T, opts stomp.Options, test func(t *testing.T, client *stomp.Client, server *script)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		server, _, result := handshake(t, opts, "CONNECTED\nversion:1.2\nserver:scripted/1\nheart-beat:1,1\n\n\x00")
		if result.err != nil {
			t.Fatal(result.err)
		}
		test(t, result.client, server)
	})
}

func (s *script) expect(command string) *stomp.Frame {
	s.t.Helper()
	f, err := s.reader.Read()
	if err != nil || f.Command != command {
		s.t.Fatalf("the server read %q, %v; want %s", f, err, command)
	}
	return f
}

// say writes, and returns once the client has done all that it will about it.
func (s *script) say(wire string) {
	s.t.Helper()
	if _, err := io.WriteString(s.conn, wire); err != nil {
		s.t.Fatalf("the server could not write %q: %v", wire, err)
	}
	synctest.Wait()
}

func (s *script) receipt(id string) {
	s.t.Helper()
	s.say("RECEIPT\nreceipt-id:" + id + "\n\n\x00")
}

func (s *script) expectEnd() {
	s.t.Helper()
	if rest, err := io.ReadAll(s.conn); err != nil || strings.Trim(string(rest), "\n") != "" {
		s.t.Errorf("the server read %.100q, %v; want the end of the connection", rest, err)
	}
}

func sendOf(body string) *stomp.Frame {
	return &stomp.Frame{Command: stomp.Send, Headers: stomp.Headers{{Name: "destination", Value: "/queue/q"}}, Body: []byte(body)}
}

func receipted(client *stomp.Client, bodies ...string) *stomp.Batch {
	batch := client.NewBatch()
	for _, body := range bodies {
		batch.AddReceipted(sendOf(body))
	}
	return batch
}

// call is a batch that has reached the server and is being waited for.
type call struct {
	t        *testing.T
	batch    *stomp.Batch
	receipts []string
	result   chan error
}

func start(client *stomp.Client, server *script, frames int) *call {
	t := server.t
	t.Helper()
	c := &call{t: t, batch: receipted(client, make([]string, frames)...), result: make(chan error, 1)}
	go func() { c.result <- client.Do(t.Context(), c.batch) }()
	for range frames {
		c.receipts = append(c.receipts, server.expect(stomp.Send).Headers.Get("receipt"))
	}
	return c
}

func (c *call) expectWaiting() {
	c.t.Helper()
	synctest.Wait()
	if len(c.result) > 0 {
		c.t.Fatalf("the call ended early, with %v", <-c.result)
	}
}

func (c *call) expectConfirmed() {
	c.t.Helper()
	if err := <-c.result; err != nil {
		c.t.Fatal(err)
	}
}

func expectCause(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %v, want an error about %q", err, cause)
	}
}
