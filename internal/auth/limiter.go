package auth

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"stompgate/internal/failure"
)

const (
	failureWindow = time.Minute
	maxCounters   = 20_000
	// One IPv6 client usually has a whole /64.
	ipv6ClientBits = 64
)

// Limiter slows down clients whose logins fail.
type Limiter struct {
	perMinute      int
	trustedProxies []netip.Prefix

	mu sync.Mutex
	// clearAt is when a counter will have drained. Each failure adds its share of a minute.
	clearAt   map[counterKey]time.Time
	lastSweep time.Time
}

type counterKey struct {
	client  netip.Addr
	subject digest // zero for the address as a whole
}

// counter names a leaky bucket of recent failures, which holds perMinute of them and drains in a minute.
type counter struct {
	key       counterKey
	perMinute int
}

func (t counter) cost() time.Duration { return failureWindow / time.Duration(t.perMinute) }

// NewLimiter allows a client perMinute failures, at least 1. It believes X-Forwarded-For only from trustedProxies.
func NewLimiter(perMinute int, trustedProxies []netip.Prefix) *Limiter {
	return &Limiter{perMinute: perMinute, trustedProxies: trustedProxies, clearAt: map[counterKey]time.Time{}}
}

// refuse counts a failed login, and returns the error to answer it with.
func (l *Limiter) refuse(r *http.Request, detail string) error {
	failures := l.counter(l.client(r), digest{})
	if l.full(failures) {
		return l.tooMany()
	}
	l.add(failures, 1)
	return failure.New(failure.Unauthenticated, "%s", detail)
}

func (l *Limiter) tooMany() error {
	return failure.New(failure.TooManyLogins, "too many logins from this address have failed: check the credentials, and try again in %s",
		max(time.Second, counter{perMinute: l.perMinute}.cost().Round(time.Second)))
}

func (l *Limiter) counter(client netip.Addr, subject digest) counter {
	return counter{key: counterKey{client: client, subject: subject}, perMinute: l.perMinute}
}

func (l *Limiter) timeToDrain(t counter) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	clearAt, counted := l.clearAt[t.key]
	if !counted {
		return 0
	}
	return max(0, time.Until(clearAt))
}

func (l *Limiter) full(t counter) bool { return l.timeToDrain(t)+t.cost() > failureWindow }

// add counts failures, or takes them back when negative.
func (l *Limiter) add(t counter, failures int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	clearAt := l.clearAt[t.key]
	if clearAt.Before(now) {
		clearAt = now
	}
	delete(l.clearAt, t.key)
	if clearAt = clearAt.Add(time.Duration(failures) * t.cost()); clearAt.After(now) {
		l.makeRoom(now)
		l.clearAt[t.key] = clearAt
	}
}

func (l *Limiter) makeRoom(now time.Time) {
	if now.Sub(l.lastSweep) >= failureWindow {
		l.lastSweep = now
		for key, clearAt := range l.clearAt {
			if clearAt.Before(now) {
				delete(l.clearAt, key)
			}
		}
	}
	dropOneIfFull(l.clearAt, maxCounters)
}

// dropOneIfFull drops a random entry, so that no client can choose whose it is.
func dropOneIfFull[K comparable, V any](table map[K]V, limit int) {
	if len(table) < limit {
		return
	}
	for key := range table {
		delete(table, key)
		return
	}
}

// client is the nearest address that is not a trusted proxy. Whatever lies beyond it, the client wrote itself.
func (l *Limiter) client(r *http.Request) netip.Addr {
	client := parseAddress(r.RemoteAddr)
	if l.trusts(client) {
		hops := strings.Join(r.Header.Values("X-Forwarded-For"), ",")
		for hops != "" && l.trusts(client) {
			comma := strings.LastIndexByte(hops, ',')
			hop := parseAddress(strings.TrimSpace(hops[comma+1:]))
			if !hop.IsValid() {
				break
			}
			client, hops = hop, hops[:max(0, comma)]
		}
	}
	if client.Is6() {
		return netip.PrefixFrom(client, ipv6ClientBits).Masked().Addr()
	}
	return client
}

func (l *Limiter) trusts(address netip.Addr) bool {
	return slices.ContainsFunc(l.trustedProxies, func(proxies netip.Prefix) bool { return proxies.Contains(address) })
}

// parseAddress reads an address with or without a port. Anything else gives the zero Addr.
func parseAddress(text string) netip.Addr {
	if withPort, err := netip.ParseAddrPort(text); err == nil {
		return withPort.Addr().Unmap().WithZone("")
	}
	address, _ := netip.ParseAddr(text)
	return address.Unmap().WithZone("")
}
