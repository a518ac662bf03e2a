package web_test

import (
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/need"
)

func eventSourceRecipe(t *testing.T) string {
	t.Helper()
	guide, err := os.ReadFile("../../docs/receiving.md")
	recipe := regexp.MustCompile("(?s)```js\n(.*?EventSource.*?)```").FindSubmatch(guide)
	if recipe == nil {
		t.Fatalf("the guide has no recipe for EventSource (%v)", err)
	}
	return string(recipe[1])
}

// streamFailures counts the tries to open a stream that Chromium has logged with that cause.
func (p *tab) streamFailures(cause string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	count := 0
	for _, message := range p.errors {
		if strings.Contains(message, cause) && strings.Contains(message, "/stream") {
			count++
		}
	}
	return count
}

func TestTheEventSourceRecipeResumesAfterRestarts(t *testing.T) {
	brokerAddress, gatewayAddress := need.Address(t), need.Address(t)
	brokerFlags := []string{"--embedded-listen", brokerAddress}
	gatewayFlags := []string{"--listen", gatewayAddress, "--broker", "stomp://any:any@" + brokerAddress}
	broker := gatewaytest.Start(t, brokerFlags...)
	gateway := gatewaytest.Start(t, gatewayFlags...)

	// A page of the gateway's origin that runs no script of its own.
	p := open(t, gateway.URL+"/healthz")
	p.expected = append(p.expected, "/stream", "/favicon.ico")
	eval[bool](p, `(window.logged = [], console.log = (body) => logged.push(body), true)`)
	eval[bool](p, `(new Function(%s)(), true)`, eventSourceRecipe(t))

	var sent []string
	wantDelivered := func(body string) {
		t.Helper()
		sent = append(sent, body)
		broker.Post(t, "/v1/queues/ticks/messages", body).Want(t, http.StatusOK)
		// The browser lists a request once it has its answer, so no restart cuts an ack short.
		p.until("the page has acked "+body, func() bool {
			return eval[int](p, `performance.getEntriesByType("resource")
				.filter((request) => request.name.endsWith("/ack") && request.responseStatus === 200).length`) >= len(sent)
		})
		if logged := eval[[]string](p, `logged`); !slices.Equal(logged, sent) {
			t.Fatalf("the page got %q, want %q", logged, sent)
		}
	}
	stop := func(g *gatewaytest.Gateway) {
		t.Helper()
		if err := g.Stop(); err != nil {
			t.Fatal(err)
		}
	}
	wantDelivered("the first")

	stop(broker)
	broker = gatewaytest.Start(t, brokerFlags...)
	wantDelivered("after the broker's restart")

	stop(gateway)
	p.until("the page finds no gateway", func() bool { return p.streamFailures("ERR_CONNECTION_REFUSED") > 0 })
	gateway = gatewaytest.Start(t, gatewayFlags...)
	wantDelivered("after the gateway's restart")

	stop(broker)
	stop(gateway)
	before := p.streamFailures("status of 503")
	gatewaytest.Launch(t, gatewayFlags...)
	p.until("the page gets a 503", func() bool { return p.streamFailures("status of 503") > before })
	broker = gatewaytest.Start(t, brokerFlags...)
	wantDelivered("after a gateway that came back before its broker")
}
