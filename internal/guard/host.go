package guard

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
)

// hostSet stops DNS rebinding, by which a page's own host name comes to mean this machine. Ports do not matter to that.
type hostSet map[string]bool

func parseHosts(texts []string) (hostSet, error) {
	set := hostSet{}
	for _, text := range texts {
		text = strings.TrimSpace(text)
		if hostName(text) == "" || strings.ContainsFunc(text, neverInHost) {
			return nil, fmt.Errorf("--allowed-host %q: give one ASCII host name, with no scheme or path, such as gateway.example.com", text)
		}
		set[hostName(text)] = true
	}
	return set, nil
}

func hostName(host string) string {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	return strings.ToLower(strings.TrimSuffix(strings.Trim(host, "[]"), "."))
}

func (s hostSet) allow(r *http.Request) bool {
	name := hostName(r.Host)
	// Every browser sends a Host; some balancers' health checks do not.
	if r.Host == "" || name == "localhost" || s[name] {
		return true
	}
	address, err := netip.ParseAddr(name)
	if err != nil {
		return false
	}
	if address.IsLoopback() {
		return true
	}
	local, isTCP := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return isTCP && local.AddrPort().Addr().Unmap() == address
}
