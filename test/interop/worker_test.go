package interop

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"stompgate/internal/testkit/child"
	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/need"
)

func worker(t *testing.T, gatewayURL string, args ...string) *exec.Cmd {
	t.Helper()
	need.Program(t, "curl", "curl")
	need.Program(t, "jq", "jq")
	cmd := command(t, "../../examples/worker.sh", args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "TMPDIR=" + t.TempDir(), "GATEWAY_URL=" + gatewayURL}
	return cmd
}

// placeOrders returns the invoice that each order should become, by the order's message id.
func placeOrders(t *testing.T, gateway *gatewaytest.Gateway, count int) map[string]string {
	t.Helper()
	invoices := map[string]string{}
	var sends []gatewaytest.Object
	for n := range count {
		id := fmt.Sprint("o-", n)
		order := fmt.Sprintf("{\"order\": %d,\n\"customer\":9007199254740993,\"price\":1.10,\"note\":\"it's $(é) \\\\ %%s *\"}", n)
		send := sendOperation("orders", order)
		send["message_id"] = id
		sends = append(sends, send)
		invoices[id] = `{"invoice":"INV-` + id + `","for":` + order + `}`
	}
	commit(t, gateway, sends)
	return invoices
}

func checkInvoices(t *testing.T, gateway *gatewaytest.Gateway, want map[string]string) {
	t.Helper()
	for _, d := range take(t, gateway, "invoices", len(want)) {
		if d.Text() != want[d.CorrelationID] || d.ContentType != "application/json" {
			t.Errorf("the invoice for %s is %s %q, want %q", d.CorrelationID, d.ContentType, d.Text(), want[d.CorrelationID])
		}
		delete(want, d.CorrelationID)
	}
	take(t, gateway, "orders", 0)
}

func drain(t *testing.T, cmd *exec.Cmd, summary string) (stderr string) {
	t.Helper()
	stdout, stderr := run(t, cmd)
	if stdout != summary+"\n" {
		t.Errorf("the worker printed %q, want %q\n%s", stdout, summary, stderr)
	}
	return stderr
}

func testWorkerInvoicesEveryOrder(t *testing.T, gateway *gatewaytest.Gateway) {
	cmd := worker(t, gateway.URL, "--drain")
	want := placeOrders(t, gateway, 200)
	drain(t, cmd, "invoiced 200, rejected 0")
	checkInvoices(t, gateway, want)
}

func startEmbedded(t *testing.T, args ...string) *gatewaytest.Gateway {
	t.Helper()
	t.Parallel()
	need.Broker(t, need.Embedded)
	return gatewaytest.Start(t, append(args, "--shutdown-grace", "10ms")...)
}

func TestWorkerDeadLettersWhatItCannotInvoice(t *testing.T) {
	gateway := startEmbedded(t, "--max-body-bytes", "1000", "--max-attempts", "1")
	tooLargeAsInvoice := `{"note":"` + strings.Repeat("x", 980) + `"}`
	bad := []string{"not json", "", "[1]", "\xff\xfe", "{}{}", tooLargeAsInvoice}
	for _, body := range bad {
		gateway.Post(t, "/v1/queues/orders/messages", body).Want(t, http.StatusOK)
	}
	want := placeOrders(t, gateway, 3)
	if stderr := drain(t, worker(t, gateway.URL, "--drain"), "invoiced 3, rejected 5"); !strings.Contains(stderr, "too_large") {
		t.Errorf("the worker said %q", stderr)
	}
	checkInvoices(t, gateway, want)
	for i, d := range take(t, gateway, "orders.dlq", len(bad)) {
		if d.Text() != bad[i] {
			t.Errorf("dead letter %d is %q, want %q", i, d.Text(), bad[i])
		}
	}
}

func TestWorkerRepeatsACommitSafely(t *testing.T) {
	gateway := startEmbedded(t)
	target, err := url.Parse(gateway.URL)
	if err != nil {
		t.Fatal(err)
	}
	forward := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: gateway.HTTP.Transport}
	var commits atomic.Int32
	unreliable := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if got := r.Header.Get("Authorization"); got != "Bearer s3cret" {
			t.Errorf("Authorization is %q", got)
		}
		if r.URL.Path == "/v1/transactions" {
			switch commits.Add(1) {
			case 1:
				forward.ServeHTTP(httptest.NewRecorder(), r)
				panic(http.ErrAbortHandler)
			case 3:
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			case 5:
				forward.ServeHTTP(httptest.NewRecorder(), r)
				w.WriteHeader(http.StatusGatewayTimeout)
				return
			case 6:
				forward.ServeHTTP(httptest.NewRecorder(), r)
				w.WriteHeader(http.StatusGone)
				return
			}
		}
		forward.ServeHTTP(w, r)
	}))
	defer unreliable.Close()

	want := placeOrders(t, gateway, 4)
	cmd := worker(t, unreliable.URL, "--drain")
	cmd.Env = append(cmd.Env, "GATEWAY_TOKEN=s3cret")
	// It repeats the first two commits. It cannot know that the last two took effect, so it does not count them.
	stderr := drain(t, cmd, "invoiced 2, rejected 0")
	if commits.Load() != 6 || !strings.Contains(stderr, "unknown") || !strings.Contains(stderr, "lease was lost") || strings.Contains(stderr, "s3cret") {
		t.Errorf("after %d commits the worker said %q", commits.Load(), stderr)
	}
	checkInvoices(t, gateway, want)
}

func TestWorkerWaitsForOrdersUntilItIsStopped(t *testing.T) {
	gateway := startEmbedded(t)
	cmd, output := worker(t, gateway.URL), new(gatewaytest.Output)
	cmd.Stdout, cmd.Stderr = output, output
	process, err := child.Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	defer process.Kill()
	for range 2 {
		placeOrders(t, gateway, 1)
		take(t, gateway, "invoices", 1)
	}
	process.Signal(syscall.SIGTERM)
	if err := process.Wait(); err != nil || output.String() != "worker: committing atomic\ninvoiced 2, rejected 0\n" {
		t.Errorf("the worker ended with %v, and printed %q", err, output)
	}
}

func TestWorkerStopsAtItsOwnMistake(t *testing.T) {
	gateway := startEmbedded(t)
	placeOrders(t, gateway, 1)
	for _, setting := range []string{"ORDERS=" + strings.Repeat("x", 300), "INVOICES=.."} {
		cmd := worker(t, gateway.URL, "--drain")
		cmd.Env = append(cmd.Env, setting)
		if output, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(output), "invalid_name") {
			t.Errorf("with %.20s the worker ended with %v, and printed %q", setting, err, output)
		}
	}
	take(t, gateway, "orders.dlq", 0)
}

func TestACopyOfTheWorkerCanBuildItsOutputAsAnObject(t *testing.T) {
	t.Parallel()
	gateway := gatewaytest.Start(t)
	placeOrders(t, gateway, 1)
	cmd := worker(t, gateway.URL)
	script, err := os.ReadFile(cmd.Path)
	if err != nil {
		t.Fatal(err)
	}
	changed := regexp.MustCompile(`(?m)^def invoice: .*$`).ReplaceAllString(string(script), "def invoice: {ship: (.body | fromjson).order};")
	copied := command(t, "sh", "-c", changed, "worker.sh", "--drain")
	copied.Env = cmd.Env
	if out, err := copied.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	if got := take(t, gateway, "invoices", 1)[0].Text(); got != `{"ship":0}` {
		t.Errorf("the output is %s", got)
	}
}
