package stompdriver

import (
	"context"
	"errors"
	"strings"

	"stompgate/internal/failure"
	"stompgate/internal/stomp"
)

var errNoSubscriptions = failure.New(failure.SubscriptionsUnsupported,
	"This broker's dialect has no durable subscriptions. Bind a queue to the topic with the broker's own tools and receive from that, or see --dialect.")

// explain gives the broker's words for an ERROR. The frame's body is used only where it is known to be
// a sentence: other brokers quote the offending frame there, message body and all.
func explain(said *stomp.ServerError) string {
	const maxLength = 300
	text := said.Frame.Headers.Get("message")
	if isRabbitVerdict(text) || text == "Bad CONNECT" {
		line, _, _ := strings.Cut(string(said.Frame.Body), "\n")
		text += ": " + line
	}
	return prefix(text, maxLength)
}

// mentions reports whether err is an ERROR whose explanation has any of the lower-case phrases.
func mentions(err error, phrases ...string) bool {
	said, ok := errors.AsType[*stomp.ServerError](err)
	if !ok {
		return false
	}
	text := strings.ToLower(said.Frame.Headers.Get("message") + " " + string(said.Frame.Body))
	for _, phrase := range phrases {
		if strings.Contains(text, phrase) {
			return true
		}
	}
	return false
}

// errorMessage is an ERROR's message header, or "" for any other error.
func errorMessage(err error) string {
	if said, ok := errors.AsType[*stomp.ServerError](err); ok {
		return said.Frame.Headers.Get("message")
	}
	return ""
}

// isDenial reports whether an ERROR is about permission. It goes by how the message starts, since what
// follows can quote a destination, whose name the sender chose.
func isDenial(err error) bool {
	text := errorMessage(err)
	if strings.HasPrefix(text, "User ") { // ActiveMQ
		return strings.Contains(text, " is not authorized to ") || strings.Contains(text, "password is invalid")
	}
	return text == "access_refused" || text == "Bad CONNECT" || strings.HasPrefix(text, "AMQ229032") // the last is Artemis
}

// refusal is the failure for an ERROR after which none of the work took effect. It is nil for any other error.
func refusal(err error) *failure.Error {
	said, ok := errors.AsType[*stomp.ServerError](err)
	switch {
	case !ok || mentions(err, "connection_forced"):
		return nil
	case isDenial(err):
		return failure.New(failure.BrokerDenied, "The broker denied permission (%s). Nothing took effect; check the login's permissions on the broker.", explain(said))
	}
	return failure.New(failure.BrokerRefused, "The broker refused (%s). Nothing took effect.", explain(said))
}

// beforeCommit is the failure for work that the broker will roll back, since it never got a COMMIT.
func beforeCommit(err error) *failure.Error {
	if refused := refusal(err); refused != nil {
		return refused
	}
	return failure.New(failure.CommitInterrupted, "The commit was cut short before COMMIT was written (%s). Nothing took effect; try again.", describe(err))
}

// afterCommit is the failure for work that the broker may have carried out.
func afterCommit(err error) *failure.Error {
	return failure.New(failure.OutcomeUnknown,
		"The broker got the work but did not confirm it (%s). Any part may have taken effect, but no ack without its sends; trying again can repeat the sends.", describe(err))
}

// whileOpening is the failure for setting up a queue, a subscription or a consumer.
func whileOpening(err error) error {
	if err == nil {
		return nil
	}
	if known, ok := errors.AsType[*failure.Error](err); ok {
		return known
	}
	if refused := refusal(err); refused != nil {
		return refused
	}
	return unavailable(err)
}

func describe(err error) string {
	if said, ok := errors.AsType[*stomp.ServerError](err); ok {
		return explain(said)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return "no answer within --commit-timeout; the broker may be short of memory, or a destination full"
	}
	return err.Error()
}
