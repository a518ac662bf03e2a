// Package compat holds this build to what the release offered and stored. It runs both as real binaries.
package compat

import (
	"bytes"
	"os/exec"
	"testing"

	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/release"
)

func TestMain(m *testing.M) { gatewaytest.Main(m, release.Remove) }

// output runs a command of the gateway's that ends by itself, and returns what it printed.
func output(t *testing.T, binary string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), binary, args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("gateway %q: %v\n%s", args, err, &stderr)
	}
	return string(stdout)
}

func start(t *testing.T, binary string, args ...string) *gatewaytest.Process {
	t.Helper()
	gateway := gatewaytest.LaunchBinary(t, binary, args...)
	gateway.WaitReady(t)
	return gateway
}
