package httpapi

import (
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// plainPrefix is the length of the start of text that stands for itself in a JSON string.
func plainPrefix[T string | []byte](text T) int {
	const ones, highBits = 0x0101010101010101, 0x8080808080808080
	i := 0
	for ; i+8 <= len(text); i += 8 {
		t := text[i : i+8]
		word := uint64(t[0]) | uint64(t[1])<<8 | uint64(t[2])<<16 | uint64(t[3])<<24 |
			uint64(t[4])<<32 | uint64(t[5])<<40 | uint64(t[6])<<48 | uint64(t[7])<<56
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

// appendUTF8 appends valid UTF-8 as a JSON string, escaping only what JSON requires.
func appendUTF8[T string | []byte](b []byte, text T) []byte {
	const hex = "0123456789abcdef"
	b = append(b, '"')
	for {
		plain := plainPrefix(text)
		b = append(b, text[:plain]...)
		if plain == len(text) {
			return append(b, '"')
		}
		switch special := text[plain]; special {
		case '"', '\\':
			b = append(b, '\\', special)
		case '\n':
			b = append(b, `\n`...)
		case '\r':
			b = append(b, `\r`...)
		case '\t':
			b = append(b, `\t`...)
		default:
			b = append(b, '\\', 'u', '0', '0', hex[special>>4], hex[special&0xf])
		}
		text = text[plain+1:]
	}
}

// appendString is for text that has no base64 form to fall back on, such as a header that another client wrote.
func appendString(b []byte, text string) []byte {
	if !utf8.ValidString(text) {
		text = strings.ToValidUTF8(text, string(utf8.RuneError))
	}
	return appendUTF8(b, text)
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
