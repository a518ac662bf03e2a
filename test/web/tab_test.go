package web_test

// What a user can see and do in a tab.

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"

	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/poll"
)

func run[T any](p *tab, action chromedp.Action[T]) T {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, gatewaytest.Patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		p.t.Fatal(err)
	}
	return result
}

func (p *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	run(p, chromedp.Steps(steps...))
}

// eval fills each %s of script with a JavaScript string.
func eval[T any](p *tab, script string, texts ...string) T {
	p.t.Helper()
	literals := make([]any, len(texts))
	for i, text := range texts {
		literal, _ := json.Marshal(text)
		literals[i] = string(literal)
	}
	return run(p, chromedp.Evaluate[T](fmt.Sprintf(script, literals...), chromedp.EvalAwaitPromise))
}

// text is what a user can read in the first match of selector: nothing if that is hidden or missing.
func (p *tab) text(selector string) string {
	p.t.Helper()
	return eval[string](p, `((e) => e?.checkVisibility() ? e.innerText : "")(document.querySelector(%s))`, selector)
}

func (p *tab) count(selector string) int {
	p.t.Helper()
	return eval[int](p, `document.querySelectorAll(%s).length`, selector)
}

func (p *tab) until(what string, done func() bool) {
	p.t.Helper()
	if poll.Until(context.Background(), gatewaytest.Patience, func() (bool, error) { return done(), nil }) != nil {
		p.t.Fatalf("gave up waiting until %s. The page reads:\n%s", what, p.text("body"))
	}
}

// see waits until selector shows every part, with any white space as one space.
func (p *tab) see(selector string, parts ...string) {
	p.t.Helper()
	p.until(fmt.Sprintf("%s shows %q", selector, parts), func() bool {
		text := strings.Join(strings.Fields(p.text(selector)), " ")
		return text != "" && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
	})
}

// idle waits until the last action has ended, since a press during one is ignored and the layout may still move.
func (p *tab) idle() {
	p.t.Helper()
	p.until("the page is idle", func() bool {
		return p.count("button[aria-disabled]") == 0 || p.count("dialog[open]") == 1
	})
}

type point struct{ X, Y float64 }

// pointAt moves the mouse onto selector, once that takes presses. The page keeps it there.
// The move is scripted, because Chromium holds a real one back for its next frame, and can then fail to answer at all.
func (p *tab) pointAt(selector string) (at point) {
	p.t.Helper()
	p.idle()
	p.until(selector+" can be clicked", func() bool {
		at = eval[point](p, `((e) => {
			e?.scrollIntoView({block: "center"});
			const box = e?.getBoundingClientRect();
			if (!box) return {};
			const [X, Y] = [Math.round(box.x + box.width / 2), Math.round(box.y + box.height / 2)];
			dispatchEvent(new PointerEvent("pointermove", {pointerType: "mouse", clientX: X, clientY: Y}));
			return {X, Y};
		})(document.querySelector(%s))`, selector)
		return p.isAt(at, ":is("+selector+"):not([aria-disabled])")
	})
	return at
}

// isAt reports whether what a press at that point would reach is, or is in, a match of selector.
func (p *tab) isAt(at point, selector string) bool {
	p.t.Helper()
	return eval[bool](p, fmt.Sprintf(`!!document.elementFromPoint(%v, %v)?.closest(%%s)`, at.X, at.Y), selector)
}

func (p *tab) click(selector string) {
	p.t.Helper()
	at := p.pointAt(selector)
	p.do(chromedp.MouseClickXY(at.X, at.Y))
}

// download clicks selector, and returns the name and the content of the file that this saves.
func (p *tab) download(selector string) (name, content string) {
	p.t.Helper()
	dir := p.t.TempDir()
	downloads := cdpbrowser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: dir, BrowserContextID: chromedp.FromContext(p.ctx).BrowserContextID}
	if _, err := chromedp.CallBrowser(p.ctx, cdpbrowser.SetDownloadBehavior, downloads); err != nil {
		p.t.Fatal(err)
	}
	p.click(selector)
	p.until("a file is saved", func() bool {
		files, _ := os.ReadDir(dir)
		if len(files) == 1 && filepath.Ext(files[0].Name()) != ".crdownload" && !strings.HasPrefix(files[0].Name(), ".") {
			saved, _ := os.ReadFile(filepath.Join(dir, files[0].Name()))
			name, content = files[0].Name(), string(saved)
		}
		return content != ""
	})
	return name, content
}

// awaitReload waits for selector in a page that is reloading itself. A script that the reload cuts off is run again.
func (p *tab) awaitReload(selector string) {
	p.t.Helper()
	gatewaytest.Eventually(p.t, "the page shows "+selector, func() bool {
		shown, _ := chromedp.Run(p.ctx, chromedp.Evaluate[bool](fmt.Sprintf(`document.querySelector(%q)?.checkVisibility() ?? false`, selector)))
		return shown
	})
}

// answer presses the button that goes ahead in the page's question, which must show every part.
func (p *tab) answer(parts ...string) {
	p.t.Helper()
	p.see("#question", parts...)
	p.click("#question-yes")
}

func (p *tab) wantGone(selector string) {
	p.t.Helper()
	p.until(selector+" is out of sight", func() bool {
		return eval[bool](p, `!document.querySelector(%s)?.checkVisibility({visibilityProperty: true})`, selector)
	})
}

func (p *tab) wantNoWord(selector, part string) {
	p.t.Helper()
	if text := p.text(selector); strings.Contains(text, part) {
		p.t.Errorf("%s should not say %q, but reads:\n%s", selector, part, text)
	}
}

func (p *tab) fill(selector, value string) {
	p.t.Helper()
	eval[bool](p, `((e) => { e.value = %s; return e.dispatchEvent(new Event("change", {bubbles: true})); })(document.querySelector(%s))`,
		value, selector)
}

// screenshot writes name.png in the folder STOMPGATE_TEST_SCREENSHOTS, if that is set.
// The README's picture is open-light-1280.png.
func (p *tab) screenshot(name string) {
	p.t.Helper()
	if dir := os.Getenv("STOMPGATE_TEST_SCREENSHOTS"); dir != "" {
		if err := os.WriteFile(filepath.Join(dir, name+".png"), run(p, chromedp.FullScreenshot(100)), 0o644); err != nil {
			p.t.Fatal(err)
		}
	}
}
