package auth

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"stompgate/internal/bom"
	"stompgate/internal/smallfile"
)

const (
	// keyPrefix lets people and secret scanners recognise a key.
	keyPrefix = "sgk_"
	// A key has 130 random bits, so a fast, unsalted hash is enough, and guessing is hopeless.
	minKeyLength = len(keyPrefix) + 26
	// hashPrefix leaves room in the file format for another hash.
	hashPrefix = "sha256:"

	maxCallerBytes = 255
)

type digest [sha256.Size]byte

// NewKey makes an API key for a caller, and the line of the keys file that accepts it.
func NewKey(caller string) (key, line string, err error) {
	if err := checkKeyName(caller); err != nil {
		return "", "", err
	}
	key = keyPrefix + rand.Text()
	return key, fmt.Sprintf("%s %s%x", caller, hashPrefix, sha256.Sum256([]byte(key))), nil
}

// AppendKey adds a line from NewKey to a keys file, which it creates if need be.
// It refuses a file that is not a valid keys file, so that a wrong path damages nothing.
func AppendKey(path, line string) error {
	if _, err := loadKeys(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	content, err := smallfile.Read(path, maxFileMiB)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if bom.IsUTF16(content) {
		return fmt.Errorf("%s is UTF-16: save it as UTF-8 first", path)
	}
	if len(content) > 0 && !bytes.HasSuffix(content, []byte("\n")) {
		line = "\n" + line
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(line + "\n")
	return errors.Join(err, file.Close())
}

// loadKeys reads lines of the form: CALLER sha256:HEX. A caller may have several, so that a key can be replaced with no gap.
func loadKeys(path string) (map[digest]string, error) {
	callers, lines := map[digest]string{}, map[digest]int{}
	err := readLines(path, func(line int, fields []string) error {
		hash, err := parseKeyLine(fields)
		if err != nil {
			return err
		}
		if other, seen := callers[hash]; seen && other != fields[0] {
			return fmt.Errorf("line %d gives the same key to another caller", lines[hash])
		}
		callers[hash], lines[hash] = fields[0], line
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("--keys-file: %w", err)
	}
	return callers, nil
}

func parseKeyLine(fields []string) (digest, error) {
	if slices.ContainsFunc(fields, looksLikeKey) {
		return digest{}, errors.New("this is a key itself, but the file holds only hashes: make the line with the `key` command")
	}
	if len(fields) != 2 {
		return digest{}, errors.New("a line has a caller and a hash, as the `key` command writes it; a comment starts with #")
	}
	hexadecimal, found := strings.CutPrefix(strings.ToLower(fields[1]), hashPrefix)
	hash, err := hex.DecodeString(hexadecimal)
	if !found || err != nil || len(hash) != sha256.Size {
		return digest{}, errors.New("the hash must be sha256: and 64 hexadecimal digits")
	}
	return digest(hash), checkKeyName(fields[0])
}

func looksLikeKey(text string) bool {
	return strings.HasPrefix(text, keyPrefix) && len(text) >= minKeyLength
}

func checkKeyName(caller string) error {
	unfit := func(r rune) bool { return !isBare(r) || r == '*' }
	if caller == "" || len(caller) > maxCallerBytes || strings.ContainsFunc(caller, unfit) || looksLikeKey(caller) {
		return fmt.Errorf("a caller's name has 1 to %d letters, digits and . _ - : @ | / + =, and is not itself a key", maxCallerBytes)
	}
	return nil
}
