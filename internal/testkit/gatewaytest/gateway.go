// Package gatewaytest runs the gateway for a test, in this process or as the real binary, and calls it over HTTP.
package gatewaytest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"stompgate/internal/gateway"
	"stompgate/internal/testkit/poll"
)

// Gateway runs in the test's own process, where the race detector and the leak check can see it.
type Gateway struct {
	*Client
	// Stdout and Stderr hold what it has printed.
	Stdout, Stderr *Output

	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

// Start runs a gateway with those flags until the test ends, and waits until it is ready.
// Without --listen it takes a free port.
func Start(tb testing.TB, args ...string) *Gateway {
	tb.Helper()
	g := Launch(tb, args...)
	g.WaitReady(tb)
	return g
}

// Launch is Start, but waits only until the gateway listens.
func Launch(tb testing.TB, args ...string) *Gateway {
	tb.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	g := &Gateway{Stdout: &Output{}, Stderr: &Output{}, cancel: cancel, done: make(chan struct{})}
	// Tests leave leases behind, and a gateway waits out its grace for those.
	args = withDefault(withDefault(args, "--listen", "127.0.0.1:0"), "--shutdown-grace", "100ms")
	go func() {
		defer close(g.done)
		g.err = gateway.Run(ctx, args, g.Stdout, g.Stderr)
	}()
	tb.Cleanup(func() {
		if err := g.Stop(); err != nil {
			tb.Errorf("the gateway failed: %v", err)
		}
		showLogOfFailure(tb, g.Stderr)
	})
	url, err := awaitURL(g.Stdout, g.done)
	if err != nil {
		tb.Fatal(err)
	}
	g.Client = NewClient(tb, url)
	return g
}

// Stop does what SIGTERM would, and returns the gateway's error once it has ended.
func (g *Gateway) Stop() error {
	g.cancel()
	<-g.done
	return g.err
}

// WaitReady waits until /readyz answers 200.
func (c *Client) WaitReady(tb testing.TB) {
	tb.Helper()
	Eventually(tb, "the gateway is ready", func() bool {
		response, err := c.Try(tb.Context(), http.MethodGet, "/readyz", nil)
		return err == nil && response.Status == http.StatusOK
	})
}

// Output collects what a program prints. It is safe for concurrent use.
type Output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

var announcement = regexp.MustCompile(`(?m)^stompgate is listening on (\S+)\n`)

func awaitURL(stdout *Output, exited <-chan struct{}) (url string, err error) {
	err = poll.Until(context.Background(), Patience, func() (bool, error) {
		if match := announcement.FindStringSubmatch(stdout.String()); match != nil {
			url = match[1]
			return true, nil
		}
		select {
		case <-exited:
			return false, errors.New("it ended")
		default:
			return false, nil
		}
	})
	if err != nil {
		return "", fmt.Errorf("the gateway never said where it listens: %w", err)
	}
	return url, nil
}

func hasFlag(args []string, flag string) bool {
	return slices.ContainsFunc(args, func(arg string) bool { return arg == flag || strings.HasPrefix(arg, flag+"=") })
}

func withDefault(args []string, flag, value string) []string {
	if hasFlag(args, flag) {
		return args
	}
	return append(slices.Clip(args), flag, value)
}

func showLogOfFailure(tb testing.TB, log *Output) {
	const size = 4 << 10
	if text := log.String(); tb.Failed() && text != "" {
		tb.Logf("the gateway's log ends:\n%s", text[max(0, len(text)-size):])
	}
}
