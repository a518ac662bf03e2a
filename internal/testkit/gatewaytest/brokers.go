package gatewaytest

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"stompgate/internal/testkit/need"
	"stompgate/internal/testkit/realbroker"
)

// sharedBrokers holds a startOnce for each kind and options that a test has asked for.
var sharedBrokers sync.Map

type startOnce = func() (*realbroker.Broker, error)

// SharedBroker checks for a real broker as need.Broker does, and returns the one that this package's tests
// share for that kind and options. It starts on first use, and Main stops it. A test that kills or blocks it
// must not be parallel, and must leave it working.
func SharedBroker(tb testing.TB, kind realbroker.Kind, options realbroker.Options) *realbroker.Broker {
	tb.Helper()
	need.Broker(tb, kind)
	start, _ := sharedBrokers.LoadOrStore(fmt.Sprintf("%s %#v", kind, options), sync.OnceValues(func() (*realbroker.Broker, error) {
		return realbroker.Start(context.Background(), kind, options)
	}))
	broker, err := start.(startOnce)()
	if err != nil {
		tb.Fatal(err)
	}
	return broker
}

func stopSharedBrokers() {
	for _, start := range sharedBrokers.Range {
		if broker, err := start.(startOnce)(); err == nil {
			broker.Stop()
		}
	}
}
