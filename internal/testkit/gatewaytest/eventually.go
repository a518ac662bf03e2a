package gatewaytest

import (
	"context"
	"testing"
	"time"

	"stompgate/internal/testkit/poll"
)

// Eventually polls until done reports true, and ends the test if that takes longer than Patience.
func Eventually(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	Within(tb, Patience, what, done)
}

// Within is Eventually with another limit.
func Within(tb testing.TB, limit time.Duration, what string, done func() bool) {
	tb.Helper()
	if poll.Until(context.Background(), limit, func() (bool, error) { return done(), nil }) != nil {
		tb.Fatalf("gave up waiting until %s", what)
	}
}
