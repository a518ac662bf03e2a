// Package tempfile writes files that last as long as a test.
package tempfile

import (
	"os"
	"path/filepath"
	"testing"
)

// Write makes a new file, and returns its path.
func Write(tb testing.TB, content string) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "file")
	Rewrite(tb, path, content)
	return path
}

// Rewrite replaces what a file holds.
func Rewrite(tb testing.TB, path, content string) {
	tb.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		tb.Fatal(err)
	}
}
