package stompclient_test

import (
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"stompgate/internal/testkit/stompclient"
)

const (
	connect   = "CONNECT\naccept-version:1.2\nhost:/\nlogin:name\npasscode:secret\n\n\x00"
	connected = "CONNECTED\nserver:Script/1\n\n\x00\n"
)

// scripted starts a broker that says script to one client, and yields all that the client wrote once it has closed.
func scripted(t *testing.T, script string) (stompclient.Config, <-chan string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	written := make(chan string, 1)
	go func() {
		defer close(written)
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, script)
		text, _ := io.ReadAll(conn)
		written <- string(text)
	}()
	return stompclient.Config{Address: listener.Addr().String(), Login: "name", Passcode: "secret", Timeout: time.Minute}, written
}

func TestMessagesBeforeAReceiptAreKept(t *testing.T) {
	config, written := scripted(t, connected+
		"MESSAGE\nack:a\\c1\nack:repeated\ncontent-length:3\n\nA\x00B\x00\n"+
		"MESSAGE\nack:2\n\nno length\x00"+
		"RECEIPT\nreceipt-id:1\n\n\x00\n")
	c, err := stompclient.Dial(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	c.WriteWithReceipt("SEND", []byte("M"), "destination:/queue/q")
	if err := c.Confirm(); err != nil {
		t.Fatal(err)
	}
	got := c.Take(3)
	if c.Server != "Script/1" || len(got) != 2 || string(got[0].Body) != "A\x00B" || string(got[1].Body) != "no length" {
		t.Fatalf("got %q from %q", got, c.Server)
	}

	c.Ack(got[0], "transaction:t")
	if n, err := c.Await(1, time.Millisecond); n != 0 || err != nil {
		t.Errorf("a quiet broker gave %d messages and %v", n, err)
	}
	if err := c.Flush(); err != nil {
		t.Fatal(err)
	}
	c.Close()
	want := connect + "SEND\ndestination:/queue/q\nreceipt:1\ncontent-length:1\n\nM\x00" + "ACK\ntransaction:t\nid:a\\c1\n\n\x00"
	if got := <-written; got != want {
		t.Errorf("wrote %q, want %q", got, want)
	}
}

func TestLabelIsTheNamedHeader(t *testing.T) {
	config, _ := scripted(t, connected+
		"MESSAGE\ntags:other\ntag:first\ntag:repeated\ncontent-length:0\n\n\x00"+
		"MESSAGE\nack:2\n\nno label\x00")
	config.LabelHeader = "tag"
	c, err := stompclient.Dial(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if n, err := c.Await(2, time.Minute); n != 2 || err != nil {
		t.Fatalf("got %d messages and %v", n, err)
	}
	if got := c.Take(2); got[0].Label != "first" || got[1].Label != "" {
		t.Errorf("got %q", got)
	}
}

func TestRefusalGivesTheCauseAndNotTheLogin(t *testing.T) {
	config, _ := scripted(t, "ERROR\nmessage:bad login\n\npasscode:secret\x00")
	_, err := stompclient.Dial(t.Context(), config)
	if err == nil || !strings.Contains(err.Error(), "bad login") || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v", err)
	}
}

func TestSilentBrokerTimesOut(t *testing.T) {
	config, _ := scripted(t, "")
	config.Timeout = 50 * time.Millisecond
	_, err := stompclient.Dial(t.Context(), config)
	if timeout, ok := errors.AsType[net.Error](err); !ok || !timeout.Timeout() {
		t.Errorf("got %v, want a timeout", err)
	}
}
