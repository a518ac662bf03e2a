package stomp_test

import (
	"bytes"
	"net"
	"testing"
	"time"

	"stompgate/internal/stomp"
)

// Frames larger than the socket's buffer are begun by their caller and finished by the writing goroutine, which also beats.
func TestFramesStayWholeWhenTheSocketTakesOnlyAPart(t *testing.T) {
	const frames, size = 40, 300_000
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	ours, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	theirs, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer theirs.Close()
	if err := ours.(*net.TCPConn).SetWriteBuffer(size / 4); err != nil {
		t.Fatal(err)
	}
	if _, err := theirs.Write([]byte("CONNECTED\nversion:1.2\nheart-beat:0,1\n\n\x00")); err != nil {
		t.Fatal(err)
	}
	client, err := stomp.Open(t.Context(), ours, stomp.Options{HeartBeat: time.Millisecond})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()

	reader := stomp.NewReader(theirs, stomp.Limits{MaxHeaders: 10, MaxHeaderBytes: 1000, MaxBodyBytes: size})
	if _, err := reader.Read(); err != nil {
		t.Fatal(err)
	}
	for i := range frames {
		bodies := [][]byte{bytes.Repeat([]byte{byte('a' + i)}, size), {byte(i)}}
		for _, body := range bodies {
			batch := client.NewBatch()
			batch.Add(&stomp.Frame{Command: stomp.Send, Body: body})
			if err := client.Write(t.Context(), batch); err != nil {
				t.Fatal(err)
			}
		}
		for _, body := range bodies {
			if f, err := reader.Read(); err != nil || !bytes.Equal(f.Body, body) {
				t.Fatalf("frame %d did not arrive whole and in order: %v", i, err)
			}
		}
	}
}
