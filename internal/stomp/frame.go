// Package stomp is a STOMP 1.1 and 1.2 codec and a pipelining client. It knows no broker by name.
//
// The dialects must name a transaction and ask for a receipt on any frame, which go-stomp (v3.1.5) cannot.
package stomp

import "errors"

// Version is a version of the protocol.
type Version string

// The versions that this package speaks.
const (
	V11 Version = "1.1"
	V12 Version = "1.2"
)

// The commands of both versions.
const (
	Connect     = "CONNECT"
	Stomp       = "STOMP"
	Connected   = "CONNECTED"
	Send        = "SEND"
	Subscribe   = "SUBSCRIBE"
	Unsubscribe = "UNSUBSCRIBE"
	Ack         = "ACK"
	Nack        = "NACK"
	Begin       = "BEGIN"
	Commit      = "COMMIT"
	Abort       = "ABORT"
	Disconnect  = "DISCONNECT"
	Message     = "MESSAGE"
	Receipt     = "RECEIPT"
	Error       = "ERROR"
)

const contentLength = "content-length"

// Uncounted is a header that has its frame written with no content-length unless its body holds a NUL.
// Some brokers take only such a body for text.
var Uncounted = Header{contentLength, "none"}

// The codec's errors wrap one of these. Their text never holds a header's value or a body.
var (
	ErrMalformed = errors.New("malformed STOMP frame")
	ErrTooLarge  = errors.New("STOMP frame too large")
)

// Header is one header line, unescaped.
type Header struct{ Name, Value string }

// Headers are in wire order. Of a repeated name, the first counts.
type Headers []Header

// Get returns a header's value, or "".
func (h Headers) Get(name string) string {
	value, _ := h.Lookup(name)
	return value
}

// Lookup returns a header's value, and whether it is present.
func (h Headers) Lookup(name string) (string, bool) {
	for i := range h {
		if h[i].Name == name {
			return h[i].Value, true
		}
	}
	return "", false
}

// Frame is one STOMP frame.
type Frame struct {
	Command string
	Headers Headers
	Body    []byte
}

func isCommand(s string) bool {
	switch s {
	case Connect, Stomp, Connected, Send, Subscribe, Unsubscribe, Ack, Nack,
		Begin, Commit, Abort, Disconnect, Message, Receipt, Error:
		return true
	}
	return false
}

func carriesBody(command string) bool {
	return command == Send || command == Message || command == Error
}

// isHandshake reports whether the frame comes before a version is agreed, and so has no escapes.
func isHandshake(command string) bool {
	return command == Connect || command == Stomp || command == Connected
}
