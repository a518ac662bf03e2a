package httpapi

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"runtime/debug"

	"stompgate/internal/auth"
	"stompgate/internal/broker"
	"stompgate/internal/failure"
	"stompgate/internal/txn"
)

// route says what a route accepts. Anything else is refused before its handler runs.
type route struct {
	query []string
	// body is true if the handler reads the request's body.
	body bool
	// adds is true if the request adds to a transaction, which must then learn of a refusal.
	adds bool
	// transaction is the id in the path, if there is one.
	transaction string
}

// call is one request of an authenticated caller.
type call struct {
	api   *API
	w     http.ResponseWriter
	r     *http.Request
	route route
	who   *auth.Principal
	query query

	bodyRead bool
	// counted is the room that the body has taken from RequestBytes.
	counted int64
	// askedCore is true once the core has said which transaction, if any, a problem is to embed.
	askedCore bool
	extras    problemExtras
}

// serve authenticates and checks a request, then runs handle, which either answers or returns an error.
func (a *API) serve(w http.ResponseWriter, r *http.Request, route route, handle func(*call) error) {
	c := &call{api: a, w: w, r: r, route: route}
	surplus := closeIfSurplus(w, r)
	who, err := a.Auth.Authenticate(r)
	if err != nil {
		c.refuse(err)
		return
	}
	c.who = who
	a.inFlight.Add(1)
	defer c.finish()
	if surplus {
		err = failure.New(failure.Overloaded, "the gateway has %d HTTP connections open, which is its limit "+
			"(--max-http-connections); reuse connections, or try again shortly", a.Bounds.HTTPConnections)
	}
	if err == nil {
		err = c.query.parse(r.URL.RawQuery, route.query)
	}
	if err == nil && !route.body {
		err = c.requireNoBody()
	}
	if err == nil {
		err = handle(c)
	}
	if err != nil {
		c.refuse(err)
	}
}

// finish must be deferred directly, or it cannot recover.
func (c *call) finish() {
	defer c.api.inFlight.Add(-1)
	c.releaseBody()
	if cause := recover(); cause != nil {
		c.api.Logger.Error("a request panicked", "route", c.r.Pattern, "cause", cause, "stack", string(debug.Stack()))
		c.refuse(failure.New(failure.Internal, "the gateway has a defect, and any part of this request may have "+
			"taken effect; its log has the details"))
	}
}

func (c *call) caller() broker.Caller { return c.who.Caller }

// about passes on an answer of the core, noting the transaction that a problem is to embed.
func (c *call) about(tx *txn.Transaction, err error) error {
	c.askedCore, c.extras.transaction = true, tx
	return err
}

// refuse answers with a problem. A transaction learns of the refusal first, or a commit could overtake the news.
func (c *call) refuse(err error) {
	c.releaseBody()
	if errors.Is(err, context.Canceled) && c.r.Context().Err() != nil {
		err = errClientGone
	}
	if c.who != nil {
		for _, id := range c.refusedTransactions() {
			c.api.Transactions.NoteRefusal(c.caller(), id)
		}
		c.findTransaction()
	}
	if failure.CodeOf(err) == failure.Unauthenticated && c.api.Auth.Challenge() != "" {
		c.w.Header().Set("WWW-Authenticate", c.api.Auth.Challenge())
	}
	if !c.bodyRead && c.r.ProtoMajor == 1 && (c.r.ContentLength < 0 || c.r.ContentLength > uncountedBodyBytes) {
		// To keep the connection, net/http would read the body before it answers.
		c.w.Header().Set("Connection", "close")
	}
	c.api.allowWrite(c.w)
	writeProblem(c.w, failure.From(err), c.extras)
}

// refusedTransactions reads the query leniently, since a fault elsewhere in it may be the reason for the refusal.
func (c *call) refusedTransactions() []string {
	switch {
	case !c.route.adds:
		return nil
	case c.route.transaction != "":
		return []string{c.route.transaction}
	}
	values, _ := url.ParseQuery(c.r.URL.RawQuery)
	return values["transaction"]
}

// findTransaction lets a problem that arose before the core was asked show that its transaction is as it was.
func (c *call) findTransaction() {
	id := c.route.transaction
	if id == "" {
		id = c.query.text("transaction")
	}
	if id != "" && !c.askedCore {
		if tx, err := c.api.Transactions.Get(c.caller(), id); err == nil {
			c.extras.transaction = tx
		}
	}
}

var errClientGone = failure.New(failure.RequestTimeout, "the client closed its connection before the answer")
