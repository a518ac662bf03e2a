package gatewaytest

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestMain(m *testing.M) { Main(m) }

func TestClientCatchesABrokenContract(t *testing.T) {
	const (
		send        = "/v1/queues/a%2Fb/messages"
		plain       = "application/json"
		problem     = "application/problem+json"
		unavailable = `{"type":"about:blank","title":"t","status":503,"code":"broker_unavailable","detail":"d","retryable":true}`
	)
	for name, test := range map[string]struct {
		path        string
		status      int
		contentType string
		body        string
		allowed     bool
	}{
		"a good answer":           {send, 200, plain, `{"message_id":"m"}`, true},
		"a good problem":          {send, 400, problem, `{"type":"about:blank","title":"t","status":400,"code":"invalid_name","detail":"d","retryable":false}`, true},
		"a missing field":         {send, 200, plain, `{}`, false},
		"a field of another type": {send, 200, plain, `{"message_id":1}`, false},
		"an undocumented field":   {send, 200, plain, `{"message_id":"m","extra":1}`, false},
		"an undocumented status":  {send, 201, plain, `{"message_id":"m"}`, false},
		"an undocumented route":   {"/v1/secret", 200, plain, `{}`, false},
		"an undocumented code":    {send, 400, problem, `{"type":"about:blank","title":"t","status":400,"code":"oops","detail":"d","retryable":false}`, false},
		"an error in plain text":  {"/v1/secret", 404, "text/plain", `not found`, false},
		"no Retry-After":          {send, 503, problem, unavailable, false},
		"no Delivery-Id":          {"/v1/queues/a/next", 200, "text/plain", `body`, false},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", test.contentType)
				w.WriteHeader(test.status)
				_, _ = io.WriteString(w, test.body)
			}))
			defer server.Close()
			_, err := NewClient(t, server.URL).Try(t.Context(), http.MethodPost, test.path, nil)
			if test.allowed && err != nil || !test.allowed && !errors.Is(err, ErrBreaksContract) {
				t.Errorf("allowed is %t, but the error is %v", test.allowed, err)
			}
		})
	}
}
