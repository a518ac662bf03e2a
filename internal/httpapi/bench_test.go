package httpapi

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"stompgate/internal/message"
	"stompgate/internal/session"
)

var benchmarkPayload = `{"order":42,"note":"` + strings.Repeat("x", 234) + `"}`

func relayRequest(deliveries ...string) []byte {
	var operations []string
	for _, id := range deliveries {
		operations = append(operations, fmt.Sprintf(`{"op":"ack","delivery":%q},{"op":"send","queue":"q","json":%s}`, id, benchmarkPayload))
	}
	return []byte(`{"commit":true,"operations":[` + strings.Join(operations, ",") + `]}`)
}

func BenchmarkDecodeRelay(b *testing.B) {
	for _, batch := range []int{1, 64} {
		b.Run(fmt.Sprint(batch), func(b *testing.B) {
			request, bounds := relayRequest(strings.Fields(strings.Repeat("d_0123456789abcdefghijklmnopqrst ", batch))...), testBounds()
			b.SetBytes(int64(len(request)))
			b.ReportAllocs()
			for b.Loop() {
				if _, err := decodeRequest(request, beginFields, bounds); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkEncodeDelivery(b *testing.B) {
	for name, body := range map[string]string{
		"256B": benchmarkPayload, "64KiB": strings.Repeat(benchmarkPayload, 256), "64KiB-binary": strings.Repeat("\xff", 64<<10),
	} {
		b.Run(name, func(b *testing.B) {
			d := session.Delivery{
				ID: "d_0123456789abcdefghijklmnopqrst", Source: message.Source{Queue: "orders"}, State: "RECEIVED", Attempt: 1,
				LeaseExpiresAt: time.Now(), HasBody: true,
				Message: message.Message{ID: "0c0ffee0-0000-4000-8000-000000000000", ContentType: "application/json", Body: []byte(body)},
			}
			var encoded []byte
			b.SetBytes(int64(len(body)))
			b.ReportAllocs()
			for b.Loop() {
				encoded = appendDelivery(encoded[:0], &d)
			}
		})
	}
}

// socketless stands in for net/http's writer, to leave its cost out.
type socketless struct {
	header http.Header
	status int
	body   []byte
}

func (w *socketless) Header() http.Header              { return w.header }
func (w *socketless) WriteHeader(status int)           { w.status = status }
func (w *socketless) Flush()                           {}
func (w *socketless) SetWriteDeadline(time.Time) error { return nil }

func (w *socketless) Write(p []byte) (int, error) {
	w.body = append(w.body, p...)
	return len(p), nil
}

func (w *socketless) post(b *testing.B, a *API, r *http.Request, body []byte) {
	clear(w.header)
	w.body, r.Body, r.ContentLength = w.body[:0], io.NopCloser(bytes.NewReader(body)), int64(len(body))
	if a.ServeHTTP(w, r); w.status != http.StatusOK {
		b.Fatalf("%d %s", w.status, w.body)
	}
}

// BenchmarkSend and BenchmarkRelay run from the router down to the embedded broker.
func BenchmarkSend(b *testing.B) {
	a, _ := newAPI(b)
	w, body := &socketless{header: http.Header{}}, []byte(benchmarkPayload)
	send := httptest.NewRequest(http.MethodPost, "/v1/topics/unheard/messages", nil)
	b.ReportAllocs()
	for b.Loop() {
		w.post(b, a, send, body)
	}
}

func BenchmarkRelay(b *testing.B) {
	a, _ := newAPI(b)
	w := &socketless{header: http.Header{}}
	w.post(b, a, httptest.NewRequest(http.MethodPost, sendPath, nil), []byte(benchmarkPayload))
	receive := httptest.NewRequest(http.MethodPost, "/v1/queues/q/receive?wait=30s", nil)
	commit := httptest.NewRequest(http.MethodPost, "/v1/transactions", nil)
	head, tail, _ := bytes.Cut(relayRequest("@"), []byte("@"))
	b.ReportAllocs()
	for b.Loop() {
		w.post(b, a, receive, nil)
		id, _, _ := bytes.Cut(bytes.TrimPrefix(w.body, []byte(`{"deliveries":[{"id":"`)), []byte(`"`))
		w.post(b, a, commit, bytes.Join([][]byte{head, id, tail}, nil))
	}
}
