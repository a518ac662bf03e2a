package compat

import (
	"net/http"
	"strings"
	"testing"

	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/release"
	"stompgate/internal/testkit/tempfile"
)

// rules uses every form that the release reads.
const rules = `# caller   action   kind          names
billing    receive  queue         orders
billing    send     queue         invoices.* refunds
billing    receive  subscription  prices:billing
audit	receive	topic	events.*` + "\r" + `
ops-*      receive  queue         *.dlq       # a comment

*          send     topic         events.log
"ops-1"    send     queue         "night shift"
`

func TestKeysAndRulesMeanTheSame(t *testing.T) {
	released, built := release.Binary(t), gatewaytest.Binary(t)
	keysFile, rulesFile := tempfile.Write(t, "# kept by hand\n"), tempfile.Write(t, rules)
	keys := map[string]string{"stranger": "sgk_" + strings.Repeat("A", 26)}
	for _, caller := range []string{"billing", "audit", "ops-1"} {
		keys[caller] = strings.TrimSpace(output(t, released, "key", caller, "--keys-file", keysFile))
	}

	// The release answers too, which shows that the table asks for nothing new.
	for name, binary := range map[string]string{"release": released, "this build": built} {
		t.Run(name, func(t *testing.T) {
			gateway := start(t, binary, "--auth", "token", "--keys-file", keysFile, "--rules-file", rulesFile)
			for _, c := range []struct {
				caller, path string
				status       int
			}{
				{"billing", "queues/orders/receive", http.StatusOK},
				{"billing", "queues/orders/messages", http.StatusForbidden},
				{"billing", "queues/orders.dlq/receive", http.StatusForbidden},
				{"billing", "queues/invoices.eu/messages", http.StatusOK},
				{"billing", "queues/invoices/messages", http.StatusForbidden},
				{"billing", "queues/refunds/messages", http.StatusOK},
				{"billing", "topics/prices/subscriptions/billing/receive", http.StatusOK},
				{"billing", "topics/prices/subscriptions/audit/receive", http.StatusForbidden},
				{"audit", "topics/events.log/subscriptions/any/receive", http.StatusOK},
				{"audit", "topics/events.log/messages", http.StatusOK},
				{"audit", "topics/events.other/messages", http.StatusForbidden},
				{"audit", "queues/orders/receive", http.StatusForbidden},
				{"ops-1", "queues/orders.dlq/receive", http.StatusOK},
				{"ops-1", "queues/night%20shift/messages", http.StatusOK},
				{"ops-1", "queues/night/messages", http.StatusForbidden},
				{"stranger", "topics/events.log/messages", http.StatusUnauthorized},
			} {
				if got := gateway.Post(t, "/v1/"+c.path, nil, "Authorization", "Bearer "+keys[c.caller]); got.Status != c.status {
					t.Errorf("%s should get %d, but %s", c.caller, c.status, got)
				}
			}
		})
	}
}
