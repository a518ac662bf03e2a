package cluster

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"stompgate/internal/testkit/child"
	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/need"
	"stompgate/internal/testkit/realbroker"
)

func startNodes(t *testing.T) []*realbroker.Broker {
	t.Helper()
	nodes := []*realbroker.Broker{need.StartBroker(t, realbroker.RabbitMQ4, realbroker.Options{})}
	for range 2 {
		nodes = append(nodes, need.StartBroker(t, realbroker.RabbitMQ4, realbroker.Options{Join: nodes[0]}))
	}
	for _, queue := range []string{"orders", "invoices"} {
		if err := nodes[0].DeclareQueue(t.Context(), queue, object{"x-queue-type": "quorum"}); err != nil {
			t.Fatal(err)
		}
	}
	return nodes
}

func startGateway(t *testing.T, urlOf func(*realbroker.Broker) string, nodes ...*realbroker.Broker) *gatewaytest.Process {
	t.Helper()
	flags := []string{"--queue-type", "quorum"}
	for _, node := range nodes {
		flags = append(flags, "--broker", urlOf(node))
	}
	return gatewaytest.StartProcess(t, flags...)
}

var receivesCounted = regexp.MustCompile(`(?m)^stompgate_http_requests_total\{method="POST",route="/v1/queues/\{queue\}/receive",status="200"\} [1-9]`)

func hasServedAWorker(t *testing.T, g *gatewaytest.Process) bool {
	t.Helper()
	return receivesCounted.Match(g.Get(t, "/metrics").Body)
}

var spareServer = regexp.MustCompile(`(?m)^ *server \w+ 10\.0\.0\..*\n`)

// startBalancer runs the configuration that the docs give, with loopback addresses in place of theirs.
// It leaves out the servers for which there is no gateway, and adds lines to the last section.
func startBalancer(t *testing.T, haproxy string, gateways []*gatewaytest.Process, lines ...string) *gatewaytest.Client {
	t.Helper()
	page, err := os.ReadFile("../../docs/cluster.md")
	if err != nil {
		t.Fatal(err)
	}
	_, config, _ := strings.Cut(string(page), "```haproxy\n")
	config, _, _ = strings.Cut(config, "```")
	address := need.Address(t)
	addresses := map[string]string{"10.0.0.1:8080": address}
	for i, g := range gateways {
		addresses[fmt.Sprintf("10.0.0.%d:8080", 11+i)] = g.URL
	}
	for documented, actual := range addresses {
		if !strings.Contains(config, documented) {
			t.Fatalf("the haproxy block in docs/cluster.md no longer has %s", documented)
		}
		config = strings.ReplaceAll(config, documented, strings.TrimPrefix(actual, "http://"))
	}
	config = spareServer.ReplaceAllString(config, "")
	if strings.Contains(config, "10.0.0.") {
		t.Fatalf("the haproxy block in docs/cluster.md has an address that this test does not replace:\n%s", config)
	}
	for _, line := range lines {
		config += "    " + line + "\n"
	}
	path := filepath.Join(t.TempDir(), "haproxy.cfg")
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}

	var log gatewaytest.Output
	cmd := exec.Command(haproxy, "-db", "-f", path)
	cmd.Stdout, cmd.Stderr = &log, &log
	process, err := child.Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		process.Kill()
		if t.Failed() {
			t.Logf("haproxy's log:\n%s", &log)
		}
	})
	client := gatewaytest.NewClient(t, "http://"+address)
	client.WaitReady(t)
	return client
}
