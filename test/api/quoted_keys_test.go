package api

import (
	"net/http"
	"strings"
	"testing"
)

// An unset variable between quotes would otherwise give every send one key, and all but the first of equal messages be dropped.
func TestEmptyQuotedKeyIsRefused(t *testing.T) {
	once(t, func(t *testing.T, on target) {
		on.start(t).post(newQueue().path("messages"), "M", "Idempotency-Key", `""`).Problem(t, http.StatusBadRequest, "invalid_header")
	})
}

func TestQuotesDoNotCountTowardsTheLengthOfAKey(t *testing.T) {
	once(t, func(t *testing.T, on target) {
		g, path, key := on.start(t), newQueue().path("messages"), strings.Repeat("k", 255)
		first := g.post(path, "M", "Idempotency-Key", key).MessageID(t, http.StatusOK)
		wantEqual(t, "the repeat's message", g.post(path, "M", "Idempotency-Key", `"`+key+`"`).MessageID(t, http.StatusOK), first)
	})
}

// A quoted header value has two escapes, for the quote and the backslash.
func TestQuotedKeyIsNotReadAsAGoString(t *testing.T) {
	once(t, func(t *testing.T, on target) {
		g, path := on.start(t), newQueue().path("messages")
		first := g.post(path, "M", "Idempotency-Key", `"A"`).MessageID(t, http.StatusOK)
		second := g.post(path, "M", "Idempotency-Key", `"\101"`)
		if second.Status != http.StatusBadRequest && second.MessageID(t, http.StatusOK) == first {
			t.Error("a send with another key was taken for a repeat, and dropped")
		}
	})
}
