// Package poll waits for a condition that nothing announces.
package poll

import (
	"context"
	"time"
)

// The pause doubles, so that a short wait ends promptly and a long one costs little.
const firstPause, longestPause = 5 * time.Millisecond, 40 * time.Millisecond

// Until calls check, at least once and on the caller's goroutine, until it reports done or an error.
// It returns that error, or context.DeadlineExceeded after timeout, or the error of ctx.
func Until(ctx context.Context, timeout time.Duration, check func() (done bool, err error)) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		if done, err := check(); done || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}
