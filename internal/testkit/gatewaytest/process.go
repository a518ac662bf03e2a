package gatewaytest

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"

	"stompgate/internal/testkit/child"
	"stompgate/internal/testkit/need"
)

// Process is the real binary. Its URL stays the same over restarts.
type Process struct {
	*Client
	// Stderr holds its log, over every restart.
	Stderr *Output

	binary  string
	args    []string
	mu      sync.Mutex
	running *child.Process
}

// StartProcess runs the binary with those flags until the test ends, and waits until it is ready.
func StartProcess(tb testing.TB, args ...string) *Process {
	tb.Helper()
	p := LaunchProcess(tb, args...)
	p.WaitReady(tb)
	return p
}

// LaunchProcess is StartProcess, but waits only until the gateway listens.
func LaunchProcess(tb testing.TB, args ...string) *Process {
	tb.Helper()
	return LaunchBinary(tb, Binary(tb), args...)
}

// LaunchBinary is LaunchProcess for any build of the gateway, such as the release.
func LaunchBinary(tb testing.TB, binary string, args ...string) *Process {
	tb.Helper()
	p := &Process{Stderr: &Output{}, binary: binary, args: withDefault(args, "--listen", need.Address(tb))}
	tb.Cleanup(func() {
		p.Kill()
		failOnRace(tb, p.Stderr)
		showLogOfFailure(tb, p.Stderr)
	})
	url, err := p.launch()
	if err != nil {
		tb.Fatal(err)
	}
	p.Client = NewClient(tb, url)
	return p
}

// Restart kills the gateway if it is running, starts it again, and waits until it listens.
func (p *Process) Restart(tb testing.TB) {
	tb.Helper()
	if err := p.TryRestart(); err != nil {
		tb.Fatal(err)
	}
}

// TryRestart is Restart for other goroutines.
func (p *Process) TryRestart() error {
	p.Kill()
	p.HTTP.CloseIdleConnections()
	_, err := p.launch()
	return err
}

// Kill is kill -9. It returns when the process has gone.
func (p *Process) Kill() {
	if running := p.latest(); running != nil {
		running.Kill()
	}
}

// Terminate sends SIGTERM, and returns nil if the gateway then exits with status 0.
func (p *Process) Terminate() error { return p.latest().Terminate(Patience) }

// Signal sends sig without waiting.
func (p *Process) Signal(sig os.Signal) { p.latest().Signal(sig) }

// Wait returns when the gateway has exited: nil for status 0.
func (p *Process) Wait() error { return p.latest().Wait() }

// PID is the id of the latest process.
func (p *Process) PID() int { return p.latest().PID() }

// ResidentBytes reads the gateway's resident memory. It skips the test where there is no /proc.
func (p *Process) ResidentBytes(tb testing.TB) int {
	tb.Helper()
	statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", p.PID()))
	if err != nil {
		need.Missing(tb, "measuring memory needs Linux: %v", err)
	}
	pages, err := strconv.Atoi(strings.Fields(string(statm))[1])
	if err != nil {
		tb.Fatal(err)
	}
	return pages * os.Getpagesize()
}

func (p *Process) latest() *child.Process {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.running
}

func (p *Process) launch() (url string, err error) {
	stdout := &Output{}
	cmd := exec.Command(p.binary, p.args...)
	cmd.Env = append(os.Environ(), raceOptions)
	cmd.Stdout, cmd.Stderr = stdout, p.Stderr
	running, err := child.Start(cmd)
	if err != nil {
		return "", err
	}
	p.mu.Lock()
	p.running = running
	p.mu.Unlock()
	return awaitURL(stdout, running.Done())
}
