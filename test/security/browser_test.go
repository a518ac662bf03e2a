package security

import (
	"net/http"
	"testing"

	"stompgate/internal/testkit/gatewaytest"
)

const allowedOrigin, foreignOrigin = "https://app.example.com", "https://example.net"

func TestAForeignPageSendsAndTakesNothing(t *testing.T) { checkOrigins(t) }

func checkOrigins(t *testing.T, flags ...string) {
	g, queue := gatewaytest.Start(t, append(flags, "--cors-origin", allowedOrigin)...), newName("page")
	text := g.With("Content-Type", "text/plain")
	text.Post(t, "/v1/queues/"+queue+"/messages", "forged", "Origin", foreignOrigin).Problem(t, http.StatusForbidden, "origin_not_allowed")
	wantEmpty(t, g.Client, queue)

	for _, origin := range [][]string{nil, {"Origin", allowedOrigin}, {"Origin", g.URL}} {
		send(t, text, queue, "wanted", origin...)
		for _, foreign := range [][]string{{"Origin", foreignOrigin}, {"Sec-Fetch-Site", "cross-site"}} {
			g.Get(t, "/v1/queues/"+queue+"/stream", foreign...).Problem(t, http.StatusForbidden, "origin_not_allowed")
		}
		if got := receive(t, g.Client, queue); got.Text() != "wanted" || got.Attempt != 1 {
			t.Errorf("got %+v", got)
		}
	}
	if header := g.Stream(t, "/v1/queues/"+queue+"/stream", "Origin", allowedOrigin).Header; header.Get("Access-Control-Allow-Origin") != allowedOrigin {
		t.Errorf("the allowed page could not read the stream: %v", header)
	}
}

func TestAPreflightNeedsNoCredentialsAndAPageCanReadItsRefusal(t *testing.T) {
	g := gatewaytest.Start(t, tokenMode(t, rules).with("--cors-origin", allowedOrigin)...)
	for origin, status := range map[string]int{allowedOrigin: http.StatusNoContent, foreignOrigin: http.StatusForbidden} {
		g.Do(t, http.MethodOptions, "/v1/transactions/t", nil, "Origin", origin, "Access-Control-Request-Method", "DELETE").Want(t, status)
	}
	refusal := g.Get(t, "/v1/broker", "Origin", allowedOrigin).Want(t, http.StatusUnauthorized)
	if refusal.Header.Get("Access-Control-Allow-Origin") != allowedOrigin {
		t.Errorf("got %v", refusal.Header)
	}
}

func TestAForeignHostIsRefusedWhereNothingElseProtects(t *testing.T) {
	rebound := []string{"Host", "example.net:8080", "Origin", "http://example.net:8080", "Sec-Fetch-Site", "same-origin"}
	for _, flags := range [][]string{nil, {"--auth", "none"}, {"--allowed-host", "gateway.example.com"}} {
		g := gatewaytest.Start(t, flags...)
		g.Post(t, "/v1/queues/q/messages", "forged", rebound...).Problem(t, http.StatusForbidden, "host_not_allowed")
		wantEmpty(t, g.With("Host", "localhost:8080"), "q")
	}
	gatewaytest.Start(t, "--allowed-host", "example.net").Get(t, "/v1/broker", rebound...).Want(t, http.StatusOK)
	m := tokenMode(t, rules)
	as(gatewaytest.Start(t, m.flags...).Client, m.owner).Get(t, "/v1/broker", rebound...).Want(t, http.StatusOK)
}
