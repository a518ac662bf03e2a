package web_test

import (
	"encoding/base64"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"stompgate/internal/gateway"
	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/need"
	"stompgate/internal/testkit/realbroker"
)

// startWithKey starts a gateway whose one key may use the queues demo.*.
func startWithKey(t *testing.T) (*gatewaytest.Gateway, string) {
	dir := t.TempDir()
	keys, rules := filepath.Join(dir, "keys"), filepath.Join(dir, "rules")
	var key strings.Builder
	if err := gateway.Run(t.Context(), []string{"key", "demo", "--keys-file", keys}, &key, io.Discard); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(rules, []byte("demo send queue demo.*\ndemo receive queue demo.*\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return gatewaytest.Start(t, "--auth", "token", "--keys-file", keys, "--rules-file", rules), strings.TrimSpace(key.String())
}

func (p *tab) signIn(secret string) {
	p.t.Helper()
	p.fill("#credentials-secret", secret)
	p.click("#credentials-submit")
}

// wantHidden fails if secret is in the page's text, a field, its address or its storage.
func (p *tab) wantHidden(secret string) {
	p.t.Helper()
	kept := eval[string](p, `JSON.stringify([document.body.textContent, location.href, document.cookie,
		{...localStorage}, {...sessionStorage}, [...document.querySelectorAll("input")].map((input) => input.value)])`)
	if strings.Contains(kept, secret) {
		p.t.Error("the page shows or stores a secret")
	}
}

func TestSigningInWithAToken(t *testing.T) {
	gateway, key := startWithKey(t)
	p := open(t, gateway.URL)
	p.expectRefusal(http.StatusUnauthorized)
	p.expectRefusal(http.StatusForbidden)
	p.see("#credentials", "Token")
	p.click("#credentials-cancel")
	p.see("#broker", "Not signed in")

	// The request that was refused goes through once there is a good key.
	p.click("#receive-watch")
	p.see("#credentials", "Token")
	p.signIn("sgk_wrong")
	p.see("#credentials-refusal")
	p.screenshot("credentials")
	p.signIn(key)
	p.see("#watches", "Watching demo.inbox")
	p.see("#broker", "atomic")

	p.click("#send-now")
	p.see(newest, `{"hello": "world"}`)
	p.runLatestCurlLine(t.TempDir(), "TOKEN="+key)
	p.until("curl's message arrives too", func() bool { return p.count(".delivery") == 2 })

	p.fill("#send-name", "payroll")
	p.click("#send-now")
	p.see("#problem", "Forbidden", "payroll")
	p.wantHidden(key)
}

func TestGuideOnRabbitMQWithABrokerLogin(t *testing.T) {
	chromiumPath(t)
	const name, password = "demo", "pass:wörd"
	broker := need.StartBroker(t, realbroker.RabbitMQ4, realbroker.Options{Users: []realbroker.User{realbroker.Unrestricted(name, password)}})
	gateway := gatewaytest.Start(t, "--auth", "broker", "--broker", broker.URL())
	basic := base64.StdEncoding.EncodeToString([]byte(name + ":" + password))

	p := open(t, gateway.URL)
	p.expectRefusal(http.StatusUnauthorized)
	p.see("#credentials", "Broker login", "Password")
	p.fill("#credentials-user", name)
	p.signIn(password)
	p.abortThenCommit(gateway.With("Authorization", "Basic "+basic), "RabbitMQ/4", "at-least-once")

	if answer := p.runLatestCurlLine(t.TempDir(), "LOGIN="+name, "PASSWORD="+password); !strings.Contains(answer, `"ACK"`) {
		t.Errorf("repeating the last ack with curl gave %s", answer)
	}
	p.wantHidden(password)
	p.wantHidden(basic)
}
