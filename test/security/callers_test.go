package security

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/openid"
	"stompgate/internal/testkit/tempfile"
)

// sharedRules lets every caller use everything, so that only ownership keeps them apart.
const sharedRules = "* send queue *\n* receive queue *\n"

func twoCallers(t *testing.T, flags ...string) (owner, other *gatewaytest.Client) {
	t.Helper()
	m := tokenMode(t, sharedRules)
	g := gatewaytest.Start(t, m.with(flags...)...)
	return as(g.Client, m.owner), as(g.Client, m.other)
}

func TestAnotherCallersDeliveryIsInNoOperation(t *testing.T) {
	owner, other := twoCallers(t)
	send(t, owner, "in", "private")
	id := receive(t, owner, "in").ID
	for _, operation := range []object{{"op": "ack", "delivery": id}, {"op": "nack", "delivery": id}, {"op": "send", "queue": "out", "copy": id}} {
		other.Post(t, "/v1/transactions", object{"commit": true, "operations": []object{operation}}).Problem(t, http.StatusGone, "delivery_unknown")
	}
	wantEmpty(t, other, "out")
	owner.Post(t, "/v1/deliveries/"+id+"/ack", nil).Want(t, http.StatusOK)
	other.Get(t, "/v1/deliveries/"+id).Problem(t, http.StatusGone, "delivery_unknown")
}

func TestAnotherCallerCannotAddToATransactionOrSpoilIt(t *testing.T) {
	owner, other := twoCallers(t)
	owner.Post(t, "/v1/transactions", object{"id": "t"}).Want(t, http.StatusCreated)
	send(t, other, "in", "its own")
	id := receive(t, other, "in").ID
	for _, path := range []string{"/v1/deliveries/" + id + "/ack", "/v1/queues/in/receive", "/v1/queues/out/messages"} {
		other.Post(t, path+"?transaction=t", nil).Problem(t, http.StatusNotFound, "transaction_not_found")
	}
	other.Post(t, "/v1/queues/out/messages?transaction=t&priority=x", nil).Want(t, http.StatusBadRequest)
	if tx := owner.Post(t, "/v1/transactions/t/commit", nil).Transaction(t, http.StatusOK); len(tx.Operations) > 0 {
		t.Errorf("it has %v", tx.Operations)
	}
	other.Get(t, "/v1/transactions/t").Problem(t, http.StatusNotFound, "transaction_not_found")
}

func TestASendRefusedForAnExpiredTokenStopsTheCommit(t *testing.T) {
	issuer := openid.Start(t)
	g := gatewaytest.Start(t, "--auth", "oidc", "--oidc-issuer", issuer.URL, "--oidc-audience", openid.Audience,
		"--rules-file", tempfile.Write(t, sharedRules), "--max-failed-logins", "1000")
	var expiring *gatewaytest.Client
	gatewaytest.Eventually(t, "a short-lived token is accepted", func() bool {
		expiring = as(g.Client, "Bearer "+issuer.Token(t, "owner", openid.Claims{"exp": time.Now().Unix() + 2}))
		return expiring.Get(t, "/v1/broker").Status == http.StatusOK
	})
	gatewaytest.Eventually(t, "it has expired", func() bool { return expiring.Get(t, "/v1/broker").Status != http.StatusOK })

	renewed, stranger := as(g.Client, "Bearer "+issuer.Token(t, "owner", nil)), as(g.Client, "Bearer "+issuer.Unsigned(t, "owner"))
	for sender, commit := range map[*gatewaytest.Client]int{expiring: http.StatusConflict, stranger: http.StatusOK} {
		id := renewed.Post(t, "/v1/transactions", nil).Transaction(t, http.StatusCreated).ID
		refusal := sender.Post(t, "/v1/queues/out/messages?transaction="+id, "m")
		if refusal.Problem(t, http.StatusUnauthorized, "unauthenticated").Transaction != nil {
			t.Errorf("the refusal shows the transaction: %s", refusal)
		}
		renewed.Post(t, "/v1/transactions/"+id+"/commit", nil).Want(t, commit)
	}
}

func TestCallersMayUseTheSameIDsAndKeys(t *testing.T) {
	owner, other := twoCallers(t)
	for range 2 { // the second round repeats the first, and sends nothing
		for _, c := range []*gatewaytest.Client{owner, other} {
			send(t, c, "out", "keyed", "Idempotency-Key", "k")
			c.Post(t, "/v1/transactions", `{"id":"t","commit":true,"operations":[{"op":"send","queue":"out","body":"named"}]}`).Want(t, http.StatusOK)
		}
	}
	for _, body := range []string{"keyed", "named", "keyed", "named"} {
		if got := receive(t, owner, "out").Text(); got != body {
			t.Fatalf("want %q, got %q", body, got)
		}
	}
	wantEmpty(t, owner, "out")
}

func TestOneCallerCannotUseUpTheGateway(t *testing.T) {
	const limit = 20
	for name, c := range map[string]struct {
		flags []string
		use   func(t *testing.T, c *gatewaytest.Client, i int) *gatewaytest.Response
	}{
		"open transactions": {[]string{"--max-transactions", fmt.Sprint(limit)}, func(t *testing.T, c *gatewaytest.Client, _ int) *gatewaytest.Response {
			return c.Post(t, "/v1/transactions", nil)
		}},
		"keyed outcomes": {[]string{"--max-keyed-outcomes", fmt.Sprint(limit)}, func(t *testing.T, c *gatewaytest.Client, i int) *gatewaytest.Response {
			return c.Post(t, "/v1/queues/q/messages", "m", "Idempotency-Key", fmt.Sprint(i))
		}},
		"held bytes": {[]string{"--max-held-bytes", fmt.Sprint(2*limit, "MiB")}, func(t *testing.T, c *gatewaytest.Client, _ int) *gatewaytest.Response {
			return c.Post(t, "/v1/transactions", object{"operations": []object{{"op": "send", "queue": "q", "body": strings.Repeat("x", 1<<20)}}})
		}},
		"broker connections": {[]string{"--max-connections", fmt.Sprint(limit)}, func(t *testing.T, c *gatewaytest.Client, _ int) *gatewaytest.Response {
			queue := "/v1/queues/" + newName("q")
			if sent := c.Post(t, queue+"/messages", "m"); sent.Status != http.StatusOK {
				return sent
			}
			return c.Post(t, queue+"/receive?wait=5s&lease=10m", nil)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			greedy, other := twoCallers(t, c.flags...)
			used := 0
			for ; used <= limit; used++ {
				if answer := c.use(t, greedy, used); answer.Status >= http.StatusMultipleChoices {
					answer.Problem(t, http.StatusTooManyRequests, "overloaded")
					break
				}
			}
			if used == 0 || used > limit/2 {
				t.Errorf("one caller got %d of %d", used, limit)
			}
			if answer := c.use(t, other, 0); answer.Status >= http.StatusMultipleChoices {
				t.Errorf("nothing was left for the other: %s", answer)
			}
		})
	}
}

func TestAnIDFromAnotherGatewaySaysSo(t *testing.T) {
	here, there := gatewaytest.Start(t, "--gateway-name", "here"), gatewaytest.Start(t, "--gateway-name", "there")
	send(t, there.Client, "q", "m")
	delivery := receive(t, there.Client, "q").ID
	transaction := there.Post(t, "/v1/transactions", nil).Transaction(t, http.StatusCreated).ID

	here.Post(t, "/v1/deliveries/"+delivery+"/ack", nil).Problem(t, http.StatusGone, "delivery_on_other_gateway")
	here.Post(t, "/v1/transactions", object{"commit": true, "operations": []object{{"op": "ack", "delivery": delivery}}}).
		Problem(t, http.StatusGone, "delivery_on_other_gateway")
	here.Post(t, "/v1/transactions/"+transaction+"/commit", nil).Problem(t, http.StatusNotFound, "transaction_on_other_gateway")

	restarted := gatewaytest.Start(t, "--gateway-name", "there")
	restarted.Post(t, "/v1/deliveries/"+delivery+"/ack", nil).Problem(t, http.StatusGone, "delivery_unknown")
	restarted.Get(t, "/v1/transactions/"+transaction).Problem(t, http.StatusNotFound, "transaction_not_found")
}

func TestFailedLoginsAreLimitedForEachClientBehindAProxy(t *testing.T) {
	for name, newMode := range ruledModes {
		t.Run(name, func(t *testing.T) {
			m := newMode(t, rules)
			g := gatewaytest.Start(t, m.with("--max-failed-logins", "1", "--trusted-proxy", "127.0.0.1")...)
			wrong := as(g.Client, "Bearer wrong")
			for _, client := range []string{"192.0.2.1", "192.0.2.2"} {
				wrong.Get(t, "/v1/broker", "X-Forwarded-For", client).Problem(t, http.StatusUnauthorized, "unauthenticated")
				wrong.Get(t, "/v1/broker", "X-Forwarded-For", client).Problem(t, http.StatusTooManyRequests, "too_many_logins")
				as(g.Client, m.owner).Get(t, "/v1/broker", "X-Forwarded-For", client).Want(t, http.StatusOK)
			}
		})
	}
}
