package httpapi

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

const (
	defaultLease   = time.Minute
	defaultTimeout = time.Minute
	defaultMove    = 500
)

var (
	priorityRange = intRange{0, 9}
	moveRange     = intRange{1, 100_000}
	countRange    = intRange{0, math.MaxInt32}
	// Below this package a TTL of 0 means "no TTL", so ttl=0 must be refused here.
	ttlRange = durationRange{time.Second, 365 * 24 * time.Hour}
)

func (b *Bounds) waitRange() durationRange  { return durationRange{0, b.Wait} }
func (b *Bounds) delayRange() durationRange { return durationRange{0, b.Lease} }

// leaseRange is also the range of a transaction's timeout.
func (b *Bounds) leaseRange() durationRange { return durationRange{time.Millisecond, b.Lease} }

type intRange struct{ least, most int }

func (r intRange) has(n int) bool { return r.least <= n && n <= r.most }

func (r intRange) String() string {
	return fmt.Sprintf("a whole number from %d to %d", r.least, r.most)
}

type durationRange struct{ least, most time.Duration }

func (r durationRange) String() string {
	return fmt.Sprintf("a duration from %v to %v, in ms, s, m or h, or as a number of seconds", r.least, r.most)
}

func (r durationRange) parse(text string) (time.Duration, bool) {
	d, ok := ParseDuration(text)
	return d, ok && r.least <= d && d <= r.most
}

// ParseDuration reads 500ms, 1m30s or a bare number of seconds. A negative duration is not one.
func ParseDuration(text string) (time.Duration, bool) {
	if strings.Trim(text, "0123456789.eE+-") != "" {
		d, err := time.ParseDuration(text)
		return d, err == nil && d >= 0
	}
	seconds, err := strconv.ParseFloat(text, 64)
	nanoseconds := math.Round(seconds * float64(time.Second))
	if err != nil || seconds < 0 || nanoseconds >= math.MaxInt64 {
		return 0, false
	}
	return time.Duration(nanoseconds), true
}
