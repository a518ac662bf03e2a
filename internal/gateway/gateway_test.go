package gateway_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"stompgate/internal/gateway"
	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/need"
)

func TestMain(m *testing.M) { gatewaytest.Main(m) }

func TestItSaysWhatToTryAndThatMessagesAreInMemory(t *testing.T) {
	g := gatewaytest.Start(t)
	if err := g.Stop(); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"in memory only", "curl " + g.URL + "/v1/queues/"} {
		if !strings.Contains(g.Stdout.String(), want) {
			t.Errorf("%q is not in\n%s", want, g.Stdout)
		}
	}
}

func TestHealthcheckFollowsTheProcessNotTheBroker(t *testing.T) {
	address := need.Address(t)
	healthcheck := func(listen string) error {
		return gateway.Run(t.Context(), []string{"healthcheck", "--listen", listen}, io.Discard, io.Discard)
	}
	if healthcheck(address) == nil {
		t.Error("it passes with no gateway")
	}
	g := gatewaytest.Launch(t, "--listen", address, "--broker", "stomp://"+need.Address(t))
	g.Get(t, "/readyz").Problem(t, http.StatusServiceUnavailable, "broker_unavailable")
	for _, listen := range []string{address, strings.Replace(address, "127.0.0.1", "0.0.0.0", 1)} {
		if err := healthcheck(listen); err != nil {
			t.Errorf("%s: %v", listen, err)
		}
	}
}

func TestShutdownWaitsForALeaseAndNoLonger(t *testing.T) {
	g := gatewaytest.Start(t, "--shutdown-grace", "1h")
	g.Post(t, "/v1/queues/q/messages", "m").Want(t, http.StatusOK)
	id := g.Post(t, "/v1/queues/q/next?wait=30s&lease=15m", nil).Want(t, http.StatusOK).Header.Get("Delivery-Id")
	stopped := make(chan error, 1)
	go func() { stopped <- g.Stop() }()

	gatewaytest.Eventually(t, "it hands out no more", func() bool {
		return g.Post(t, "/v1/queues/q/receive", nil).Status == http.StatusServiceUnavailable
	})
	g.Get(t, "/readyz").Problem(t, http.StatusServiceUnavailable, "shutting_down")
	g.Post(t, "/v1/deliveries/"+id+"/ack", nil).Want(t, http.StatusOK)
	if err := <-stopped; err != nil {
		t.Fatal(err)
	}
}

func TestProfilesDoNotShowTheCommandLine(t *testing.T) {
	address := need.Address(t)
	g := gatewaytest.Start(t, "--pprof-listen", address)
	profiles := gatewaytest.NewClient(t, "http://"+address)
	profiles.Get(t, "/debug/pprof/heap").Want(t, http.StatusOK)
	profiles.Get(t, "/debug/pprof/cmdline").Want(t, http.StatusNotFound)
	g.Get(t, "/debug/pprof/heap").Want(t, http.StatusNotFound)
}
