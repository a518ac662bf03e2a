package auth

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"stompgate/internal/failure"
	"stompgate/internal/message"
	"stompgate/internal/testkit/tempfile"
)

func mustKey(t *testing.T, caller string) (key, line string) {
	t.Helper()
	key, line, err := NewKey(caller)
	if err != nil {
		t.Fatal(err)
	}
	return key, line
}

func mustTokens(t *testing.T, keys, rules string) *Tokens {
	t.Helper()
	tokens, err := NewTokens(TokenConfig{KeysFile: tempfile.Write(t, keys), RulesFile: tempfile.Write(t, rules), Failures: NewLimiter(10, nil), Logger: quiet})
	if err != nil {
		t.Fatal(err)
	}
	return tokens
}

func TestAReloadTakesBothFilesOrNeither(t *testing.T) {
	old, oldLine := mustKey(t, "billing")
	renewed, renewedLine := mustKey(t, "billing")
	tokens := mustTokens(t, oldLine, "billing send queue a")

	tempfile.Rewrite(t, tokens.config.KeysFile, renewedLine)
	tempfile.Rewrite(t, tokens.config.RulesFile, "billing sned queue b")
	wantError(t, tokens.Reload(), "line 1")
	want(t, tokens, bearer(old), "")
	want(t, tokens, bearer(renewed), failure.Unauthenticated)

	tempfile.Rewrite(t, tokens.config.RulesFile, "billing send queue b")
	if err := tokens.Reload(); err != nil {
		t.Fatal(err)
	}
	want(t, tokens, bearer(old), failure.Unauthenticated)
	p := want(t, tokens, bearer(renewed), "")
	if p.Caller.Name != "billing" || p.MaySend(message.Destination{Name: "a"}) == nil || p.MaySend(message.Destination{Name: "b"}) != nil {
		t.Errorf("got %+v", p)
	}
}

func TestTheKeysFileIsNoCredential(t *testing.T) {
	_, line := mustKey(t, "billing")
	hash := strings.Fields(line)[1]
	for _, token := range []string{hash, strings.TrimPrefix(hash, hashPrefix), "billing", ""} {
		want(t, mustTokens(t, line, ""), bearer(token), failure.Unauthenticated)
	}
}

func TestAMistakeInTheKeysNamesItsLineAndNoKey(t *testing.T) {
	key, good := mustKey(t, "billing")
	hash := strings.Fields(good)[1]
	for line, cause := range map[string]string{
		"audit " + key:                "only hashes",
		key:                           "only hashes",
		"audit," + key:                "separate fields with spaces",
		"audit":                       "a caller and a hash",
		"audit " + hash + " spare":    "a caller and a hash",
		"audit " + hash[:len(hash)-2]: "64 hexadecimal digits",
		"audit " + hash:               "line 1 gives the same key to another caller",
		"audit-* " + hash:             "a caller's name",
	} {
		_, err := loadKeys(tempfile.Write(t, good+"\n"+line))
		wantError(t, err, "line 2: ", cause)
		if strings.Contains(err.Error(), key) {
			t.Errorf("the error shows the key: %v", err)
		}
	}
}

func TestAppendKey(t *testing.T) {
	first, firstLine := mustKey(t, "billing")
	second, secondLine := mustKey(t, "audit")
	tokens := mustTokens(t, firstLine+" # no newline after this", "billing send queue a")
	if err := AppendKey(tokens.config.KeysFile, secondLine); err != nil {
		t.Fatal(err)
	}
	if err := tokens.Reload(); err != nil {
		t.Fatal(err)
	}
	want(t, tokens, bearer(first), "")
	want(t, tokens, bearer(second), "")

	wantError(t, AppendKey(tokens.config.RulesFile, secondLine), "line 1")
	if rules, _ := os.ReadFile(tokens.config.RulesFile); string(rules) != "billing send queue a" {
		t.Errorf("the wrong file was changed to %q", rules)
	}
}

func TestWrongKeysAreLimitedAndTheRightOneStillWorks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		key, line := mustKey(t, "billing")
		tokens := mustTokens(t, line, "")
		for range 20 {
			want(t, tokens, httptest.NewRequest(http.MethodGet, "/", nil), failure.Unauthenticated)
		}
		for range 10 {
			want(t, tokens, bearer("wrong"), failure.Unauthenticated)
		}
		want(t, tokens, bearer("wrong"), failure.TooManyLogins)
		want(t, tokens, bearer(key), "")
		time.Sleep(6 * time.Second)
		want(t, tokens, bearer("wrong"), failure.Unauthenticated)
		want(t, tokens, bearer("wrong"), failure.TooManyLogins)
	})
}

func TestTheClientIsTheNearestUntrustedAddress(t *testing.T) {
	limiter := NewLimiter(10, []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")})
	for _, c := range []struct{ remote, forwarded, client string }{
		{"192.0.2.1:5", "198.51.100.1", "192.0.2.1"},
		{"10.0.0.1:5", "", "10.0.0.1"},
		{"10.0.0.1:5", "203.0.113.9, 198.51.100.1, 10.0.0.2", "198.51.100.1"},
		{"[::ffff:10.0.0.1]:5", "198.51.100.1:4711", "198.51.100.1"},
		{"10.0.0.1:5", "198.51.100.1, unknown", "10.0.0.1"},
		{"[2001:db8::1:2]:5", "", "2001:db8::"},
	} {
		r := &http.Request{RemoteAddr: c.remote, Header: http.Header{"X-Forwarded-For": {c.forwarded}}}
		if got := limiter.client(r).String(); got != c.client {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestTheTableOfFailuresIsBoundedAndDrains(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := NewLimiter(10, nil)
		for i := range maxCounters + 100 {
			_ = limiter.refuse(&http.Request{RemoteAddr: fmt.Sprintf("10.0.%d.%d:1", i/256, i%256)}, "")
		}
		if len(limiter.clearAt) != maxCounters {
			t.Errorf("it holds %d tallies", len(limiter.clearAt))
		}
		time.Sleep(failureWindow)
		_ = limiter.refuse(bearer(""), "")
		if len(limiter.clearAt) != 1 {
			t.Errorf("a minute later it holds %d tallies", len(limiter.clearAt))
		}
	})
}
