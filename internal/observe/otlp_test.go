package observe

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// exportTwice sends two batches of one span each, and returns the log.
func exportTwice(t *testing.T, endpoint string) string {
	t.Helper()
	var log strings.Builder
	tracer, err := NewTracer(t.Context(), TracerConfig{Endpoint: endpoint, SampleRatio: 1, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	if err != nil {
		t.Fatal(err)
	}
	for range 2 {
		_, span := tracer.tracer.Start(t.Context(), "request")
		span.End()
		if err := tracer.provider.ForceFlush(t.Context()); err != nil {
			t.Error(err)
		}
	}
	if err := tracer.Close(); err != nil {
		t.Fatal(err)
	}
	return log.String()
}

func TestTheEndpointAloneSaysWhereAndHowSpansGo(t *testing.T) {
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "X-Key=other")
	t.Setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf")
	for path, want := range map[string]string{"": "/v1/traces", "/?key=k": "/v1/traces?key=k", "/a%2Fb/": "/a%2Fb/"} {
		requests := make(chan string, 2)
		collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			user, password, _ := r.BasicAuth()
			requests <- fmt.Sprint(user, ":", password, " ", r.RequestURI, " ", r.Header["Content-Type"], r.Header["Content-Encoding"], r.Header["X-Key"])
		}))
		log := exportTwice(t, "http://app:p%40ss@"+collector.Listener.Addr().String()+path)
		collector.Close()
		close(requests)
		if got := <-requests; got != "app:p@ss "+want+" [application/json] [] []" || log != "" {
			t.Errorf("%q: the collector got %q, and the log has %q", path, got, log)
		}
	}
}

func TestAnOutageIsLoggedOnceWithNoSecret(t *testing.T) {
	for cause, handler := range map[string]http.HandlerFunc{
		"answers 401": func(w http.ResponseWriter, r *http.Request) { http.Error(w, r.RequestURI, http.StatusUnauthorized) },
		"answers 503": func(w http.ResponseWriter, r *http.Request) {
			http.Error(w, r.RequestURI, http.StatusServiceUnavailable)
		},
		"redirects": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, r.RequestURI, http.StatusTemporaryRedirect)
		},
	} {
		collector := httptest.NewServer(handler)
		log := exportTwice(t, "http://hunter2:hunter2@"+collector.Listener.Addr().String()+"/hunter2?key=hunter2")
		collector.Close()
		if strings.Count(log, "dropping spans") != 1 || !strings.Contains(log, cause) || strings.Contains(log, "hunter2") {
			t.Errorf("want one line with %q and no secret, got %s", cause, log)
		}
	}
}
