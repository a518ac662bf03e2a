package web_test

import (
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/need"
)

func TestMessagesAreShownAsTheyAre(t *testing.T) {
	t.Parallel()
	const markup = `<img src="x" onerror="document.title='ran'"><b>bold</b>&amp;`
	gateway := gatewaytest.Start(t)
	p := open(t, gateway.URL)
	for _, c := range []struct{ body, contentType, shown string }{
		{markup, "text/html", markup},
		{`{"id":9007199254740993,"p":1.10,"s":"<&>"}`, "application/json", `{"id":9007199254740993,"p":1.10,"s":"<&>"}`},
		{"€123\n  indented", "text/plain", "€123\n  indented"},
		{"\xff\xfe", "application/octet-stream", "2 bytes that are not text"},
		{"", "text/plain", "An empty body"},
	} {
		gateway.Post(t, inbox, c.body, "Content-Type", c.contentType, "Message-Header-note", markup).Want(t, http.StatusOK)
		p.receiveOne()
		if got := p.text(newest + " pre"); got != c.shown {
			t.Errorf("the page shows %q, want %q", got, c.shown)
		}
	}
	p.click(newest + " summary")
	p.see(newest+" .facts", markup)
	if made := p.count("main img, main b"); made > 0 {
		t.Errorf("a message became %d elements", made)
	}

	gateway.Post(t, inbox, strings.Repeat("long ", 100_000)).Want(t, http.StatusOK)
	p.receiveOne()
	if got := p.text(newest + " pre"); len(got) > 20_000 || !strings.Contains(got, "cut short") {
		t.Errorf("a long body is shown as %d bytes, ending %q", len(got), got[len(got)-50:])
	}
}

func TestASavedBodyHasTheMessagesBytesAndItsName(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *scene) {
		const body = "A\x00B\xff\xfe"
		gateway := s.start()
		p := open(t, gateway.URL)
		for _, c := range []struct{ id, contentType, name string }{
			{"order-42", "application/json; charset=utf-8", "order-42.json"},
			{"../page.html", "text/html", "_page_html.txt"},
			{"ID:7", "application/x-protobuf", "ID_7.bin"},
		} {
			gateway.Post(t, inbox+"?message_id="+c.id, body, "Content-Type", c.contentType).Want(t, http.StatusOK)
			p.receiveOne()
			if name, saved := p.download(newest + " [data-part=save]"); name != c.name || saved != body {
				t.Errorf("saved %q as %s, want %q as %s", saved, name, body, c.name)
			}
		}
	})
}

func TestPolicyStopsEvenThePagesOwnCodeParsingHTML(t *testing.T) {
	p := open(t, gatewaytest.Start(t).URL)
	p.expected = append(p.expected, "TrustedHTML")
	got := eval[string](p, `try { document.body.innerHTML = "<b>markup</b>"; "parsed" } catch (error) { error.name }`)
	if got != "TypeError" {
		t.Errorf("assigning to innerHTML gave %q, want a TypeError", got)
	}
}

// latestCurlLine gives a shell the newest line of the request list, as someone who copied it would.
func (p *tab) latestCurlLine(dir string, env ...string) *exec.Cmd {
	p.t.Helper()
	need.Program(p.t, "curl", "curl")
	cmd := exec.CommandContext(p.t.Context(), "sh")
	cmd.Stdin = strings.NewReader(p.text("#requests li pre"))
	cmd.Dir, cmd.Env = dir, append([]string{"PATH=" + os.Getenv("PATH")}, env...)
	return cmd
}

func (p *tab) runLatestCurlLine(dir string, env ...string) string {
	p.t.Helper()
	out, err := p.latestCurlLine(dir, env...).Output()
	if err != nil {
		p.t.Fatalf("%.500s: %v", p.text("#requests li pre"), err)
	}
	return string(out)
}

func TestACurlLineSendsWhatThePageSent(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *scene) {
		gateway := s.start()
		p := open(t, gateway.URL)
		dir := t.TempDir()
		const fileBytes = "A\x00B\xff\xfe\r\n"
		file := filepath.Join(dir, "it's $HOME.bin")
		if err := os.WriteFile(file, []byte(fileBytes), 0o600); err != nil {
			t.Fatal(err)
		}
		p.click("#send-more summary")
		p.fill("#send-headers", "Tenant: it's é: $(echo no)\nempty:\n")
		headers := map[string]string{"tenant": "it's é: $(echo no)", "empty": ""}

		for _, c := range []struct{ format, body, contentType string }{
			{"json", `{"id":9007199254740993, "p":1.10,"s":"<&>"}`, "application/json"},
			{"text", "@it's `echo no` \"$HOME\" \\n !! %s\nsecond line €\n", "text/plain; charset=utf-8"},
			{"text", "tab\t, escape\x1b7, NUL\x001, \\c and %d", "text/plain; charset=utf-8"},
			{"text", "", "text/plain; charset=utf-8"},
			// Longer than Linux lets one argument be.
			{"text", strings.Repeat("it's 100% \\n €\n", 10_000), "text/plain; charset=utf-8"},
			{"file", fileBytes, "application/octet-stream"},
		} {
			p.click("[name=format][value=" + c.format + "]")
			if c.format == "file" {
				p.do(chromedp.SetUploadFiles(chromedp.CSS("#send-file"), []string{file}))
			} else {
				p.fill("#send-body", c.body)
			}
			p.click("#send-now")
			p.idle()
			p.see("#send-result", "confirmed")
			p.runLatestCurlLine(dir)

			for _, sender := range []string{"the page", "curl"} {
				got := gateway.Post(t, "/v1/queues/demo.inbox/receive?wait=30s&lease=14m", nil).Deliveries(t)
				if len(got) != 1 {
					t.Fatalf("%s did not send %.200q", sender, c.body)
				}
				if got[0].Text() != c.body || got[0].ContentType != c.contentType || !maps.Equal(got[0].Headers, headers) {
					t.Errorf("%s sent %.200q as %s with %v, want %.200q", sender, got[0].Text(), got[0].ContentType, got[0].Headers, c.body)
				}
			}
		}

		if p.latestCurlLine(t.TempDir()).Run() == nil {
			t.Error("the line for a file succeeded in a folder that does not have it")
		}
		wantEmpty(t, gateway.Client, "demo.inbox")
	})
}
