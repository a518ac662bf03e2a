// Package release builds the released gateway from git history, for tests of what a later build must keep.
package release

import (
	"archive/zip"
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"stompgate/internal/testkit/need"
)

// commit is a file of its own because .ci/compat reads it too.
//
//go:embed commit
var commit string

var errNoHistory = errors.New("this needs git and a clone with the released commit (in a shallow one, run git fetch --unshallow)")

// buildDir holds the source and the binary, once a test has asked for them.
var buildDir string

var build = sync.OnceValues(func() (string, error) {
	source, err := archive()
	if err != nil {
		return "", err
	}
	if buildDir, err = os.MkdirTemp("", "stompgate-release-"); err != nil {
		return "", err
	}
	if err := os.CopyFS(buildDir, source); err != nil {
		return "", err
	}
	binary := filepath.Join(buildDir, "gateway")
	_, err = run(buildDir, "go", "build", "-buildvcs=false", "-o", binary, "./cmd/gateway")
	return binary, err
})

// Binary builds the release's cmd/gateway, once, and returns its path. The package's TestMain must call Remove.
func Binary(tb testing.TB) string {
	tb.Helper()
	binary, err := build()
	if errors.Is(err, errNoHistory) {
		need.Missing(tb, "%v", err)
	}
	if err != nil {
		tb.Fatal(err)
	}
	return binary
}

// Remove deletes what Binary built.
func Remove() { _ = os.RemoveAll(buildDir) }

func archive() (*zip.Reader, error) {
	// From a subdirectory, git would archive only that.
	root, err := run(".", "git", "rev-parse", "--show-toplevel")
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoHistory, err)
	}
	zipped, err := run(strings.TrimSpace(string(root)), "git", "archive", "--format=zip", strings.TrimSpace(commit))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoHistory, err)
	}
	return zip.NewReader(bytes.NewReader(zipped), int64(len(zipped)))
}

func run(dir, program string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w\n%s", program, args[0], err, &stderr)
	}
	return out, nil
}
