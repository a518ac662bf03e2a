package stompdriver

import (
	"context"
	"strings"

	"stompgate/internal/driver"
	"stompgate/internal/message"
	"stompgate/internal/stomp"
)

const (
	dialectStandard = "standard"
	dialectActiveMQ = "activemq"
	dialectRabbitMQ = "rabbitmq"
	dialectCautious = "cautious"

	embeddedServer = "stompgate-embedded/"
	activeMQServer = "ActiveMQ/" // the slash tells it from Artemis
	artemisServer  = "ActiveMQ-Artemis/"
	rabbitServer   = "RabbitMQ/"
)

// Dialects are the values of Config.Dialect.
var Dialects = []string{dialectStandard, dialectActiveMQ, dialectRabbitMQ, dialectCautious}

// dialect is everything that differs between brokers.
type dialect interface {
	describe() driver.Info
	// survives reports whether a connection is still usable after this ERROR.
	survives(*stomp.ServerError) bool

	// forbids returns the part of a name, beyond the portable characters, that is not exactly one destination.
	forbids(message.Destination) string
	checkMessage(*message.Message, stomp.Version) error
	// appendSendHeaders adds the destination, and whatever is spelt in this broker's own way.
	appendSendHeaders(stomp.Headers, *message.Send) stomp.Headers
	// identify fills in the message's id, and what the broker tells of its earlier deliveries.
	identify(*driver.Incoming, stomp.Headers)

	// beforePublish makes sure that a send to the destination will not vanish.
	beforePublish(context.Context, message.Caller, message.Destination, *driver.Work) error
	// sharing says which publishing work may go in one broker transaction.
	sharing() sharing
	// publish runs work that only sends, and settle work on a Consumer's connection.
	publish(context.Context, *conn, *attempt) error
	settle(context.Context, *conn, *attempt) error

	// openConsumer connects, and says how to subscribe.
	openConsumer(context.Context, message.Source, dialRequest) (*conn, subscribing, error)
	createSubscription(context.Context, message.Caller, message.Source) error
	deleteSubscription(context.Context, message.Caller, message.Source) error

	close()
}

type sharing uint8

const (
	shareNever sharing = iota
	// shareSameDestination is for brokers where one refusal leaves everything in flight unknown.
	shareSameDestination
	// shareSameDestinations is for brokers that roll a refused group back, but where a full queue blocks a connection.
	shareSameDestinations
)

func detectDialect(server string) string {
	switch {
	case strings.HasPrefix(server, embeddedServer):
		return dialectStandard
	case strings.HasPrefix(server, activeMQServer):
		return dialectActiveMQ
	case strings.HasPrefix(server, rabbitServer):
		return dialectRabbitMQ
	}
	return dialectCautious
}

func newDialect(name string, b *Broker, server string) dialect {
	base := plainStomp{b}
	switch name {
	case dialectStandard:
		return &standard{plainStomp: base, embedded: strings.HasPrefix(server, embeddedServer)}
	case dialectActiveMQ:
		return &activeMQ{base}
	case dialectRabbitMQ:
		return newRabbitMQ(base)
	}
	return &cautious{plainStomp: base, artemis: strings.HasPrefix(server, artemisServer)}
}

func unescapesConnect(server string) bool {
	return strings.HasPrefix(server, rabbitServer) || strings.HasPrefix(server, activeMQServer)
}

// plainStomp is what a dialect does unless its broker needs something else.
type plainStomp struct{ broker *Broker }

func (plainStomp) survives(*stomp.ServerError) bool { return false }

func (plainStomp) checkMessage(*message.Message, stomp.Version) error { return nil }

func (plainStomp) beforePublish(context.Context, message.Caller, message.Destination, *driver.Work) error {
	return nil
}

func (plainStomp) createSubscription(context.Context, message.Caller, message.Source) error {
	return errNoSubscriptions
}

func (plainStomp) deleteSubscription(context.Context, message.Caller, message.Source) error {
	return errNoSubscriptions
}

func (plainStomp) close() {}
