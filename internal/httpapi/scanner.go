package httpapi

import (
	"bytes"
	"fmt"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// deepestNesting bounds the recursion over a value.
const deepestNesting = 1000

// scanner reads JSON in one pass, and hands out slices of its input. encoding/json would match keys in any case,
// take the last of a repeated one, and replace bad text with U+FFFD, all silently.
// The first error stays in err and moves pos to the end, so every loop stops and callers check once.
type scanner struct {
	data []byte
	pos  int
	err  error
}

func newScanner(data []byte) scanner {
	s := scanner{data: data}
	switch {
	case bytes.HasPrefix(data, []byte("\xff\xfe")), bytes.HasPrefix(data, []byte("\xfe\xff")):
		s.fail(invalid("the body is UTF-16; send JSON as UTF-8"))
	case !utf8.Valid(data):
		s.fail(invalid("the body is not valid UTF-8 at byte %d; send JSON as UTF-8, and a binary message as base64", firstInvalid(data)))
	case bytes.HasPrefix(data, []byte(byteOrderMark)):
		s.pos = len(byteOrderMark)
	}
	return s
}

const byteOrderMark = "\xef\xbb\xbf"

func firstInvalid(data []byte) int {
	for offset := 0; ; {
		r, size := utf8.DecodeRune(data[offset:])
		if r == utf8.RuneError && size <= 1 {
			return offset
		}
		offset += size
	}
}

func (s *scanner) fail(err error) {
	if s.err == nil {
		s.err = err
	}
	s.pos = len(s.data)
}

func (s *scanner) expected(what string) {
	if s.err != nil {
		return
	}
	found := "the end"
	if s.pos < len(s.data) {
		r, _ := utf8.DecodeRune(s.data[s.pos:])
		found = fmt.Sprintf("%+q", r)
	}
	line := 1 + bytes.Count(s.data[:s.pos], []byte("\n"))
	s.fail(invalid("the body is not valid JSON: expected %s but found %s at byte %d (line %d)", what, found, s.pos, line))
}

// peek skips white space and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.pos < len(s.data); s.pos++ {
		if next := s.data[s.pos]; next != ' ' && next != '\n' && next != '\r' && next != '\t' {
			return next
		}
	}
	return 0
}

func (s *scanner) atEnd() bool { return s.peek() == 0 && s.pos == len(s.data) }

func (s *scanner) end() {
	if !s.atEnd() {
		s.expected("nothing more")
	}
}

func (s *scanner) take(next byte) bool {
	if s.peek() != next {
		return false
	}
	s.pos++
	return true
}

func (s *scanner) takeWord(word string) bool {
	if s.peek() != word[0] || !bytes.HasPrefix(s.data[s.pos:], []byte(word)) {
		return false
	}
	s.pos += len(word)
	return true
}

// enter steps over the bracket that peek has just seen, and reports whether an element comes before closer.
func (s *scanner) enter(closer byte) bool {
	s.pos++
	return !s.take(closer)
}

// more reports whether another element comes before closer.
func (s *scanner) more(closer byte) bool {
	if s.take(',') {
		return true
	}
	if !s.take(closer) {
		s.expected(fmt.Sprintf("',' or '%c'", closer))
	}
	return false
}

// rawKey reads a member's name, as it is written, and its colon.
func (s *scanner) rawKey() (raw []byte, escaped bool) {
	if s.peek() != '"' {
		s.expected("a field name in double quotes")
		return nil, false
	}
	raw, escaped = s.rawString()
	if !s.take(':') {
		s.expected("':'")
	}
	return raw, escaped
}

func (s *scanner) key() []byte { return s.decoded(s.rawKey()) }

// text reads the string that peek has just seen. The result is part of the input unless it has an escape.
func (s *scanner) text() []byte { return s.decoded(s.rawString()) }

// rawString checks a string and returns what is between its quotes.
func (s *scanner) rawString() (raw []byte, escaped bool) {
	s.pos++
	start := s.pos
	for {
		s.pos += plainPrefix(s.data[s.pos:])
		rest := s.data[s.pos:]
		switch {
		case len(rest) == 0:
			s.expected("a closing quote")
			return nil, false
		case rest[0] == '"':
			s.pos++
			return s.data[start : s.pos-1 : s.pos-1], escaped
		case rest[0] != '\\':
			s.expected(`an escape, such as \n, for a control character in a string`)
			return nil, false
		case len(rest) > 1 && shortEscapes[rest[1]] != 0:
			s.pos += 2
		case unicodeEscape(rest) >= 0:
			s.pos += unicodeEscapeLen
		default:
			s.pos++
			s.expected(`an escape (a backslash itself is \\)`)
			return nil, false
		}
		escaped = true
	}
}

var shortEscapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

const unicodeEscapeLen = len(`\u0000`)

// unicodeEscape returns the UTF-16 unit of the \u escape that text starts with, or -1.
func unicodeEscape(text []byte) rune {
	if len(text) < unicodeEscapeLen || text[0] != '\\' || text[1] != 'u' {
		return -1
	}
	unit, err := strconv.ParseUint(string(text[2:unicodeEscapeLen]), 16, 16)
	if err != nil {
		return -1
	}
	return rune(unit)
}

// decoded resolves the escapes that rawString has checked.
func (s *scanner) decoded(raw []byte, escaped bool) []byte {
	if !escaped {
		return raw
	}
	text := make([]byte, 0, len(raw))
	for {
		plain := bytes.IndexByte(raw, '\\')
		if plain < 0 {
			return append(text, raw...)
		}
		text, raw = append(text, raw[:plain]...), raw[plain:]
		if raw[1] != 'u' {
			text, raw = append(text, shortEscapes[raw[1]]), raw[2:]
			continue
		}
		r, size := unicodeEscape(raw), unicodeEscapeLen
		if utf16.IsSurrogate(r) {
			if r, size = utf16.DecodeRune(r, unicodeEscape(raw[size:])), 2*size; r == utf8.RuneError {
				s.fail(invalid("a string has %s, half of a surrogate pair, which UTF-8 cannot hold; send such a message as base64", raw[:unicodeEscapeLen]))
				return nil
			}
		}
		text, raw = utf8.AppendRune(text, r), raw[size:]
	}
}

// value checks any value and returns its bytes as they are written.
func (s *scanner) value() []byte {
	s.peek()
	start := s.pos
	s.skip(0)
	return s.data[start:s.pos:s.pos]
}

func (s *scanner) skip(depth int) {
	switch next := s.peek(); {
	case depth > deepestNesting:
		s.fail(invalid("a JSON value is nested more than %d deep; send it as a string in \"body\"", deepestNesting))
	case next == '"':
		s.rawString()
	case next == '{':
		for more := s.enter('}'); more; more = s.more('}') {
			s.rawKey()
			s.skip(depth + 1)
		}
	case next == '[':
		for more := s.enter(']'); more; more = s.more(']') {
			s.skip(depth + 1)
		}
	case startsNumber(next):
		s.skipNumber()
	case !s.takeWord("true") && !s.takeWord("false") && !s.takeWord("null"):
		s.expected("a value")
	}
}

func startsNumber(next byte) bool { return next == '-' || '0' <= next && next <= '9' }

func (s *scanner) skipNumber() {
	s.takeEither('-', '-')
	if !s.takeEither('0', '0') {
		s.skipDigits()
	}
	if s.takeEither('.', '.') {
		s.skipDigits()
	}
	if s.takeEither('e', 'E') {
		s.takeEither('+', '-')
		s.skipDigits()
	}
}

// takeEither does not skip white space, which ends a number.
func (s *scanner) takeEither(a, b byte) bool {
	if s.pos == len(s.data) || s.data[s.pos] != a && s.data[s.pos] != b {
		return false
	}
	s.pos++
	return true
}

func (s *scanner) skipDigits() {
	start := s.pos
	for s.pos < len(s.data) && '0' <= s.data[s.pos] && s.data[s.pos] <= '9' {
		s.pos++
	}
	if s.pos == start {
		s.expected("a digit")
	}
}
