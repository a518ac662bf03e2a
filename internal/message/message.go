// Package message has the words that every layer uses: a message, where it comes from and goes to, and who asks.
package message

import (
	"strings"
	"time"
)

// Header is one user header of a message.
type Header struct{ Name, Value string }

// Message is what a sender gives and a receiver gets. Its slices are shared, so nobody changes them.
type Message struct {
	ID            string
	ContentType   string
	CorrelationID string
	// ReplyTo is a queue's name.
	ReplyTo     string
	Priority    int
	HasPriority bool
	// TTL counts from the commit; 0 is none. A received message has none.
	TTL     time.Duration
	Headers []Header
	Body    []byte
	// BodyUnavailable is set if the broker has a body that it did not deliver.
	BodyUnavailable bool
	// Native is what the driver that received the message needs to send it again as it was. Only it looks inside.
	Native any
}

// Size estimates the memory that holding the message takes.
func (m *Message) Size() int64 {
	const fixed, perHeader = 256, 32
	size := fixed + len(m.ID) + len(m.ContentType) + len(m.CorrelationID) + len(m.ReplyTo) + len(m.Body)
	for _, h := range m.Headers {
		size += perHeader + len(h.Name) + len(h.Value)
	}
	return int64(size)
}

// Header returns the value of a user header, or "".
func (m *Message) Header(name string) string {
	for _, h := range m.Headers {
		if h.Name == name {
			return h.Value
		}
	}
	return ""
}

// Destination is a queue or a topic to send to.
type Destination struct {
	Name  string
	Topic bool
}

func (d Destination) String() string {
	if d.Topic {
		return "topic " + d.Name
	}
	return "queue " + d.Name
}

// Send is a message and where it goes.
type Send struct {
	To      Destination
	Message Message
	// Renews is set for a copy that takes the place of its original, and carries on from its Attempts.
	Renews   bool
	Attempts int
}

// Source is a queue, or else a named subscription to a topic.
type Source struct {
	Queue        string
	Topic        string
	Subscription string
}

// IsSubscription reports whether the source is not a queue.
func (s Source) IsSubscription() bool { return s.Topic != "" || s.Subscription != "" }

// Name is the queue's name, or topic:subscription.
func (s Source) Name() string {
	if s.IsSubscription() {
		return s.Topic + ":" + s.Subscription
	}
	return s.Queue
}

// IsDeadLetterQueue reports whether the source is the end of the line for its messages.
func (s Source) IsDeadLetterQueue() bool { return strings.HasSuffix(s.Queue, DeadLetterSuffix) }

// DeadLetterQueue is where the source's rejected messages go.
func (s Source) DeadLetterQueue() Destination { return Destination{Name: s.Name() + DeadLetterSuffix} }

// These names are stored on the broker, so they never change.
const (
	DeadLetterSuffix = ".dlq"

	HeaderDeadLetterReason   = "dead-letter-reason"
	HeaderDeadLetterOrigin   = "dead-letter-origin"
	HeaderDeadLetterAttempts = "dead-letter-attempts"
	HeaderDeadLetterTime     = "dead-letter-time"
)

// IsDeadLetterHeader reports whether the gateway writes this header when it dead-letters a message.
func IsDeadLetterHeader(name string) bool {
	switch name {
	case HeaderDeadLetterReason, HeaderDeadLetterOrigin, HeaderDeadLetterAttempts, HeaderDeadLetterTime:
		return true
	}
	return false
}

// Login is a name and password on the broker.
type Login struct{ User, Password string }

// Caller is who asks. Connections are never shared between callers of different names.
type Caller struct {
	Name string
	// Login is nil when the caller uses the gateway's own login.
	Login *Login
}

// IsPortable reports whether every broker can carry r in a name.
func IsPortable(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '.' || r == '_' || r == '-' || r == ':'
}
