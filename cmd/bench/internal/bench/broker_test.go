package bench

import (
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"stompgate/internal/testkit/need"
	"stompgate/internal/testkit/realbroker"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func needLinux(t *testing.T) {
	t.Helper()
	if err := Supported(); err != nil {
		t.Skip(err)
	}
}

// Run itself fails unless every message arrives exactly once. Speed is never asserted.
func TestEveryContenderMovesEveryMessage(t *testing.T) {
	needLinux(t)
	binary, err := buildGateway(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for _, kind := range []realbroker.Kind{realbroker.RabbitMQ4, realbroker.ActiveMQ} {
		t.Run(string(kind), func(t *testing.T) {
			need.Broker(t, kind)
			config := Config{
				Brokers: []realbroker.Kind{kind}, Contenders: Contenders, BaselineBinary: binary,
				Rounds: 1, RoundLength: time.Millisecond, Progress: t.Output(),
			}
			want := []string{"| relay-2x1-3q | gateway |", "| relay-2x1-3q | baseline |"}
			for _, name := range []string{"send-2x1", "relay-2x1", "send-2x64", "relay-2x64-1k-named"} {
				config.Rows = append(config.Rows, mustRow(t, name))
				want = append(want, "| "+name+" | gateway |", "| "+name+" | native |", "| "+name+" | baseline |")
			}
			config.Rows = append(config.Rows, mustRow(t, "relay-2x1-3q"))
			if kind.IsRabbitMQ() {
				want = append(want, "| send-2x1 | management |", "| relay-2x1 | management |")
			}

			var report strings.Builder
			if err := Run(t.Context(), config, &report); err != nil {
				t.Fatal(err)
			}
			for _, start := range want {
				if !slices.ContainsFunc(unpadded(report.String()), func(line string) bool { return strings.HasPrefix(line, start) }) {
					t.Errorf("no line starts with %q in\n%s", start, &report)
				}
			}
		})
	}
}

func TestBaselineNeedsABinary(t *testing.T) {
	config := Config{Contenders: []Contender{Gateway, Baseline}, Rounds: 1, RoundLength: time.Millisecond, Progress: t.Output()}
	if err := Run(t.Context(), config, t.Output()); err == nil || !strings.Contains(err.Error(), "--baseline") {
		t.Errorf("got %v, want an error that names --baseline", err)
	}
}

func TestCountChecksCanFail(t *testing.T) {
	needLinux(t)
	broker := newTarget(need.StartBroker(t, realbroker.ActiveMQ, realbroker.Options{}))
	l := newLoad(plainRow(Relay, 1, 1).withQueues(2), "counts")
	fillWith := func(l *load, counts ...int) {
		t.Helper()
		for _, count := range counts {
			if err := fill(t.Context(), broker, l, count); err != nil {
				t.Fatal(err)
			}
		}
	}
	wantError := func(err error, want string) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	expectTen := func() error { return expectExactly(t.Context(), broker, l.inputs, l.payload, 10) }

	fillWith(l, 10)
	if err := expectTen(); err != nil {
		t.Error(err)
	}
	fillWith(l, 8, 2)
	wantError(expectTen(), "2 missing, 2 repeated, 0 unexpected")
	fillWith(l, 11)
	wantError(expectTen(), "0 missing, 0 repeated, 1 unexpected")
	fillWith(newLoad(l.row, "counts"), 10) // the same serial numbers, with other letters
	wantError(expectTen(), "10 missing, 0 repeated, 10 unexpected")
	fillWith(l, 3)
	wantError((&meter{broker: broker, inputs: l.inputs}).expectInputsEmpty(t.Context()), "3 messages")
}
