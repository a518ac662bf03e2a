package stompdriver

import (
	"net"
	"testing"

	"stompgate/internal/driver"
	"stompgate/internal/failure"
	"stompgate/internal/message"
	"stompgate/internal/stomp"
)

// No send that the gateway lets through is known to make ActiveMQ skip a frame and commit the rest, so this server is a script.
func TestAGroupOfSendsIsUnknownAfterAnErrorThatRollsNothingBack(t *testing.T) {
	for skipped, want := range map[string]failure.Code{"": "", "second": failure.OutcomeUnknown} {
		ours, theirs := net.Pipe()
		go skipAndCommit(theirs, skipped)
		client, err := stomp.Open(t.Context(), ours, stomp.Options{Survives: func(string, *stomp.ServerError) bool { return true }})
		if err != nil {
			t.Fatal(err)
		}
		a := &attempt{lane: &lane{}}
		for _, body := range []string{"first", "second"} {
			send := &message.Send{To: message.Destination{Name: "q"}, Message: message.Message{Body: []byte(body)}}
			a.jobs = append(a.jobs, &job{work: &driver.Work{Steps: []driver.Step{{Kind: driver.StepSend, Send: send}}}})
		}
		if err := new(activeMQ).publish(t.Context(), &conn{Client: client}, a); failure.CodeOf(err) != want {
			t.Errorf("with %q skipped: %v, want %q", skipped, err, want)
		}
		client.Close()
	}
}

func skipAndCommit(socket net.Conn, skippedBody string) {
	reader := stomp.NewReader(socket, stomp.Limits{MaxHeaders: 100, MaxHeaderBytes: 1000, MaxBodyBytes: 1000})
	for f, err := reader.Read(); err == nil; f, err = reader.Read() {
		var answer string
		switch {
		case f.Command == stomp.Connect:
			answer = "CONNECTED\nversion:1.2"
		case f.Command == stomp.Send && string(f.Body) == skippedBody:
			answer = "ERROR\nmessage:skipped"
		case f.Command == stomp.Commit:
			answer = "RECEIPT\nreceipt-id:" + f.Headers.Get("receipt")
		default:
			continue
		}
		_, _ = socket.Write([]byte(answer + "\n\n\x00")) // the next read fails too
	}
}
