// Package ids makes the gateway's opaque, unguessable, URL-safe ids.
package ids

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"strings"
)

// Kind is the prefix that tells what an id is for.
type Kind string

// The kinds of id.
const (
	Delivery    Kind = "d_"
	Transaction Kind = "t_"
)

const (
	tagLength    = 6
	randomBytes  = 18
	randomLength = randomBytes / 3 * 4
)

// Issuer makes ids that carry a tag of the gateway's name, which is the same after a restart.
type Issuer struct{ tag string }

// New makes the issuer of the gateway with this name.
func New(gatewayName string) *Issuer {
	sum := sha256.Sum256([]byte(gatewayName))
	return &Issuer{tag: base64.RawURLEncoding.EncodeToString(sum[:])[:tagLength]}
}

// Issue makes a new id.
func (i *Issuer) Issue(kind Kind) string {
	var random [randomBytes]byte
	_, _ = rand.Read(random[:]) // never fails
	var scratch [48]byte
	id := append(append(scratch[:0], kind...), i.tag...)
	return string(base64.RawURLEncoding.AppendEncode(id, random[:]))
}

// IsForeign reports whether a gateway of another name issued id.
func (i *Issuer) IsForeign(kind Kind, id string) bool {
	rest, ok := strings.CutPrefix(id, string(kind))
	return ok && len(rest) == tagLength+randomLength && rest[:tagLength] != i.tag
}
