package observe

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-chi/chi/v5"
	"go.uber.org/goleak"

	"stompgate/internal/failure"
	"stompgate/internal/message"
)

const traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fixture serves one route behind the middleware.
type fixture struct {
	metrics *Metrics
	log     strings.Builder
	router  chi.Router
}

func newFixture(handler http.HandlerFunc) *fixture {
	f := &fixture{metrics: NewMetrics(), router: chi.NewRouter()}
	f.router.Use(NewRequests(f.metrics, nil, slog.New(slog.NewJSONHandler(&f.log, nil))).Middleware)
	f.router.Post("/v1/queues/{queue}/messages", handler)
	return f
}

func (f *fixture) call(method, target string, headers ...string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(method, target, nil), httptest.NewRecorder()
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	f.router.ServeHTTP(w, r)
	return w
}

func (f *fixture) send(headers ...string) *httptest.ResponseRecorder {
	return f.call(http.MethodPost, "/v1/queues/orders/messages?message_id=private", headers...)
}

func refuse(status int, code failure.Code) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		NoteCaller(r.Context(), "billing")
		w.(*recorder).NoteProblem(failure.New(code, "the cause"))
		w.WriteHeader(status)
	}
}

func TestNoRequestCanMakeANewSeries(t *testing.T) {
	f := newFixture(func(http.ResponseWriter, *http.Request) {})
	for i := range 20 {
		f.call(http.MethodPost, fmt.Sprintf("/v1/queues/q%d/messages", i))
		f.call(http.MethodGet, fmt.Sprintf("/page%d", i))
		f.call(fmt.Sprint("VERB", i), "/v1/queues/q/messages")
	}
	scrape := httptest.NewRecorder()
	f.metrics.Handler().ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	series := slices.DeleteFunc(strings.Split(scrape.Body.String(), "\n"), func(line string) bool {
		return !strings.HasPrefix(line, "stompgate_http_requests_total")
	})
	if !slices.Equal(series, []string{
		`stompgate_http_requests_total{method="GET",route="unmatched",status="404"} 20`,
		`stompgate_http_requests_total{method="OTHER",route="unmatched",status="405"} 20`,
		`stompgate_http_requests_total{method="POST",route="/v1/queues/{queue}/messages",status="200"} 20`,
	}) {
		t.Errorf("got %q", series)
	}
	if f.log.Len() > 0 {
		t.Errorf("ordinary requests were logged at info: %s", &f.log)
	}
}

func TestALogLineNamesTheRequestButNotItsURL(t *testing.T) {
	f := newFixture(refuse(http.StatusForbidden, failure.Forbidden))
	id := f.send("Traceparent", traceparent).Header().Get(requestIDHeader)
	var line map[string]any
	if err := json.Unmarshal([]byte(f.log.String()), &line); err != nil {
		t.Fatal(err)
	}
	for name, value := range map[string]any{
		"request_id": id, "caller": "billing", "queue": "orders", "status": 403.0, "code": "forbidden", "detail": "the cause", "trace_id": traceparent[3:35],
	} {
		if line[name] != value {
			t.Errorf("%s is %v, not %v", name, line[name], value)
		}
	}
	if strings.Contains(f.log.String(), "private") {
		t.Errorf("the query was logged: %s", &f.log)
	}
}

func TestAPlainRequestIDIsKeptAndAnyOtherReplaced(t *testing.T) {
	f, seen := newFixture(func(http.ResponseWriter, *http.Request) {}), map[string]bool{"": true}
	for given, kept := range map[string]bool{"lb-7f3a:1": true, "": false, "a b": false, `a"b`: false, "é": false, strings.Repeat("a", 129): false} {
		got := f.send(requestIDHeader, given).Header().Get(requestIDHeader)
		if (got == given) != kept || seen[got] {
			t.Errorf("%q became %q", given, got)
		}
		seen[got] = true
	}
}

func TestAFloodOfRefusalsIsRationedButUnknownOutcomesAreNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		down := newFixture(refuse(http.StatusServiceUnavailable, failure.BrokerUnavailable))
		unknown := newFixture(refuse(http.StatusGatewayTimeout, failure.OutcomeUnknown))
		for i := range linesPerSecond + 51 {
			if i == linesPerSecond+50 {
				time.Sleep(time.Second)
			}
			down.send()
			unknown.send()
		}
		if lines := strings.Count(down.log.String(), "\n"); lines != linesPerSecond+1 || !strings.Contains(down.log.String(), `"lines_skipped":50`) {
			t.Errorf("%d lines, or no count of the rest", lines)
		}
		if lines := strings.Count(unknown.log.String(), "\n"); lines != linesPerSecond+51 {
			t.Errorf("%d lines for unknown outcomes", lines)
		}
	})
}

func TestStamp(t *testing.T) {
	type headers = []message.Header
	parent, state := message.Header{Name: "traceparent", Value: traceparent}, message.Header{Name: "tracestate", Value: "a=1"}
	own, other := message.Header{Name: "TraceParent", Value: "own"}, message.Header{Name: "k", Value: "v"}
	for name, c := range map[string]struct {
		traceparent   string
		before, after headers
	}{
		"both are added":      {traceparent, nil, headers{parent, state}},
		"none to add":         {"", nil, nil},
		"a malformed one":     {"00-xyz", nil, nil},
		"its own stays":       {traceparent, headers{own}, headers{own}},
		"room for only one":   {traceparent, headers{other}, headers{other, parent}},
		"no room for any one": {traceparent, headers{other, other}, headers{other, other}},
	} {
		message := message.Message{Headers: c.before}
		f := newFixture(func(_ http.ResponseWriter, r *http.Request) { Stamp(r.Context(), &message, 2, 100) })
		f.send("Traceparent", c.traceparent, "Tracestate", state.Value)
		if !slices.Equal(message.Headers, c.after) {
			t.Errorf("%s: got %v", name, message.Headers)
		}
	}
}
