package gatewaytest

import (
	"regexp"
	"testing"
)

// raceOptions keeps reports on stderr whatever the caller's GORACE says, and drops the detector's
// one-second pause at exit, which would count as part of a shutdown.
const raceOptions = "GORACE=log_path=stderr atexit_sleep_ms=0"

// raceReport also matches a report that kill -9 cut short.
var raceReport = regexp.MustCompile(`(?s)WARNING: DATA RACE.*?(?:={18}|$)`)

// StartRaceCheckedProcess is StartProcess, under the race detector if the tests are built with -race.
// A race in the gateway then fails the test.
func StartRaceCheckedProcess(tb testing.TB, args ...string) *Process {
	tb.Helper()
	p := LaunchBinary(tb, mustBuild(tb, raceBuild), args...)
	p.WaitReady(tb)
	return p
}

// failOnRace reads the log, because the exit status of a process that was killed says nothing of races.
func failOnRace(tb testing.TB, log *Output) {
	if reports := raceReport.FindAllString(log.String(), -1); len(reports) > 0 {
		tb.Errorf("the gateway reported %d data races; the first is:\n%s", len(reports), reports[0])
	}
}
