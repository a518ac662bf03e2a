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
	// fault serves the requests whose path has spoilt in it.
	spoilt string
	fault  fault
}

// fault serves a request in place of the gateway, which it may call.
type fault func(w http.ResponseWriter, r *http.Request, gateway http.Handler)

func loseRequest(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
	w.WriteHeader(http.StatusBadGateway)
}

func loseAnswer(w http.ResponseWriter, r *http.Request, gateway http.Handler) {
	gateway.ServeHTTP(httptest.NewRecorder(), r)
	w.WriteHeader(http.StatusBadGateway)
}

func (f *front) spoil(pathPart string, with fault) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.spoilt, f.fault = pathPart, with
}

func (f *front) mend() { f.spoil("", nil) }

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
		f.mu.Lock()
		if strings.HasPrefix(r.URL.Path, "/v1/") {
			f.calls[r.Method+" "+r.URL.Path]++
		}
		spoilt, fault := f.spoilt, f.fault
		f.mu.Unlock()
		if fault != nil && strings.Contains(r.URL.Path, spoilt) {
			fault(w, r, proxy)
		} else {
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
