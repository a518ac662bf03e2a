package gatewaytest

import (
	"testing"

	"stompgate/internal/testkit/need"
)

// LaunchBinary is LaunchProcess for any build of the gateway, such as the release.
func LaunchBinary(tb testing.TB, binary string, args ...string) *Process {
	tb.Helper()
	p := &Process{Stderr: &Output{}, binary: binary, args: withDefault(args, "--listen", need.Address(tb))}
	tb.Cleanup(func() {
		p.Kill()
		showLogOfFailure(tb, p.Stderr)
	})
	url, err := p.launch()
	if err != nil {
		tb.Fatal(err)
	}
	p.Client = NewClient(tb, url)
	return p
}
