package auth

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"stompgate/internal/failure"
)

var quiet = slog.New(slog.DiscardHandler)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func bearer(token string) *http.Request {
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.Header.Set("Authorization", "Bearer "+token)
	return r
}

// want authenticates r, and ends the test unless that fails with the code, or succeeds for "".
func want(t *testing.T, a Authenticator, r *http.Request, code failure.Code) *Principal {
	t.Helper()
	p, err := a.Authenticate(r)
	if failure.CodeOf(err) != code {
		t.Fatalf("want the code %q, got %q: %v", code, failure.CodeOf(err), err)
	}
	return p
}

func wantLapsed(t *testing.T, a Authenticator, r *http.Request, name string) {
	t.Helper()
	p, err := a.Authenticate(r)
	if caller, found := LapsedCaller(err); p != nil || caller.Name != name || found != (name != "") {
		t.Fatalf("want a refusal of the lapsed caller %q, got %q: %v", name, caller.Name, err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("want an error with %q, got %v", part, err)
		}
	}
}
