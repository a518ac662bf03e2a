// Package guard stops web pages from using a visitor's browser to reach the gateway.
package guard

import (
	"net/http"

	"stompgate/internal/failure"
)

// Config says which pages and host names to accept.
type Config struct {
	// Origins may call the API from a browser, besides the gateway's own. Each is scheme://host[:port], or *.
	Origins []string
	// CheckHost refuses any Host but loopback, the gateway's own address and Hosts. Giving Hosts turns it on.
	CheckHost bool
	Hosts     []string
	// Refuse answers a request with a failure.
	Refuse func(http.ResponseWriter, *http.Request, error)
}

// New makes the middleware. It fails on an origin or host that no browser would ever send.
func New(config Config) (func(http.Handler) http.Handler, error) {
	origins, err := parseOrigins(config.Origins)
	if err != nil {
		return nil, err
	}
	hosts, err := parseHosts(config.Hosts)
	if err != nil {
		return nil, err
	}
	checkHost := config.CheckHost || len(hosts) > 0
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if checkHost && !hosts.allow(r) {
				config.Refuse(w, r, failure.New(failure.HostNotAllowed,
					"this gateway does not answer to the host %.100q: use localhost, or start it with --allowed-host", r.Host))
				return
			}
			if len(origins) > 0 {
				w.Header().Add("Vary", "Origin")
			}
			if origin := r.Header.Get("Origin"); origins.allow(origin) {
				if answered := shareWith(origin, w, r); answered {
					return
				}
			} else if err := checkSameOrigin(r, origin); err != nil {
				config.Refuse(w, r, err)
				return
			}
			next.ServeHTTP(w, r)
		})
	}, nil
}
