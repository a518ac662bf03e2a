package features

import (
	"bufio"
	"fmt"
	"net"
	"strings"
	"sync"
)

// recorded is a frame's headers, with its "command", "body" and "connection" beside them.
type recorded map[string]string

// recorder is a STOMP 1.1 broker that agrees to everything. It shares no code with the codec under test.
type recorder struct {
	listener net.Listener
	running  sync.WaitGroup

	mu          sync.Mutex
	destination string
	waiting     []string
	// subscription is the id on which the messages were delivered.
	subscription string
	frames       []recorded
}

func startRecorder(destination string, messageIDs ...string) (*recorder, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &recorder{listener: listener, destination: destination, waiting: messageIDs}
	r.running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			r.running.Go(func() { r.serve(conn) })
		}
	})
	return r, nil
}

// stop waits for the clients to leave, after which the record is complete.
func (r *recorder) stop() {
	_ = r.listener.Close()
	r.running.Wait()
}

func (r *recorder) serve(conn net.Conn) {
	defer conn.Close()
	for in := bufio.NewReader(conn); ; {
		text, err := in.ReadString(0)
		if err != nil {
			return
		}
		head, body, _ := strings.Cut(strings.Trim(text, "\x00"), "\n\n")
		lines := strings.Split(strings.TrimLeft(head, "\n"), "\n")
		frame := recorded{"command": lines[0], "body": body, "connection": conn.RemoteAddr().String()}
		for _, line := range lines[1:] {
			name, value, _ := strings.Cut(line, ":")
			frame[name] = value
		}
		fmt.Fprint(conn, r.answer(frame))
	}
}

func (r *recorder) answer(frame recorded) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var out strings.Builder
	switch frame["command"] {
	case "CONNECT":
		return "CONNECTED\nversion:1.1\nserver:recorder/1\n\n\x00"
	case "SUBSCRIBE":
		if frame["destination"] != r.destination {
			break
		}
		for _, id := range r.waiting {
			r.subscription = frame["id"]
			fmt.Fprintf(&out, "MESSAGE\ndestination:%s\nmessage-id:%s\nsubscription:%s\n\nan order\x00", r.destination, id, r.subscription)
		}
		r.waiting = nil
	case "UNSUBSCRIBE", "DISCONNECT":
	default:
		r.frames = append(r.frames, frame)
	}
	if id, wanted := frame["receipt"]; wanted {
		fmt.Fprintf(&out, "RECEIPT\nreceipt-id:%s\n\n\x00", id)
	}
	return out.String()
}
