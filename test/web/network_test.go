package web_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"stompgate/internal/testkit/gatewaytest"
)

func TestASendThatTheBrowserRepeatsArrivesOnce(t *testing.T) {
	t.Parallel()
	gateway := gatewaytest.Start(t)
	front := startFront(t, gateway.URL)
	p := open(t, front.URL)
	p.expected = append(p.expected, "net::ERR_")
	var arrivals atomic.Int32
	front.spoil("/messages", func(w http.ResponseWriter, r *http.Request, gateway http.Handler) {
		if arrivals.Add(1) == 1 {
			gateway.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		gateway.ServeHTTP(w, r)
	})
	// Chromium repeats a request only if its connection had been used before.
	var want []string
	p.until("the browser has repeated a send", func() bool {
		arrivals.Store(0)
		p.click("#send-now")
		p.idle()
		want = append(want, `{"hello": "world"}`)
		return arrivals.Load() > 1
	})
	wantBodies(t, gateway.Client, "demo.inbox", want...)
}

func TestThePageKeepsAskingWhateverComesBack(t *testing.T) {
	t.Parallel()
	front := startFront(t, gatewaytest.Start(t).URL)
	p := open(t, front.URL)
	p.expectRefusal(http.StatusServiceUnavailable, http.StatusUnauthorized)
	p.begin()
	problem := func(status int, body string) fault {
		return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.Header().Set("Content-Type", "application/problem+json")
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body)
		}
	}
	thawed := make(chan struct{})
	frozen := func(w http.ResponseWriter, r *http.Request, gateway http.Handler) {
		select {
		case <-thawed:
			gateway.ServeHTTP(w, r)
		case <-r.Context().Done():
		}
	}
	for i, with := range []fault{frozen, problem(http.StatusServiceUnavailable, `{"title":"a proxy's own"}`)} {
		front.spoil("/", with)
		p.until("the page has given up", func() bool {
			eval[int](p, `timeOutRequests()`)
			return p.text("#broker-name") == "No answer from the gateway"
		})
		p.see("#transaction-state", "not confirmed")
		front.mend()
		if i == 0 {
			close(thawed)
		}
		p.see("#broker", "atomic")
		p.see("#transaction-state", "OPEN")
	}

	// As when a token expires, and another question than the transaction's is the first to learn of it.
	front.spoil("/broker", problem(http.StatusUnauthorized, `{"status":401,"code":"unauthenticated","detail":"expired"}`))
	p.see("#broker", "Not signed in")
	p.see("#transaction-state", "not confirmed")
}
