package docs

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"stompgate/internal/testkit/child"
	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/need"
	"stompgate/internal/testkit/openid"
	"stompgate/internal/testkit/realbroker"
)

// reader pastes a page's blocks into a shell, in order, with the test's own servers in place of the page's addresses.
// Each gateway that the page starts replaces the one before. Until it starts one, it has a gateway with no flags.
type reader struct {
	t         *testing.T
	bash, dir string
	// stompBroker is what a stomp:// URL leads to.
	stompBroker realbroker.Kind
	// virtualHost keeps the page's queues from those of other pages. It is made on first use.
	virtualHost string

	// front stands for port 8080. It sees a refusal even where a command discards the answer.
	front *httptest.Server
	// listen is the address of the next gateway.
	listen  string
	process *child.Process

	mu        sync.Mutex
	gateway   string
	exchanges []exchange
}

type exchange struct {
	request string
	status  int
	answer  string
}

// problemCode is "" for a success.
func (e exchange) problemCode() string {
	if e.status < http.StatusBadRequest {
		return ""
	}
	problem := struct{ Code string }{Code: fmt.Sprint("status ", e.status)}
	_ = json.Unmarshal([]byte(e.answer), &problem) // what is no problem keeps its status as its code
	return problem.Code
}

func newReader(t *testing.T) *reader {
	t.Helper()
	need.Program(t, "curl", "curl")
	need.Program(t, "jq", "jq")
	r := &reader{t: t, bash: need.Program(t, "bash", "bash"), dir: t.TempDir(), stompBroker: realbroker.ActiveMQ, listen: need.Address(t)}
	examples, err := filepath.Abs(root + "/examples")
	if err == nil {
		err = os.Symlink(examples, filepath.Join(r.dir, "examples"))
	}
	if err != nil {
		t.Fatal(err)
	}
	r.front = httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(request *httputil.ProxyRequest) {
			r.mu.Lock()
			defer r.mu.Unlock()
			request.SetURL(&url.URL{Scheme: "http", Host: r.gateway})
		},
		Transport: &http.Transport{DisableKeepAlives: true}, ErrorLog: log.New(io.Discard, "", 0), ModifyResponse: r.note,
	})
	t.Cleanup(r.front.Close)
	r.start(nil)
	return r
}

func (r *reader) note(response *http.Response) (err error) {
	var answer []byte
	if response.Header.Get("Content-Type") != "text/event-stream" {
		answer, err = io.ReadAll(response.Body)
		response.Body.Close()
		response.Body = io.NopCloser(bytes.NewReader(answer))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.exchanges = append(r.exchanges, exchange{response.Request.Method + " " + response.Request.URL.Path, response.StatusCode, string(answer)})
	return err
}

// follow runs the blocks that are this package's to run, and returns the requests that they made.
// Each must print what the page shows, and get no problem that it does not show.
func (r *reader) follow(p page) (requests []string) {
	r.t.Helper()
	ran := false
	for _, b := range p.blocks {
		if !b.isRunHere() {
			continue
		}
		ran = true
		printed, exchanges := r.paste(b.String(), b.text)
		if (b.shown != "" || len(exchanges) > 0) && !matches(b.shown, printed) {
			r.t.Errorf("%s printed\n%s\nbut the page shows\n%s", b, printed, b.shown)
		}
		for _, e := range exchanges {
			requests = append(requests, e.request)
			if code := e.problemCode(); code != "" && !strings.Contains(b.shown, code) {
				r.t.Errorf("at %s, %s answered %s", b, e.request, e.answer)
			}
		}
	}
	if !ran {
		r.t.Errorf("%s has no block to run", p.name)
	}
	return requests
}

// A command that would not return, or that needs the test's help, only writes itself down, and is run after its block.
// "go test ./..." is the command that is running now. Variables pass from block to block through a file.
const (
	prologue = `set -a
[ ! -e .variables ] || . ./.variables
GATEWAY_URL=$1 STOMPGATE_LISTEN=$2 binary=$3
later() { (IFS=$'\t'; echo "$*") >> .later; }
stompgate() { case ${1-} in key | healthcheck | --help | --version) "$binary" "$@" ;; *) later stompgate "$@" ;; esac; }
rabbitmqctl() { later rabbitmqctl "$@"; }
go() { case "$1 $2" in 'run ./cmd/gateway') stompgate "${@:3}" ;; 'test ./...') ;; *) echo "cannot run go $*" >&2; return 1 ;; esac; }
: > .later
`
	epilogue = "\nwait\nexport -p > .variables\n"
)

func (r *reader) paste(where, script string) (printed string, exchanges []exchange) {
	r.t.Helper()
	script = address.ReplaceAllStringFunc(script, r.ownAddress)
	ctx, cancel := context.WithTimeout(r.t.Context(), 2*gatewaytest.Patience)
	defer cancel()
	shell := exec.CommandContext(ctx, r.bash, "-eu", "-c", prologue+script+epilogue, where, r.front.URL, r.gateway, gatewaytest.Binary(r.t))
	shell.Dir, shell.WaitDelay = r.dir, time.Second
	// There is no .curlrc, and a host that the pattern of an address misses leads only to the test's own server.
	shell.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + r.dir, "all_proxy=" + r.front.URL, "no_proxy=127.0.0.1"}
	output, err := shell.CombinedOutput() // as a terminal shows it
	if err != nil {
		r.t.Fatalf("%s stopped: %v\n%s", where, err, output)
	}
	r.mu.Lock()
	exchanges, r.exchanges = r.exchanges, nil
	r.mu.Unlock()

	later, err := os.ReadFile(filepath.Join(r.dir, ".later"))
	if err != nil || len(later) > 0 && len(exchanges) > 0 {
		r.t.Fatalf("%s must start a gateway in one block, and call it in the next (%v)", where, err)
	}
	for line := range strings.Lines(string(later)) {
		if words := strings.Split(strings.TrimSuffix(line, "\n"), "\t"); words[0] == "stompgate" {
			r.start(words[1:])
		} else if _, err := r.rabbitMQ().Ctl(ctx, append(words[1:], "--vhost", r.virtualHost)...); err != nil {
			r.t.Fatalf("%s: %v", where, err)
		}
	}
	return string(output), exchanges
}

// start runs the real binary in the reader's folder, and waits until it is ready.
func (r *reader) start(args []string) {
	r.t.Helper()
	if r.process != nil {
		r.process.Kill()
	}
	var output gatewaytest.Output
	cmd := exec.Command(gatewaytest.Binary(r.t), args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = r.dir, []string{"STOMPGATE_LISTEN=" + r.listen}, &output, &output
	process, err := child.Start(cmd)
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(process.Kill)
	r.mu.Lock()
	r.process, r.gateway = process, r.listen
	r.mu.Unlock()
	r.listen = need.Address(r.t)

	client := r.client()
	gatewaytest.Eventually(r.t, "the gateway is ready", func() bool {
		if process.Exited() {
			r.t.Fatalf("stompgate %s ended:\n%s", strings.Join(args, " "), &output)
		}
		response, err := client.Try(r.t.Context(), http.MethodGet, "/readyz", nil)
		return err == nil && response.Status == http.StatusOK
	})
}

func (r *reader) client() *gatewaytest.Client { return gatewaytest.NewClient(r.t, "http://"+r.gateway) }

var address = regexp.MustCompile(`\b[a-z+]+://[^\s'"]+|\b[\w.-]+:\d+\b|\blocalhost\b|\b127\.0\.0\.1\b`)

// ownAddress gives the server that stands for one in the manual. It ends the test rather than let a command reach any other.
func (r *reader) ownAddress(documented string) string {
	switch scheme, _, _ := strings.Cut(documented, "://"); {
	case documented == "localhost:8080", documented == "127.0.0.1:8080":
		return r.front.Listener.Addr().String()
	case strings.TrimPrefix(documented, "http://") == "10.0.0.11:8080":
		return strings.Replace(documented, "10.0.0.11:8080", r.listen, 1)
	case documented == "https://login.example.com":
		return openid.Start(r.t).URL
	case scheme == "postgres":
		return "'" + gatewaytest.Postgres.NewLedger(r.t) + "'"
	case scheme == "amqp":
		return r.brokerURL(documented, r.rabbitMQ().AMQPAddress()) + "/" + r.virtualHost
	case scheme == "stomp":
		return r.brokerURL(documented, gatewaytest.SharedBroker(r.t, r.stompBroker, realbroker.Options{}).Address())
	}
	r.t.Fatalf("the test has no server to stand for %s", documented)
	return ""
}

// brokerURL has a name and a password only where the documented one has.
func (r *reader) brokerURL(documented, host string) string {
	parsed, err := url.Parse(documented)
	if err != nil {
		r.t.Fatal(err)
	}
	own := url.URL{Scheme: parsed.Scheme, Host: host}
	if _, hasPassword := parsed.User.Password(); hasPassword {
		own.User = url.UserPassword(realbroker.AdminName, realbroker.AdminPassword)
	} else if parsed.User != nil {
		own.User = url.User(realbroker.AdminName)
	}
	return own.String()
}

func (r *reader) rabbitMQ() *realbroker.Broker {
	broker := gatewaytest.SharedBroker(r.t, realbroker.RabbitMQ4, realbroker.Options{})
	if r.virtualHost == "" {
		r.virtualHost = rand.Text()
		if err := broker.Manage(r.t.Context(), http.MethodPut, "/api/vhosts/"+r.virtualHost, struct{}{}, nil); err != nil {
			r.t.Fatal(err)
		}
	}
	return broker
}

// matches lets "..." in what is shown stand for any part of a line. Space around a line does not count.
func matches(shown, printed string) bool {
	trim := func(text string) string {
		return regexp.MustCompile(`[ \t]*\n[ \t]*`).ReplaceAllString(strings.TrimSpace(text), "\n")
	}
	pattern := strings.ReplaceAll(regexp.QuoteMeta(trim(shown)), `\.\.\.`, ".+")
	return regexp.MustCompile("^" + pattern + "$").MatchString(trim(printed))
}

func TestOnlyWhatVariesMayDiffer(t *testing.T) {
	const shown = "{\"id\":\"...\"}\nACK"
	for printed, want := range map[string]bool{
		"{\"id\":\"d_1\"}\n  ACK\n":   true,
		"{\"id\":\"\"}\nACK":          false,
		"{\"id\":\"d_1\"}\nNACK":      false,
		"{\"id\":\"d\n1\"}\nACK":      false,
		"{\"id\":\"d_1\"}\nACK\nmore": false,
	} {
		if matches(shown, printed) != want {
			t.Errorf("%q: want %v", printed, want)
		}
	}
}
