package compat

import (
	"crypto/tls"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"stompgate/internal/testkit/certs"
	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/release"
)

// wantKept reports each of the release's names that this build lacks.
// known is one that the release has, so that a pattern which finds nothing cannot pass.
func wantKept(t *testing.T, kind, known string, released, built []string) {
	t.Helper()
	if !slices.Contains(released, known) {
		t.Fatalf("the %s %s was not found in the release, only %q", kind, known, released)
	}
	for _, name := range released {
		if !slices.Contains(built, name) {
			t.Errorf("the release has the %s %s, and this build does not", kind, name)
		}
	}
}

// find returns the distinct texts of the pattern's first group.
func find(pattern *regexp.Regexp, text string) []string {
	var found []string
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// These match only where --help defines a name, since the help of one flag may still mention another that has gone.
var (
	helpCommand  = regexp.MustCompile(`(?m)^  ([a-z][a-z -]*?)(?: [<\[].*)?\n    \S`)
	helpFlag     = regexp.MustCompile(`(?m)^ {2,6}(?:-\w, )?(--[a-z0-9-]+)`)
	helpVariable = regexp.MustCompile(`\$(STOMPGATE_\w+)[,)]`)
)

func TestEveryCommandFlagAndVariableIsKept(t *testing.T) {
	released, built := release.Binary(t), gatewaytest.Binary(t)
	commands := find(helpCommand, output(t, released, "--help"))
	wantKept(t, "command", "key", commands, find(helpCommand, output(t, built, "--help")))

	// A flag that has moved under one command is lost to the others.
	for _, command := range commands {
		t.Run(command, func(t *testing.T) {
			args := append(strings.Fields(command), "--help")
			before, after := output(t, released, args...), output(t, built, args...)
			wantKept(t, "flag", "--broker", find(helpFlag, before), find(helpFlag, after))
			wantKept(t, "variable", "STOMPGATE_BROKER", find(helpVariable, before), find(helpVariable, after))
		})
	}
}

func TestEveryMetricIsKept(t *testing.T) {
	wantKept(t, "metric", `stompgate_pool_used{pool="open_transactions"}`, metrics(t, release.Binary(t)), metrics(t, gatewaytest.Binary(t)))
}

var (
	metricType   = regexp.MustCompile(`(?m)^# TYPE (stompgate_\w+) (\w+)$`)
	metricSeries = regexp.MustCompile(`(?m)^(stompgate_\w+)\{(.*)\} `)
	metricLabel  = regexp.MustCompile(`(\w+)="[^"]*"`)
)

// metrics returns what a query can depend on: each metric with its type, and with each of its labels.
func metrics(t *testing.T, binary string) []string {
	t.Helper()
	// One metric is there only with a certificate, and others only after a request and a commit.
	authority := certs.NewAuthority(t)
	pair := authority.Issue(t, "gateway", "127.0.0.1")
	gateway := gatewaytest.LaunchBinary(t, binary, "--tls-cert-file", pair.CertFile, "--tls-key-file", pair.KeyFile)
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: authority.Pool()}}
	t.Cleanup(transport.CloseIdleConnections)
	gateway.HTTP = &http.Client{Transport: transport}
	gateway.WaitReady(t)
	// The requests share a connection, so the send has been counted before the scrape is read.
	gateway.Post(t, "/v1/queues/orders/messages", "hello").Want(t, http.StatusOK)
	page := string(gateway.Get(t, "/metrics").Want(t, http.StatusOK).Body)

	found := map[string]bool{}
	for _, match := range metricType.FindAllStringSubmatch(page, -1) {
		found[fmt.Sprintf("%s (%s)", match[1], match[2])] = true
	}
	for _, series := range metricSeries.FindAllStringSubmatch(page, -1) {
		for _, label := range metricLabel.FindAllStringSubmatch(series[2], -1) {
			// These values vary with the build, or with how often the test had to ask /readyz.
			if slices.Contains([]string{"version", "le", "method", "route", "status", "code"}, label[1]) {
				label[0] = label[1]
			}
			found[series[1]+"{"+label[0]+"}"] = true
		}
	}
	return slices.Sorted(maps.Keys(found))
}
