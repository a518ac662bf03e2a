package web_test

import (
	"encoding/base64"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"stompgate/internal/gateway"
	"stompgate/internal/testkit/gatewaytest"
)

// startWithKeys starts a gateway with one key that may use the queues demo.*, and one that may do nothing.
func (s *scene) startWithKeys() (g *gatewaytest.Gateway, key, powerless string) {
	t, dir := s.t, s.t.TempDir()
	keys, rules := filepath.Join(dir, "keys"), filepath.Join(dir, "rules")
	newKey := func(caller string) string {
		var key strings.Builder
		if err := gateway.Run(t.Context(), []string{"key", caller, "--keys-file", keys}, &key, io.Discard); err != nil {
			t.Fatal(err)
		}
		return strings.TrimSpace(key.String())
	}
	key, powerless = newKey("demo"), newKey("nobody")
	if err := os.WriteFile(rules, []byte("demo send queue demo.*\ndemo receive queue demo.*\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return s.start("--auth", "token", "--keys-file", keys, "--rules-file", rules), key, powerless
}

func (p *tab) signIn(secret string) {
	p.t.Helper()
	p.see("#credentials")
	p.fill("#credentials-secret", secret)
	p.click("#credentials-submit")
}

// cancelSignIn waits until the page has heard of it. Chromium holds a dialog's close event back for its next frame,
// and a request that is refused before then is cancelled with the first.
func (p *tab) cancelSignIn() {
	p.t.Helper()
	eval[bool](p, `(window.cancelled = new Promise((resolve) =>
		document.querySelector("#credentials").addEventListener("close", () => resolve(true))), true)`)
	p.click("#credentials-cancel")
	eval[bool](p, `window.cancelled`)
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
	onEachBroker(t, func(t *testing.T, s *scene) {
		gateway, key, _ := s.startWithKeys()
		p := open(t, gateway.URL)
		p.expectRefusal(http.StatusUnauthorized)
		p.expectRefusal(http.StatusForbidden)
		p.see("#credentials", "Token")
		p.cancelSignIn()
		p.see("#broker", "Not signed in")

		// The request that was refused goes through once there is a good key.
		p.click("#receive-watch")
		p.see("#credentials", "Token")
		p.signIn("sgk_wrong")
		p.see("#credentials-refusal")
		p.screenshot("credentials")
		p.signIn("Bearer " + key)
		p.see("#watches", "Watching demo.inbox")
		p.see("#broker", s.guarantee())
		p.see(".requests", "Set $TOKEN in your shell")

		p.click("#send-now")
		p.see(newest, `{"hello": "world"}`)
		p.runLatestCurlLine(t.TempDir(), "TOKEN="+key)
		p.until("curl's message arrives too", func() bool { return p.count(".delivery") == 2 })

		p.fill("#send-name", "payroll")
		p.click("#send-now")
		p.see("#problem", "Forbidden", "payroll")
		p.wantHidden(key)
	})
}

func TestSigningOut(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *scene) {
		gateway, key, powerless := s.startWithKeys()
		p := open(t, gateway.URL)
		p.expectRefusal(http.StatusUnauthorized, http.StatusForbidden)
		p.signIn(powerless)
		p.click("#send-now")
		p.see("#problem", "Forbidden")
		p.click("#sign-out")
		p.awaitReload("#credentials")
		p.signIn(key)
		p.click("#send-now")
		p.receiveOne()

		// The next user sees nothing of this one's.
		p.click("#sign-out")
		p.answer("in the middle of work")
		p.awaitReload("#credentials")
		p.wantNoWord("main", "hello")
		if left := p.count(".delivery"); left > 0 {
			t.Errorf("%d deliveries are still on the page", left)
		}
	})
}

func TestGoingBackDoesNotUndoASignOut(t *testing.T) {
	t.Parallel()
	gateway, key, _ := (&scene{t: t}).startWithKeys()
	p := open(t, gateway.URL)
	p.expectRefusal(http.StatusUnauthorized)
	p.signIn(key)
	p.see("#sign-out")
	p.do(chromedp.Navigate(gateway.URL + "/?again"))
	p.signIn(key)
	p.click("#sign-out")
	p.awaitReload("#credentials")
	eval[bool](p, `(document.body.id = "later", setTimeout(() => history.back()), true)`)
	p.awaitReload("body:not(#later) #credentials")
}

func TestGuideOnRabbitMQWithABrokerLogin(t *testing.T) {
	t.Parallel()
	s := onRabbitMQ(t)
	name, password := "demo-"+s.vhost, "pass:wörd"
	s.manage("/api/users/"+name, gatewaytest.Object{"password": password, "tags": ""})
	s.admit(name)
	gateway := s.start("--auth", "broker")
	basic := base64.StdEncoding.EncodeToString([]byte(name + ":" + password))

	p := open(t, gateway.URL)
	p.expectRefusal(http.StatusUnauthorized)
	p.see("#credentials", "Broker login", "Password")
	p.fill("#credentials-user", name)
	p.signIn(password)
	p.abortThenCommit(gateway.With("Authorization", "Basic "+basic), "RabbitMQ/4", "at-least-once")

	p.see(".requests", "Set $LOGIN and $PASSWORD")
	if answer := p.runLatestCurlLine(t.TempDir(), "LOGIN="+name, "PASSWORD="+password); !strings.Contains(answer, `"ACK"`) {
		t.Errorf("repeating the last ack with curl gave %s", answer)
	}
	p.wantHidden(password)
	p.wantHidden(basic)
}
