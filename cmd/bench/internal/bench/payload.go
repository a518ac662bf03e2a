package bench

import (
	"bytes"
	"math/rand/v2"
	"strconv"
)

const serialDigits = 10

// payload makes and recognises the bodies of a row: a serial number, then letters.
// They need no escaping in JSON, so no client pays for an encoder.
type payload struct{ letters []byte }

func newPayload(size int) payload {
	letters := make([]byte, size-serialDigits)
	for i := range letters {
		letters[i] = 'a' + rand.N[byte](26)
	}
	return payload{letters}
}

func (p payload) size() int { return serialDigits + len(p.letters) }

func (p payload) append(dst []byte, serial int) []byte {
	var digits [serialDigits]byte
	for i := serialDigits - 1; i >= 0; i-- {
		digits[i] = '0' + byte(serial%10)
		serial /= 10
	}
	return append(append(dst, digits[:]...), p.letters...)
}

// serial reports false for a body that append did not make.
func (p payload) serial(body []byte) (int, bool) {
	if len(body) != p.size() || !bytes.Equal(body[serialDigits:], p.letters) {
		return 0, false
	}
	serial, err := strconv.Atoi(string(body[:serialDigits]))
	return serial, err == nil && serial >= 0
}

func appendInt(dst []byte, n int) []byte { return strconv.AppendInt(dst, int64(n), 10) }

func appendStrings(dst []byte, parts ...string) []byte {
	for _, part := range parts {
		dst = append(dst, part...)
	}
	return dst
}
