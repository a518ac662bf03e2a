package poll_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"stompgate/internal/testkit/poll"
)

func TestUntilEnds(t *testing.T) {
	broken := errors.New("broken")
	for name, c := range map[string]struct {
		check func(call int, cancel func()) (bool, error)
		want  error
	}{
		"when done":      {func(call int, _ func()) (bool, error) { return call == 3, nil }, nil},
		"on an error":    {func(int, func()) (bool, error) { return false, broken }, broken},
		"at the timeout": {func(int, func()) (bool, error) { return false, nil }, context.DeadlineExceeded},
		"when canceled":  {func(_ int, cancel func()) (bool, error) { cancel(); return false, nil }, context.Canceled},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				calls := 0
				err := poll.Until(ctx, time.Minute, func() (bool, error) {
					calls++
					return c.check(calls, cancel)
				})
				if !errors.Is(err, c.want) || err == nil && calls != 3 {
					t.Errorf("got %v after %d calls, want %v", err, calls, c.want)
				}
			})
		})
	}
}
