package api

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/realbroker"
)

const secret = "not-to-be-shown"

// failureOf runs the binary, which must exit with a failure and one line that holds no secret, and returns the line.
func failureOf(t *testing.T, environment []string, args ...string) string {
	t.Helper()
	binary := gatewaytest.Binary(t)
	ctx, cancel := context.WithTimeout(t.Context(), gatewaytest.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Env = append([]string{"STOMPGATE_LISTEN=127.0.0.1:0"}, environment...)
	stdout, err := cmd.Output()
	exit, ok := errors.AsType[*exec.ExitError](err)
	if !ok || exit.ExitCode() <= 0 {
		t.Fatalf("with %q the gateway should fail, but ended with %v", args, err)
	}
	line := string(exit.Stderr)
	if len(stdout) > 0 || strings.Count(line, "\n") != 1 || strings.Contains(line, secret) {
		t.Errorf("with %q, want one line on stderr and no secret; got %q, and %q on stdout", args, line, stdout)
	}
	return line
}

func TestWrongFlagGivesOneLine(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	address := taken.Addr().String()

	for args, named := range map[string]string{
		"--lisen 127.0.0.1:0":   "--lisen",
		"--dialect kafka":       "kafka",
		"--stomp-version 1.0":   "1.0",
		"--queue-type stream":   "stream",
		"--commit-timeout soon": "--commit-timeout",
		"--max-body-bytes lots": "--max-body-bytes",
		"--max-operations 0":    "--max-operations",
		"--listen " + address:   address,

		"--embedded-listen " + address:                                                address,
		"--broker mqtt://user:" + secret + "@" + address:                              "stomp://",
		"--broker amqp://user:" + secret + "@127.0.0.1:port":                          "broker",
		"--stomp-version 1.2 --broker amqp://" + address:                              "--stomp-version",
		"--dialect rabbitmq --broker amqp://" + address:                               "--dialect",
		"--broker amqp://" + address + " --broker stomp://" + address:                 "protocol",
		"--broker amqp://" + address + "/one --broker amqp://" + address + "/another": "virtual host",
		"--broker stomp://user:" + secret + "@127.0.0.1:port":                         "broker",
		"--broker stomp://user:" + secret + "%zz@" + address:                          "broker",
		"--broker " + address:                                                         "stomp://",
		"--broker-password-file missing --broker stomp://u@" + address:                "missing",
	} {
		wantMention(t, failureOf(t, nil, strings.Fields(args)...), named)
	}
	wantMention(t, failureOf(t, []string{"STOMPGATE_DIALECT=kafka"}), "kafka")
}

func TestWrongBrokerLoginGivesOneLine(t *testing.T) {
	where(t, target.real, func(t *testing.T, on target) {
		wrong := realbroker.User{Name: readOnly.Name, Password: secret}
		wantMention(t, failureOf(t, nil, on.flags(on.address(t), wrong)...), "login")
	})
}

func TestBrokerPasswordFromAFile(t *testing.T) {
	where(t, func(on target) bool { return on.real() && on.latest() }, func(t *testing.T, on target) {
		login, file := awkwardPassword[0], filepath.Join(t.TempDir(), "password")
		if err := os.WriteFile(file, []byte(login.Password+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		startGate(t, []string{"--broker", string(on.protocol()) + "://" + login.Name + "@" + on.address(t), "--broker-password-file", file}).leased("M")
	})
}

func TestWithNoFlagsItSaysHowToBegin(t *testing.T) {
	t.Parallel()
	running := gatewaytest.Start(t)
	running.Post(t, newQueue().path("messages"), "M").Want(t, http.StatusOK)
	// It serves while it is still printing, so only its end shows that the output is whole.
	if err := running.Stop(); err != nil {
		t.Fatal(err)
	}
	for _, hint := range []string{"curl", running.URL + "/v1/", "memory"} {
		wantMention(t, running.Stdout.String(), hint)
	}
}
