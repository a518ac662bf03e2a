// Package install_test checks the ways in which the gateway is installed: go install, the versions of builds and packages,
// and the settings of compose.yaml and of the Kubernetes manifest.
package install_test

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"stompgate/internal/testkit/child"
	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/need"
)

func TestMain(m *testing.M) { gatewaytest.Main(m) }

const (
	root = "../.."
	// imagePort is where the Dockerfile has the gateway listen.
	imagePort = "8080"
)

func run(t *testing.T, dir string, env []string, name string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", name, args, err, out)
	}
	return string(out)
}

// newClone has what is committed, so a build in it fails on a file that exists only in this working tree.
func newClone(t *testing.T) (clone, commit string) {
	git := need.Program(t, "git", "git")
	if _, err := os.Stat(root + "/.git"); err != nil {
		t.Skip("this is not a git checkout, so there is nothing to clone")
	}
	clone = filepath.Join(t.TempDir(), "stompgate")
	run(t, root, nil, git, "clone", "--quiet", ".", clone)
	return clone, run(t, clone, nil, git, "rev-parse", "HEAD")[:12]
}

func goInstall(t *testing.T, clone string, flags ...string) (binary string) {
	bin := t.TempDir()
	// Stamping the commit is Go's default, which a machine's GOFLAGS may have changed.
	run(t, clone, []string{"GOBIN=" + bin}, "go", slices.Concat([]string{"install", "-buildvcs=auto"}, flags, []string{"./cmd/gateway"})...)
	return filepath.Join(bin, "gateway")
}

func TestInstalledBinaryNeedsNoClone(t *testing.T) {
	clone, commit := newClone(t)
	binary := goInstall(t, clone)
	if err := os.RemoveAll(clone); err != nil {
		t.Fatal(err)
	}
	line := run(t, "", nil, binary, "--version")
	version := regexp.MustCompile(`^stompgate (v\S+) \(commit ` + commit + `\)\n$`).FindStringSubmatch(line)
	if version == nil {
		t.Fatalf("--version prints %q, which does not name a version and %s", line, commit)
	}

	address := need.Address(t)
	cmd := exec.Command(binary, "--listen", address)
	cmd.Dir = t.TempDir()
	process, err := child.Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(process.Kill)
	client := gatewaytest.NewClient(t, "http://"+address)
	client.WaitReady(t)

	relay(t, client)
	if want := `stompgate_build_info{version="` + version[1] + `"} 1`; !strings.Contains(string(client.Get(t, "/metrics").Body), want) {
		t.Errorf("the metrics have no %s", want)
	}
	client.Get(t, "/openapi.yaml").Want(t, http.StatusOK)
	served := map[string]string{}
	crawl(t, client, "/", served)
	for file, part := range map[string]string{
		"/":                          "Open a transaction",
		"/assets/curl.js":            "export function curlLine",
		"/docs":                      "API reference",
		"/docs/swagger-ui-bundle.js": "SwaggerUIBundle",
	} {
		if !strings.Contains(served[file], part) {
			t.Errorf("following the page's links gave no %s with %q", file, part)
		}
	}
}

func relay(t *testing.T, client *gatewaytest.Client) {
	t.Helper()
	client.Post(t, "/v1/queues/orders/messages", "order 42").Want(t, http.StatusOK)
	order := client.Post(t, "/v1/queues/orders/receive?wait=30s", nil).Deliveries(t)[0]
	client.Post(t, "/v1/transactions", gatewaytest.Object{"commit": true, "operations": []gatewaytest.Object{
		{"op": "ack", "delivery": order.ID}, {"op": "send", "queue": "invoices", "body": "invoice for 42"},
	}}).Want(t, http.StatusOK)
	if got := client.Post(t, "/v1/queues/invoices/next?wait=30s", nil).Want(t, http.StatusOK); string(got.Body) != "invoice for 42" {
		t.Errorf("the invoice is %q", got.Body)
	}
}

// relayAcross receives from the second gateway, and commits on the first.
func relayAcross(t *testing.T, first, second *gatewaytest.Client, headers ...string) {
	t.Helper()
	relay(t, gatewaytest.RoundRobin(second, first).With(headers...))
	if first.With(headers...).Metric(t, "stompgate_forwarded_requests_total") == 0 {
		t.Error("the commit did not go from one gateway to the other")
	}
}

var reference = regexp.MustCompile(`(?m)(?:\b(?:src|href)=|^import .* from )"([^"#]+)"`)

// crawl fetches file, and all that it links to or imports.
func crawl(t *testing.T, client *gatewaytest.Client, file string, served map[string]string) {
	if _, done := served[file]; done {
		return
	}
	response, err := client.HTTP.Get(client.URL + file)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("GET %s: %s, %v", file, response.Status, err)
	}
	served[file] = string(body)
	if strings.HasPrefix(file, "/docs/") {
		return // Swagger UI's own files are minified, and mention addresses that they never load.
	}
	for _, match := range reference.FindAllStringSubmatch(string(body), -1) {
		crawl(t, client, path.Join(path.Dir(file), match[1]), served)
	}
}
