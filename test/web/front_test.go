package web_test

import (
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"
)

// front is a reverse proxy before a gateway. It also serves the gateway under /mounted/.
type front struct {
	*httptest.Server

	mu    sync.Mutex
	calls map[string]int
	// For a path that has one of these in it, it answers as a proxy does that has lost the gateway: before it has passed the request on, or after.
	requestsLost, answersLost string
}

func (f *front) lose(requests, answers string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.requestsLost, f.answersLost = requests, answers
}

func startFront(t *testing.T, gateway string) *front {
	target, err := url.Parse(gateway)
	if err != nil {
		t.Fatal(err)
	}
	transport := &http.Transport{}
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, proxy.ErrorLog = transport, log.New(io.Discard, "", 0)

	f := &front{calls: map[string]int{}}
	mux := http.NewServeMux()
	mux.Handle("/mounted/", http.StripPrefix("/mounted", proxy))
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		has := func(part string) bool { return part != "" && strings.Contains(r.URL.Path, part) }
		f.mu.Lock()
		if strings.HasPrefix(r.URL.Path, "/v1/") {
			f.calls[r.Method+" "+r.URL.Path]++
		}
		loseRequest, loseAnswer := has(f.requestsLost), has(f.answersLost)
		f.mu.Unlock()
		switch {
		case loseRequest:
			w.WriteHeader(http.StatusBadGateway)
		case loseAnswer:
			proxy.ServeHTTP(httptest.NewRecorder(), r)
			w.WriteHeader(http.StatusBadGateway)
		default:
			proxy.ServeHTTP(w, r)
		}
	})
	f.Server = httptest.NewServer(mux)
	t.Cleanup(func() {
		f.CloseClientConnections()
		f.Close()
		transport.CloseIdleConnections()
	})
	return f
}

// apiCalls counts the requests to /v1 by method and path, leaving out those under /mounted/.
func (f *front) apiCalls() map[string]int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return maps.Clone(f.calls)
}
