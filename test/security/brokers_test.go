package security

import (
	"net/http"
	"testing"

	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/need"
	"stompgate/internal/testkit/realbroker"
)

const ownerPassword, otherPassword = "owner:pass word", "other-password"

// users are two who may each use the names that start with their own, and two with the least that the docs say will do.
func users(kind realbroker.Kind) []realbroker.User {
	if !kind.IsRabbitMQ() {
		return []realbroker.User{
			{Name: "owner", Password: ownerPassword, Configure: "owner.>", Write: "owner.>", Read: "owner.>"},
			{Name: "other", Password: otherPassword, Configure: "other.>", Write: "other.>", Read: "other.>"},
			{Name: "sender", Password: otherPassword, Write: "least"},
			{Name: "receiver", Password: otherPassword, Read: "least"},
		}
	}
	// RabbitMQ grants sending for an exchange, which means all queues or none.
	const owned, others = `^(stompgate\|)?owner\.`, `^other\.`
	return []realbroker.User{
		{Name: "owner", Password: ownerPassword, Configure: owned, Write: owned + `|^amq\.(default|topic)$`, Read: owned + `|^amq\.topic$`},
		{Name: "other", Password: otherPassword, Configure: others, Read: others},
		{Name: "sender", Password: otherPassword, Write: `^amq\.default$`, Read: "^least$"},
		{Name: "receiver", Password: otherPassword, Read: "^least$"},
	}
}

// brokerMode gives the gateway the admin's login, which no caller may come to use.
func brokerMode(b *realbroker.Broker) mode {
	return mode{
		flags: []string{"--auth", "broker", "--broker", b.URL()}, denied: "broker_denied",
		owner: basic("owner", ownerPassword), other: basic("other", otherPassword),
		wrong: map[string]string{
			"another's password":     basic("owner", otherPassword),
			"an unknown name":        basic("nobody", ownerPassword),
			"guest with no password": basic(realbroker.AdminName, ""),
			"an empty login":         basic("", ""),
		},
	}
}

// TestRealBrokers is one test so that each broker starts only once.
func TestRealBrokers(t *testing.T) {
	for _, kind := range realbroker.Kinds {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			listener := newTLSListener(t)
			b := need.StartBroker(t, kind, realbroker.Options{Users: users(kind), RabbitConfig: listener.rabbitConfig()})
			t.Run("every route", func(t *testing.T) { checkEveryRoute(t, brokerMode(b)) })
			t.Run("a denied send keeps its input", func(t *testing.T) { checkDeniedSend(t, b) })
			t.Run("the least permissions will do", func(t *testing.T) { checkLeastPermissions(t, b) })
			t.Run("guesses are limited", func(t *testing.T) { checkGuessesAreLimited(t, b) })
			t.Run("no secret is shown", func(t *testing.T) { checkBrokerSecrets(t, b) })
			t.Run("a foreign page is refused", func(t *testing.T) { checkOrigins(t, "--broker", b.URL()) })
			t.Run("a trace passes through", func(t *testing.T) { checkTraceparent(t, "--broker", b.URL()) })
			if kind.IsRabbitMQ() {
				t.Run("TLS", func(t *testing.T) { checkBrokerTLS(t, listener) })
				// ActiveMQ's users cannot be changed while it runs.
				t.Run("a changed password ends the old one", func(t *testing.T) { checkRevocation(t, b) })
			}
		})
	}
}

func checkDeniedSend(t *testing.T, b *realbroker.Broker) {
	m := brokerMode(b)
	g := gatewaytest.Start(t, m.flags...)
	admin, other := as(g.Client, basic(realbroker.AdminName, realbroker.AdminPassword)), as(g.Client, m.other)
	in, out := newName("other"), newName("owner")
	wantEmpty(t, admin, out)
	send(t, admin, in, "input")
	id := receive(t, other, in).ID

	problem := other.Post(t, "/v1/transactions", object{"commit": true, "operations": []object{
		{"op": "ack", "delivery": id}, {"op": "send", "queue": out, "copy": id},
	}}).Problem(t, http.StatusForbidden, "broker_denied")
	if problem.Transaction == nil || problem.Transaction.State != "ABORTED" {
		t.Errorf("got %+v", problem)
	}
	wantEmpty(t, admin, out)
	other.Post(t, "/v1/deliveries/"+id+"/ack", nil).Want(t, http.StatusOK)
}

func checkLeastPermissions(t *testing.T, b *realbroker.Broker) {
	g := gatewaytest.Start(t, "--auth", "broker", "--broker", realbroker.URL(b.Address(), "receiver", otherPassword))
	sender, receiver := as(g.Client, basic("sender", otherPassword)), as(g.Client, basic("receiver", otherPassword))
	send(t, gatewaytest.Start(t, "--broker", b.URL()).Client, "least", "makes the queue")
	send(t, sender, "least", "m")
	receiver.Post(t, "/v1/queues/least/messages", "m").Problem(t, http.StatusForbidden, "broker_denied")
	for range 2 {
		delivery := "/v1/deliveries/" + receive(t, receiver, "least").ID
		receiver.Post(t, delivery+"/nack?requeue=false", nil).Problem(t, http.StatusForbidden, "broker_denied")
		receiver.Post(t, delivery+"/ack", nil).Want(t, http.StatusOK)
	}
}

// checkGuessesAreLimited also shows that the gateway needs no login of its own.
func checkGuessesAreLimited(t *testing.T, b *realbroker.Broker) {
	g := gatewaytest.Start(t, "--auth", "broker", "--broker", "stomp://"+b.Address(), "--max-failed-logins", "1")
	owner := as(g.Client, basic("owner", ownerPassword))
	wantEmpty(t, owner, newName("owner"))
	as(g.Client, basic("owner", "first guess")).Get(t, "/v1/broker").Problem(t, http.StatusUnauthorized, "unauthenticated")
	as(g.Client, basic("owner", "second guess")).Get(t, "/v1/broker").Problem(t, http.StatusTooManyRequests, "too_many_logins")
	owner.Get(t, "/v1/broker").Problem(t, http.StatusTooManyRequests, "too_many_logins")
	as(g.Client, basic("other", otherPassword)).Get(t, "/v1/broker").Want(t, http.StatusOK)
}

// checkRevocation changes a password, since RabbitMQ then leaves the connections that the old one opened.
func checkRevocation(t *testing.T, b *realbroker.Broker) {
	setPassword := func(password string) {
		if err := b.AddUser(t.Context(), realbroker.Unrestricted("leaver", password)); err != nil {
			t.Fatal(err)
		}
	}
	setPassword("old")
	g := gatewaytest.Start(t, brokerMode(b).with("--login-ttl", "1s")...)
	old, renewed, queue := as(g.Client, basic("leaver", "old")), as(g.Client, basic("leaver", "new")), newName("leaver")
	send(t, old, queue, "held")
	held := "/v1/deliveries/" + receive(t, old, queue).ID
	stream := old.Stream(t, "/v1/queues/"+queue+"/stream")

	setPassword("new")
	gatewaytest.Eventually(t, "the old password is refused", func() bool { return old.Get(t, held).Status == http.StatusUnauthorized })
	send(t, renewed, queue, "too late")
	wantStreamEnded(t, stream, "unauthenticated")
	renewed.Post(t, held+"/ack", nil).Want(t, http.StatusOK)
	wantEmpty(t, renewed, newName("leaver"))
}
