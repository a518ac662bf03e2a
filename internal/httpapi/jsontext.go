package httpapi

import (
	"encoding/binary"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// appendBodyText appends valid UTF-8 as a JSON string. jsontext.AppendQuote looks at one byte at a time, and takes
// three times as long over a body of 64 KiB (BenchmarkEncodeDelivery).
func appendBodyText(b, text []byte) []byte {
	const hex = "0123456789abcdef"
	b = append(b, '"')
	for {
		plain := plainPrefix(text)
		b = append(b, text[:plain]...)
		if plain == len(text) {
			return append(b, '"')
		}
		if special := text[plain]; shortEscapes[special] != 0 {
			b = append(b, '\\', shortEscapes[special])
		} else {
			b = append(b, '\\', 'u', '0', '0', hex[special>>4], hex[special&0xf])
		}
		text = text[plain+1:]
	}
}

var shortEscapes = [256]byte{'"': '"', '\\': '\\', '\n': 'n', '\r': 'r', '\t': 't'}

// plainPrefix is the length of the start of text that needs no escape. It tests eight bytes at a time.
func plainPrefix(text []byte) int {
	const ones, highBits = 0x0101010101010101, 0x8080808080808080
	i := 0
	for ; i+8 <= len(text); i += 8 {
		word := binary.LittleEndian.Uint64(text[i:])
		// Each subtraction borrows into the high bit of a byte that is a control character, a quote or a backslash.
		if ((word-ones*' ')|((word^(ones*'"'))-ones)|((word^(ones*'\\'))-ones))&^word&highBits != 0 {
			break
		}
	}
	for i < len(text) && text[i] >= ' ' && text[i] != '"' && text[i] != '\\' {
		i++
	}
	return i
}

// appendString writes U+FFFD for bytes that are not UTF-8: a header that another client wrote has no base64 form.
func appendString(b []byte, text string) []byte {
	quoted, err := jsontext.AppendQuote(b, text)
	if err != nil {
		return appendString(b, strings.ToValidUTF8(text, "\ufffd"))
	}
	return quoted
}

// appendOptional appends a member, given as `,"name":`, unless its value is empty.
func appendOptional(b []byte, member, value string) []byte {
	if value == "" {
		return b
	}
	return appendString(append(b, member...), value)
}

func appendInt(b []byte, n int) []byte { return strconv.AppendInt(b, int64(n), 10) }

func appendTime(b []byte, t time.Time) []byte {
	b = t.UTC().Truncate(time.Millisecond).AppendFormat(append(b, '"'), time.RFC3339Nano)
	return append(b, '"')
}

// appendSeparator appends the comma before the element at index.
func appendSeparator(b []byte, index int) []byte {
	if index == 0 {
		return b
	}
	return append(b, ',')
}
