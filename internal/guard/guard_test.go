package guard

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"stompgate/internal/failure"
)

const (
	send    = "POST http://localhost:8080/v1/queues/q/messages"
	stream  = "GET http://localhost:8080/v1/queues/q/stream"
	browser = "User-Agent: Mozilla/5.0|Accept-Language: en"
	passed  = "passed"
)

// serve answers with a refusal's code, or with "passed". Headers are separated by |.
func serve(t *testing.T, config Config, request, headers string) *httptest.ResponseRecorder {
	t.Helper()
	config.Refuse = func(w http.ResponseWriter, _ *http.Request, err error) { _, _ = w.Write([]byte(failure.CodeOf(err))) }
	middleware, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	method, target, _ := strings.Cut(request, " ")
	ctx := context.WithValue(t.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.ParseIP("192.0.2.7")})
	r, w := httptest.NewRequestWithContext(ctx, method, target, nil), httptest.NewRecorder()
	for header := range strings.SplitSeq(headers, "|") {
		if name, value, found := strings.Cut(header, ": "); found {
			r.Header.Set(name, value)
		}
	}
	middleware(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(passed)) })).ServeHTTP(w, r)
	return w
}

func TestOrigins(t *testing.T) {
	const refused = string(failure.OriginNotAllowed)
	config := Config{Origins: []string{"HTTPS://App.example.com:443/"}}
	for _, c := range []struct{ request, headers, want string }{
		{send, "", passed},
		{send, "Origin: http://localhost:8080", passed},
		{send, "Origin: https://app.example.com|Sec-Fetch-Site: cross-site", passed},
		{send, "Origin: https://public.example.com|Sec-Fetch-Site: same-origin", passed},
		{send, "Origin: http://app.example.com", refused},
		{send, "Origin: https://app.example.com.example.net", refused},
		{send, "Origin: http://localhost:3000", refused},
		{send, "Origin: null", refused},
		{send, "Origin: https://localhost:8080|Sec-Fetch-Site: cross-site", refused},
		{"POST https://localhost:8080/v1/transactions", "Origin: http://localhost:8080", refused},
		{"OPTIONS http://localhost:8080/v1/transactions", "Origin: https://example.net|Access-Control-Request-Method: POST", refused},
		{stream, "", passed},
		{stream, "Origin: https://example.net", refused},
		{stream, "Sec-Fetch-Site: cross-site", refused},
		{stream, "Sec-Fetch-Site: same-site", refused},
		{stream, "Sec-Fetch-Site: same-origin|" + browser, passed},
		{stream, "Sec-Fetch-Site: none|" + browser, passed},
		{stream, browser, refused},
		{stream, browser + "|Referer: http://example.net/", refused},
		{stream, browser + "|Referer: http://localhost:8080/", passed},
		{stream, "User-Agent: Mozilla/5.0 PowerShell/7.5", passed},
		{"GET http://localhost:8080/docs", "Sec-Fetch-Site: cross-site", passed},
	} {
		if got := serve(t, config, c.request, c.headers).Body.String(); got != c.want {
			t.Errorf("%s with %q: %s, want %s", c.request, c.headers, got, c.want)
		}
	}
}

func TestAnAllowedOriginMayReadAndIsAnsweredItsPreflight(t *testing.T) {
	for _, allowed := range []string{"https://app.example.com", "*"} {
		config, origin := Config{Origins: []string{allowed}}, "Origin: https://app.example.com"
		answer := serve(t, config, send, origin).Header()
		if answer.Get("Access-Control-Allow-Origin") != "https://app.example.com" || answer.Get("Vary") != "Origin" ||
			answer.Get("Access-Control-Expose-Headers") != "*" || answer.Get("Access-Control-Allow-Credentials") != "" {
			t.Errorf("got %v", answer)
		}
		preflight := serve(t, config, "OPTIONS http://localhost/v1/transactions/t", origin+"|Access-Control-Request-Method: DELETE")
		if preflight.Code != http.StatusNoContent || preflight.Body.Len() > 0 || !strings.Contains(preflight.Header().Get("Access-Control-Allow-Methods"), "DELETE") {
			t.Errorf("got %+v", preflight)
		}
	}
}

func TestHosts(t *testing.T) {
	for host, allowed := range map[string]bool{
		"localhost:8080": true, "LOCALHOST.": true, "127.0.0.1:9": true, "[::1]:8080": true, "[::1]": true, "192.0.2.7:8080": true,
		"gateway.example.com:444": true, "192.0.2.8": false, "example.net:8080": false, "localhost.example.net": false, "127.0.0.1.example.net": false,
	} {
		request := "GET http://" + host + "/"
		if got := serve(t, Config{Hosts: []string{"Gateway.example.com"}}, request, "").Body.String(); (got == passed) != allowed {
			t.Errorf("%s: %s", host, got)
		}
		if got := serve(t, Config{}, request, "").Body.String(); got != passed {
			t.Errorf("%s, with no check: %s", host, got)
		}
	}
}

func TestSettingsThatCouldNeverMatchAreRefused(t *testing.T) {
	for _, origin := range []string{"", "null", "app.example.com", "localhost:3000", "https://*.example.com", "https://example.com/app", "https://bücher.example"} {
		if _, err := New(Config{Origins: []string{origin}}); err == nil || !strings.Contains(err.Error(), "--cors-origin") {
			t.Errorf("%q: %v", origin, err)
		}
	}
	for _, host := range []string{"", "*", "https://example.com"} {
		if _, err := New(Config{Hosts: []string{host}}); err == nil || !strings.Contains(err.Error(), "--allowed-host") {
			t.Errorf("%q: %v", host, err)
		}
	}
}
