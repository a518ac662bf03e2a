// Package openid is a small OpenID provider on loopback. It signs with the standard library alone,
// so that the gateway's JOSE library is not checked against itself.
package openid

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"
)

// Audience is what its tokens are for, unless a test says otherwise.
const Audience = "stompgate"

// Claims overrides a token's claims. A nil value removes one.
type Claims = map[string]any

// Issuer serves discovery and keys until the test ends.
type Issuer struct {
	URL string

	mu       sync.Mutex
	keys     []signingKey // the last one signs
	down     bool
	document *string // served in place of the keys
	requests int
}

type signingKey struct {
	id  string
	key *rsa.PrivateKey
}

func (k signingKey) public() Claims {
	return Claims{"kty": "RSA", "use": "sig", "alg": "RS256", "kid": k.id, "e": "AQAB", "n": encode(k.key.N.Bytes())}
}

// Start serves plain HTTP, with one key.
func Start(tb testing.TB) *Issuer {
	tb.Helper()
	issuer := &Issuer{}
	issuer.AddKey(tb)
	server := httptest.NewUnstartedServer(issuer)
	issuer.URL = "http://" + server.Listener.Addr().String() // before a handler can read it
	server.Start()
	tb.Cleanup(server.Close)
	return issuer
}

func (i *Issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.requests++
	switch {
	case i.down:
		w.WriteHeader(http.StatusServiceUnavailable)
	case r.URL.Path == "/.well-known/openid-configuration":
		_ = json.NewEncoder(w).Encode(Claims{"issuer": i.URL, "jwks_uri": i.URL + "/keys"})
	case r.URL.Path == "/keys" && i.document != nil:
		_, _ = io.WriteString(w, *i.document)
	case r.URL.Path == "/keys":
		keys := []Claims{{"kty": "not-invented-yet", "kid": "future"}}
		for _, k := range i.keys {
			keys = append(keys, k.public())
		}
		_ = json.NewEncoder(w).Encode(Claims{"keys": keys})
	default:
		http.NotFound(w, r)
	}
}

// AddKey publishes a new key, and signs with it from now on.
func (i *Issuer) AddKey(tb testing.TB) {
	tb.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		tb.Fatal(err)
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	i.keys = append(i.keys, signingKey{id: rand.Text(), key: key})
}

// WithdrawOldKeys publishes only the newest key.
func (i *Issuer) WithdrawOldKeys() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.keys = i.keys[len(i.keys)-1:]
}

// Key is the JSON Web Key that it signs with now, with some members overridden.
func (i *Issuer) Key(overrides Claims) Claims { return override(i.signer().public(), overrides) }

// KeySet is the text of a JSON Web Key Set.
func KeySet(tb testing.TB, keys ...Claims) string {
	tb.Helper()
	return string(marshal(tb, Claims{"keys": keys}))
}

// Publish serves a document in place of its keys.
func (i *Issuer) Publish(document string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.document = &document
}

// SetDown makes it answer 503, or stop doing so.
func (i *Issuer) SetDown(down bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.down = down
}

// Requests is how many it has had.
func (i *Issuer) Requests() int {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.requests
}

// Token signs a token that lasts a day.
func (i *Issuer) Token(tb testing.TB, subject string, overrides Claims) string {
	tb.Helper()
	return i.TokenWithHeader(tb, nil, subject, overrides)
}

// TokenWithHeader is Token with some members of the header overridden.
func (i *Issuer) TokenWithHeader(tb testing.TB, header Claims, subject string, overrides Claims) string {
	tb.Helper()
	signer := i.signer()
	content := i.content(tb, override(Claims{"alg": "RS256", "kid": signer.id}, header), subject, overrides)
	hash := sha256.Sum256([]byte(content))
	signature, err := rsa.SignPKCS1v15(nil, signer.key, crypto.SHA256, hash[:])
	if err != nil {
		tb.Fatal(err)
	}
	return content + "." + encode(signature)
}

// Unsigned is a token that is right in all but its "alg":"none".
func (i *Issuer) Unsigned(tb testing.TB, subject string) string {
	tb.Helper()
	return i.content(tb, Claims{"alg": "none"}, subject, nil) + "."
}

func (i *Issuer) content(tb testing.TB, header Claims, subject string, overrides Claims) string {
	tb.Helper()
	claims := Claims{"iss": i.URL, "aud": Audience, "sub": subject, "exp": time.Now().Add(24 * time.Hour).Unix()}
	return encode(marshal(tb, header)) + "." + encode(marshal(tb, override(claims, overrides)))
}

func (i *Issuer) signer() signingKey {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.keys[len(i.keys)-1]
}

func override(members, overrides Claims) Claims {
	maps.Copy(members, overrides)
	maps.DeleteFunc(members, func(_ string, value any) bool { return value == nil })
	return members
}

func marshal(tb testing.TB, value Claims) []byte {
	tb.Helper()
	text, err := json.Marshal(value)
	if err != nil {
		tb.Fatal(err)
	}
	return text
}

func encode(content []byte) string { return base64.RawURLEncoding.EncodeToString(content) }
