package gateway

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"time"
)

const healthcheckTimeout = 3 * time.Second

// healthcheck asks the gateway that has the same flags whether it is alive. A container image needs no shell for it.
func healthcheck(ctx context.Context, f *flags) error {
	ctx, cancel := context.WithTimeout(ctx, healthcheckTimeout)
	defer cancel()
	status, err := askHealth(ctx, f.scheme(), f.Listen)
	if status == http.StatusBadRequest {
		// A container's health check sees the gateway's variables, but not a --tls-cert-file among its arguments.
		status, err = askHealth(ctx, "https", f.Listen)
	}
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("/healthz answered %d %s", status, http.StatusText(status))
	}
	return err
}

func askHealth(ctx context.Context, scheme, listen string) (status int, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, scheme+"://"+reachable(listen)+"/healthz", nil)
	if err != nil {
		return 0, fmt.Errorf("--listen: %w", err)
	}
	request.Host = "localhost" // passes any --allowed-host
	// Not the default transport, which would send this to $HTTP_PROXY. The certificate is for the gateway's
	// public name, not this address, and the request holds nothing to protect.
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	response, err := client.Do(request)
	if err != nil {
		return 0, fmt.Errorf("the gateway does not answer: %w", err)
	}
	defer response.Body.Close()
	return response.StatusCode, nil
}

// reachable turns an address that listens everywhere into one that a client on this machine can dial.
func reachable(address string) string {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return address
	}
	if ip, err := netip.ParseAddr(host); host == "" || err == nil && ip.IsUnspecified() {
		return net.JoinHostPort("127.0.0.1", port) // Go listens on both families for either wildcard
	}
	return address
}
