// Package auth decides who a caller is and which queues and topics it may touch.
package auth

import (
	"errors"
	"net/http"
	"slices"

	"stompgate/internal/failure"
	"stompgate/internal/message"
)

// Authenticator finds the caller of a request. Its errors are *failure.Error.
type Authenticator interface {
	// Authenticate is cheap for credentials that were right a moment ago, so a stream can call it for every batch.
	Authenticate(*http.Request) (*Principal, error)
	// Challenge is the WWW-Authenticate header of a 401.
	Challenge() string
}

// Principal is an authenticated caller and what it may do. It is never changed once made.
type Principal struct {
	Caller message.Caller

	restricted bool
	grants     []grant
}

// Restricted reports whether rules apply. If not, MaySend and MayReceive allow everything.
func (p *Principal) Restricted() bool { return p.restricted }

// MaySend returns a Forbidden failure unless a rule lets the caller send there.
func (p *Principal) MaySend(to message.Destination) error {
	if !p.restricted || slices.ContainsFunc(p.grants, func(g grant) bool { return g.allowsSend(to) }) {
		return nil
	}
	return p.forbidden("send to " + to.String())
}

// MayReceive returns a Forbidden failure unless a rule lets the caller receive from there.
// Whoever may receive from a subscription may also create and delete it.
func (p *Principal) MayReceive(from message.Source) error {
	if !p.restricted || slices.ContainsFunc(p.grants, func(g grant) bool { return g.allowsReceive(from) }) {
		return nil
	}
	if from.IsSubscription() {
		return p.forbidden("receive from subscription " + from.Name())
	}
	return p.forbidden("receive from queue " + from.Queue)
}

func (p *Principal) forbidden(action string) error {
	const longestName = 300
	return failure.New(failure.Forbidden, "no rule lets caller %q %.*s; ask the gateway's operator to add one to the rules file",
		p.Caller.Name, longestName, action)
}

// lapsedError refuses credentials that this gateway has accepted before.
type lapsedError struct {
	error
	caller string
}

func (e lapsedError) Unwrap() error { return e.error }

// LapsedCaller names the caller whose once good credentials Authenticate refused, as when a token has expired.
// It grants nothing. If the refused request was adding to a transaction, that one is marked incomplete,
// so that it cannot commit without the operation.
func LapsedCaller(err error) (message.Caller, bool) {
	lapsed, found := errors.AsType[lapsedError](err)
	return message.Caller{Name: lapsed.caller}, found
}

// None makes every request the same unrestricted caller.
func None() Authenticator { return none{everyone: &Principal{}} }

type none struct{ everyone *Principal }

func (n none) Authenticate(*http.Request) (*Principal, error) { return n.everyone, nil }

func (none) Challenge() string { return "" }
