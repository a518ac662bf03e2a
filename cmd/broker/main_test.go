package main

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"regexp"
	"testing"

	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/need"
	"stompgate/internal/testkit/realbroker"
)

func TestMain(m *testing.M) { gatewaytest.Main(m) }

func TestPrintedCommandReachesTheBroker(t *testing.T) {
	need.Broker(t, realbroker.ActiveMQ)
	address := need.Address(t)
	c := command{Kind: realbroker.ActiveMQ, Port: netip.MustParseAddrPort(address).Port()}
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var out gatewaytest.Output
	ended := make(chan error, 1)
	go func() { ended <- c.run(ctx, &out) }()

	advice := regexp.MustCompile(`go run ./cmd/gateway (--broker) (\S+@` + regexp.QuoteMeta(address) + `)\n`)
	gatewaytest.Eventually(t, "it has printed the gateway's command", func() bool { return advice.MatchString(out.String()) })
	gateway := gatewaytest.Start(t, advice.FindStringSubmatch(out.String())[1:]...)
	gateway.Post(t, "/v1/queues/orders/messages", "order").Want(t, http.StatusOK)

	if err := c.run(ctx, &out); err == nil {
		t.Error("a second broker on the same port reported no error")
	}
	interrupt()
	if err := <-ended; err != nil {
		t.Error(err)
	}
	if conn, err := net.Dial("tcp", address); err == nil {
		conn.Close()
		t.Error("the broker outlived the command")
	}
}
