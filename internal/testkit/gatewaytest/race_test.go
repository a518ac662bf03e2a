//go:build race

package gatewaytest

import (
	"debug/buildinfo"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
)

// errorRecorder keeps the errors that would fail a test.
type errorRecorder struct {
	testing.TB
	errors []string
}

func (r *errorRecorder) Errorf(format string, args ...any) {
	r.errors = append(r.errors, fmt.Sprintf(format, args...))
}

func TestRaceInAKilledProcessFailsTheTest(t *testing.T) {
	var recorder errorRecorder
	t.Run("racy", func(t *testing.T) {
		recorder.TB = t
		racy := func() (string, error) { return goBuild("./internal/testkit/gatewaytest/testdata/racy", "racy", true) }
		LaunchBinary(&recorder, mustBuild(t, racy)).Kill()
	})
	if len(recorder.errors) != 1 || !strings.Contains(recorder.errors[0], "racy/main.go") {
		t.Errorf("want one error that shows the race, got %q", recorder.errors)
	}
}

func TestOnlyARaceCheckedProcessHasTheDetector(t *testing.T) {
	for process, want := range map[*Process]bool{StartRaceCheckedProcess(t): true, StartProcess(t): false} {
		info, err := buildinfo.ReadFile(process.binary)
		if err != nil {
			t.Fatal(err)
		}
		if got := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}); got != want {
			t.Errorf("%s has the race detector: %t, want %t", process.binary, got, want)
		}
	}
}
