package auth

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"stompgate/internal/smallfile"
)

const (
	maxFileMiB = 16
	// barePunctuation may appear outside quotes. Other marks are more often a slip, such as a comma between
	// names or a broker's own wildcard, and would make a rule that silently matches nothing.
	barePunctuation = "._-:*@|/+="
)

// readLines calls use with the fields of each line that has any, and puts the file and line before its errors.
func readLines(path string, use func(line int, fields []string) error) error {
	content, err := smallfile.ReadText(path, maxFileMiB)
	if err != nil {
		return err
	}
	number := 0
	for line := range strings.SplitSeq(string(content), "\n") {
		number++
		fields, err := splitFields(line)
		if err == nil && len(fields) > 0 {
			err = use(number, fields)
		}
		if err != nil {
			return fmt.Errorf("%s, line %d: %w", path, number, err)
		}
	}
	return nil
}

// splitFields splits a line at white space, up to a # that starts a field.
// Its errors never quote the line, in case someone pasted a key there.
func splitFields(line string) ([]string, error) {
	var fields []string
	for {
		line = strings.TrimLeftFunc(line, unicode.IsSpace)
		if line == "" || line[0] == '#' {
			return fields, nil
		}
		cut := cutBare
		if line[0] == '"' {
			cut = cutQuoted
		}
		field, rest, err := cut(line)
		if err != nil {
			return nil, err
		}
		fields, line = append(fields, field), rest
	}
}

func cutBare(line string) (field, rest string, err error) {
	end := strings.IndexFunc(line, func(r rune) bool { return !isBare(r) })
	if end < 0 {
		return line, "", nil
	}
	stop, _ := utf8.DecodeRuneInString(line[end:])
	if unicode.IsSpace(stop) {
		return line[:end], line[end:], nil
	}
	if err := checkVisible(stop); err != nil {
		return "", "", err
	}
	if unicode.IsMark(stop) {
		return "", "", fmt.Errorf("%U is an accent apart from its letter: write the two as one character (NFC), or put the name in double quotes to match it as it is", stop)
	}
	return "", "", fmt.Errorf("unexpected %q: separate fields with spaces, use * as the wildcard, and put a name that has this character in double quotes", stop)
}

func cutQuoted(line string) (field, rest string, err error) {
	field, rest, closed := strings.Cut(line[1:], `"`)
	next, _ := utf8.DecodeRuneInString(rest)
	switch {
	case !closed:
		return "", "", errors.New("a double quote is never closed")
	case field == "":
		return "", "", errors.New("a name in double quotes is empty")
	case rest != "" && !unicode.IsSpace(next):
		return "", "", errors.New("a closing double quote must be followed by a space")
	}
	for _, r := range field {
		if err := checkVisible(r); err != nil {
			return "", "", err
		}
	}
	return field, rest, nil
}

func isBare(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(barePunctuation, r)
}

func checkVisible(r rune) error {
	switch {
	case r == utf8.RuneError || r == 0:
		return errors.New("this is not UTF-8 text: save the file as UTF-8")
	case !unicode.IsPrint(r):
		return fmt.Errorf("remove the invisible character %U", r)
	}
	return nil
}
