// Package bom takes off the byte order mark that Windows tools put at the start of a text.
package bom

import (
	"bytes"
	"regexp"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Trim returns UTF-8 text without its mark. It copies nothing, so it suits a request's body.
func Trim(text []byte) []byte { return bytes.TrimPrefix(text, []byte("\ufeff")) }

// Decode returns a file's text as UTF-8 with no mark. Windows PowerShell's > writes UTF-16, which the mark tells.
func Decode(content []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	return markAtLineStart.ReplaceAll(text, []byte("$1")), err
}

// Files that were joined with cat have a mark at the start of each part.
var markAtLineStart = regexp.MustCompile("([\r\n])\ufeff")

// IsUTF16 lets a caller that takes only UTF-8 name the cause when it refuses.
func IsUTF16(content []byte) bool {
	return bytes.HasPrefix(content, []byte("\xff\xfe")) || bytes.HasPrefix(content, []byte("\xfe\xff"))
}
