package auth

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
)

const (
	// keysFreshFor bounds how long a key that the issuer has withdrawn is still accepted.
	keysFreshFor = 5 * time.Minute
	// keysUsableFor lets callers work through an outage of the issuer.
	keysUsableFor = time.Hour
	// fetchInterval keeps tokens with made-up key ids from becoming load on the issuer.
	fetchInterval    = 5 * time.Second
	fetchTimeout     = 5 * time.Second
	maxDocumentBytes = 1 << 20
	maxRedirects     = 5
)

// errIssuerDown marks a failure that may pass, unlike a wrong URL or certificate.
var errIssuerDown = errors.New("the issuer is unavailable")

// issuer keeps an OpenID provider's signing keys. Requests do the fetching, so it has no goroutine.
type issuer struct {
	url    string
	client *http.Client
	logger *slog.Logger
	keys   atomic.Pointer[keySet]

	fetching    sync.Mutex
	lastAttempt time.Time
	lastFailed  bool
}

type keySet struct {
	keys    []jose.JSONWebKey
	fetched time.Time
}

func newIssuer(address string, config *tls.Config, logger *slog.Logger) (*issuer, error) {
	if err := checkIssuerURL(address); err != nil {
		return nil, err
	}
	client := &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, DisableKeepAlives: true},
		CheckRedirect: func(r *http.Request, via []*http.Request) error {
			if len(via) > maxRedirects {
				return errors.New("too many redirects")
			}
			return checkIssuerURL(r.URL.String())
		},
	}
	return &issuer{url: address, client: client, logger: logger}, nil
}

// checkIssuerURL insists on TLS off loopback: whoever can change the keys in transit can be any caller.
func checkIssuerURL(address string) error {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.User != nil {
		return errors.New("expected a URL with no login, such as https://login.example.com")
	}
	ip, _ := netip.ParseAddr(u.Hostname())
	if u.Scheme == "https" || u.Scheme == "http" && (ip.IsLoopback() || u.Hostname() == "localhost") {
		return nil
	}
	return fmt.Errorf("%.200q must use https, unless it is on loopback", address)
}

// current returns the keys to verify with, or nil. While stale keys are still usable, one request fetches new ones
// and the others go on with the old.
func (i *issuer) current(ctx context.Context) *keySet {
	set := i.usable()
	if set == nil {
		set, _ = i.refreshed(ctx)
	} else if time.Since(set.fetched) >= keysFreshFor && i.fetching.TryLock() {
		defer i.fetching.Unlock()
		i.fetchIfDue(ctx)
		set = i.usable()
	}
	return set
}

// refreshed returns the newest keys that can be had, and whether the issuer answered when it was last asked.
func (i *issuer) refreshed(ctx context.Context) (set *keySet, answered bool) {
	i.fetching.Lock()
	defer i.fetching.Unlock()
	i.fetchIfDue(ctx)
	return i.usable(), !i.lastFailed
}

func (i *issuer) usable() *keySet {
	if set := i.keys.Load(); set != nil && time.Since(set.fetched) < keysUsableFor {
		return set
	}
	return nil
}

func (i *issuer) fetchIfDue(ctx context.Context) {
	if time.Since(i.lastAttempt) < fetchInterval {
		return
	}
	err := i.fetch(context.WithoutCancel(ctx))
	i.lastAttempt, i.lastFailed = time.Now(), err != nil
	if err != nil {
		i.logger.Warn("cannot fetch the OIDC issuer's keys", "error", err)
	}
}

func (i *issuer) fetch(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	var discovery struct {
		Issuer  string `json:"issuer"`
		KeysURL string `json:"jwks_uri"`
	}
	if err := i.getJSON(ctx, strings.TrimSuffix(i.url, "/")+"/.well-known/openid-configuration", &discovery); err != nil {
		return err
	}
	if discovery.Issuer != i.url {
		return fmt.Errorf("the issuer calls itself %.200q: give exactly that", discovery.Issuer)
	}
	if err := checkIssuerURL(discovery.KeysURL); err != nil {
		return fmt.Errorf("the issuer's jwks_uri: %w", err)
	}
	var document struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if err := i.getJSON(ctx, discovery.KeysURL, &document); err != nil {
		return err
	}
	set := &keySet{fetched: time.Now()}
	for _, raw := range document.Keys {
		// A key of a kind that we do not know must not spoil the others.
		var key jose.JSONWebKey
		if key.UnmarshalJSON(raw) == nil && key.IsPublic() && key.Use != "enc" {
			set.keys = append(set.keys, key)
		}
	}
	i.keys.Store(set)
	return nil
}

func (i *issuer) getJSON(ctx context.Context, address string, into any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	response, err := i.client.Do(request)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fmt.Errorf("%w; for a private CA, give --oidc-ca-file", err)
	} else if err != nil {
		return fmt.Errorf("%w: %w", errIssuerDown, err)
	}
	defer response.Body.Close()
	switch status := response.StatusCode; {
	case status >= http.StatusInternalServerError || status == http.StatusTooManyRequests:
		return fmt.Errorf("%w: %s answers %d", errIssuerDown, address, status)
	case status != http.StatusOK:
		return fmt.Errorf("%s answers %d", address, status)
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxDocumentBytes)).Decode(into); err != nil {
		return fmt.Errorf("%s is not an OpenID document: %w", address, err)
	}
	return nil
}

// verify returns the payload if one of the keys signed the token.
func (s *keySet) verify(token *jose.JSONWebSignature) ([]byte, bool) {
	header := token.Signatures[0].Header
	for _, key := range s.keys {
		if header.KeyID != "" && key.KeyID != header.KeyID || key.Algorithm != "" && key.Algorithm != header.Algorithm {
			continue
		}
		if payload, err := token.Verify(key.Key); err == nil {
			return payload, true
		}
	}
	return nil, false
}
