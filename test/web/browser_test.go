// Package web_test drives the demo page and the API reference in Chromium.
package web_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/need"
)

// One browser serves every test. Each tab has storage of its own, since a later test may get the same port.
var browser struct {
	once   sync.Once
	ctx    context.Context
	cancel func()
	err    error
}

func TestMain(m *testing.M) {
	gatewaytest.Main(m, func() {
		if browser.cancel != nil {
			browser.cancel()
		}
	})
}

func chromiumPath(t *testing.T) string {
	if path := os.Getenv("STOMPGATE_TEST_CHROMIUM"); path != "" {
		return path
	}
	for _, name := range []string{"chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return need.Program(t, "chromium", "chromium")
}

func startBrowser(path string) {
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]),
		chromedp.ExecPath(path),
		chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("hide-scrollbars", true),
		// No name resolves, so neither the browser nor a page can reach anything but the test's own servers.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-proxy-server", true),
	)
	allocator, cancelAllocator := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, cancel := chromedp.NewContext(allocator)
	browser.ctx, browser.cancel = ctx, func() { cancel(); cancelAllocator() }
	browser.err = chromedp.Do(ctx)
}

// tab is one page. When its test ends, any console error that was not expected fails it.
type tab struct {
	t   *testing.T
	ctx context.Context

	mu       sync.Mutex
	errors   []string
	expected []string
}

// unhurried keeps a slow machine from changing what the page shows: leases are long, and a request times out only when a test says so.
const unhurried = `{
	const waiting = [];
	AbortSignal.timeout = () => waiting[waiting.push(new AbortController()) - 1].signal;
	window.timeOutRequests = () => waiting.splice(0).map((request) => request.abort()).length;
	addEventListener("DOMContentLoaded", () => document.querySelector("#receive-lease")?.setAttribute("value", "14m"));
}`

func open(t *testing.T, url string) *tab {
	t.Helper()
	path := chromiumPath(t)
	browser.once.Do(func() { startBrowser(path) })
	if browser.err != nil {
		t.Fatal(browser.err)
	}
	ctx, cancel := chromedp.NewContext(browser.ctx, chromedp.WithNewBrowserContext())
	p := &tab{t: t, ctx: ctx}
	console := chromedp.Console(ctx)
	var reader sync.WaitGroup
	reader.Go(func() {
		for message, err := range console {
			if err != nil {
				return
			}
			p.note(message)
		}
	})
	t.Cleanup(func() {
		cancel()
		reader.Wait()
		for _, message := range p.errors {
			if !slices.ContainsFunc(p.expected, func(part string) bool { return strings.Contains(message, part) }) {
				t.Errorf("in the console: %s", message)
			}
		}
	})
	p.do(chromedp.EmulateViewport(1280, 900))
	if _, err := chromedp.Call(ctx, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: unhurried}); err != nil {
		t.Fatal(err)
	}
	p.do(chromedp.Navigate(url))
	return p
}

func (p *tab) note(message chromedp.ConsoleMessage) {
	// The test's servers may stop before its tab closes.
	if p.t.Context().Err() != nil {
		return
	}
	if message.IsException() || message.Type == chromedp.ConsoleError || message.Type == chromedp.ConsoleWarning {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.errors = append(p.errors, message.String()+" at "+message.URL)
	}
}

// expectRefusal allows the line that Chromium itself logs for a response with one of those statuses.
func (p *tab) expectRefusal(statuses ...int) {
	for _, status := range statuses {
		p.expected = append(p.expected, fmt.Sprintf("responded with a status of %d", status))
	}
}
