package web_test

import (
	"crypto/rand"
	"net/http"
	"testing"

	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/linkproxy"
	"stompgate/internal/testkit/need"
	"stompgate/internal/testkit/realbroker"
)

// scene gives a test a broker with no queues. The page's guide always uses the same names, so on RabbitMQ each test has a virtual host.
type scene struct {
	t *testing.T
	// rabbit is nil for the embedded broker.
	rabbit *realbroker.Broker
	vhost  string
}

func onEachBroker(t *testing.T, test func(t *testing.T, s *scene)) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) {
		t.Parallel()
		need.Broker(t, need.Embedded)
		test(t, &scene{t: t})
	})
	t.Run("rabbitmq", func(t *testing.T) {
		t.Parallel()
		test(t, onRabbitMQ(t))
	})
}

func onRabbitMQ(t *testing.T) *scene {
	t.Helper()
	chromiumPath(t)
	s := &scene{t, gatewaytest.SharedBroker(t, realbroker.RabbitMQ4, realbroker.Options{}), rand.Text()}
	s.manage("/api/vhosts/"+s.vhost, gatewaytest.Object{})
	s.admit(realbroker.AdminName)
	return s
}

func (s *scene) manage(path string, request gatewaytest.Object) {
	s.t.Helper()
	if err := s.rabbit.Manage(s.t.Context(), http.MethodPut, path, request, nil); err != nil {
		s.t.Fatal(err)
	}
}

func (s *scene) admit(user string) {
	s.t.Helper()
	s.manage("/api/permissions/"+s.vhost+"/"+user, gatewaytest.Object{"configure": ".*", "write": ".*", "read": ".*"})
}

func (s *scene) urlAt(protocol gatewaytest.Protocol, address string) string {
	return string(protocol) + "://" + realbroker.AdminName + ":" + realbroker.AdminPassword + "@" + address + "/" + s.vhost
}

func (s *scene) start(flags ...string) *gatewaytest.Gateway {
	s.t.Helper()
	if s.rabbit != nil {
		flags = append(flags, "--broker", s.urlAt(gatewaytest.AMQP, s.rabbit.AMQPAddress()))
	}
	return gatewaytest.Start(s.t, flags...)
}

// startBehindProxy is start, with a link to the broker that the test can break. The embedded broker is then another gateway's.
func (s *scene) startBehindProxy(flags ...string) (*gatewaytest.Gateway, *linkproxy.Proxy) {
	s.t.Helper()
	protocol, address := gatewaytest.STOMP, need.Address(s.t)
	if s.rabbit != nil {
		protocol, address = gatewaytest.AMQP, s.rabbit.AMQPAddress()
	} else {
		gatewaytest.Start(s.t, "--embedded-listen", address)
	}
	link := linkproxy.Start(s.t, address)
	return gatewaytest.Start(s.t, append(flags, "--broker", s.urlAt(protocol, link.Address()))...), link
}

// guarantee is that of a commit with no ledger.
func (s *scene) guarantee() string {
	if s.rabbit != nil {
		return "at-least-once"
	}
	return "atomic"
}
