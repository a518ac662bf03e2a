package gatewaytest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// buildDir holds the binaries, once a test has asked for one.
var buildDir string

var (
	makeBuildDir = sync.OnceValue(func() (err error) {
		buildDir, err = os.MkdirTemp("", "stompgate-binary-")
		return err
	})
	plainBuild = sync.OnceValues(func() (string, error) { return goBuild("./cmd/gateway", "gateway", false) })
	// raceBuild has the race detector if the tests have it.
	raceBuild = sync.OnceValues(func() (string, error) { return goBuild("./cmd/gateway", "gateway-race", raceEnabled) })
)

// Binary builds cmd/gateway, once, and returns its path. The package's TestMain must call Main.
// It never has the race detector, which would multiply the memory that some tests measure.
func Binary(tb testing.TB) string {
	tb.Helper()
	return mustBuild(tb, plainBuild)
}

func mustBuild(tb testing.TB, build func() (string, error)) string {
	tb.Helper()
	binary, err := build()
	if err != nil {
		tb.Fatal(err)
	}
	return binary
}

func goBuild(pkg, name string, race bool) (string, error) {
	root, err := repositoryRoot()
	if err != nil {
		return "", err
	}
	if err := makeBuildDir(); err != nil {
		return "", err
	}
	binary := filepath.Join(buildDir, name)
	cmd := exec.Command("go", "build", "-buildvcs=false", fmt.Sprintf("-race=%t", race), "-o", binary, pkg)
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, out)
	}
	return binary, nil
}
