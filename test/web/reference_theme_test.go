package web_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"stompgate/internal/testkit/gatewaytest"
)

// faintText lists what is visible under a selector with less contrast than WCAG's AA level: 4.5 for text, 3 for an icon.
const faintText = `((root) => {
	const canvas = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
	const known = new Map();
	const luminance = (layers) => {
		if (!known.has(layers.join())) {
			for (const colour of layers) {
				canvas.fillStyle = colour;
				canvas.fillRect(0, 0, 1, 1);
			}
			const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data]
				.map((c) => c / 255).map((c) => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
			known.set(layers.join(), 0.2126 * r + 0.7152 * g + 0.0722 * b);
		}
		return known.get(layers.join());
	};
	const behind = (e) => e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : ["white"];
	const opacity = (e) => e ? getComputedStyle(e).opacity * opacity(e.parentElement) : 1;
	const faint = new Set();
	let measured = 0;
	const measure = (e, colour, least) => {
		const layers = behind(e);
		const ink = "color-mix(in srgb, " + colour + " " + 100 * opacity(e) + "%%, transparent)";
		const pair = [luminance(layers), luminance([...layers, ink])];
		const ratio = (Math.max(...pair) + 0.05) / (Math.min(...pair) + 0.05);
		measured++;
		if (ratio < least) faint.add(e.parentElement.className + " > " + e.localName + "." + e.classList + ": " + ratio.toFixed(1));
	};
	for (const e of root.querySelectorAll("*")) {
		if (!e.checkVisibility({opacityProperty: true, visibilityProperty: true})) continue;
		const style = getComputedStyle(e);
		if (e.matches("input, select, textarea") || [...e.childNodes].some((n) => n instanceof Text && n.data.trim())) {
			measure(e, style.color, 4.5);
		}
		if (e.placeholder) measure(e, getComputedStyle(e, "::placeholder").color, 4.5);
		if (e.matches("svg")) measure(e, style.fill, 3);
		const after = getComputedStyle(e, "::after");
		if (/^".*\w/.test(after.content)) measure(e, after.color, 4.5);
	}
	return measured ? [...faint] : ["nothing is visible"];
})(document.querySelector(%s))`

func (p *tab) preferScheme(scheme string) {
	p.t.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	if _, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}); err != nil {
		p.t.Fatal(err)
	}
	// Swagger UI fades from one colour to the next.
	eval[bool](p, `(document.getAnimations().filter((a) => a instanceof CSSTransition).forEach((a) => a.finish()), true)`)
}

func TestReferenceIsReadableInLightAndDark(t *testing.T) {
	t.Parallel()
	const background = `getComputedStyle(document.body).backgroundColor`
	gateway := gatewaytest.Start(t)
	p := open(t, gateway.URL)
	demo := map[string]string{}
	for _, scheme := range []string{"light", "dark"} {
		p.preferScheme(scheme)
		demo[scheme] = eval[string](p, background)
	}
	look := func(moment, selector string) {
		for scheme, want := range demo {
			p.preferScheme(scheme)
			if got := eval[string](p, background); got != want {
				t.Errorf("%s, %s: the background is %s, and the demo page's is %s", moment, scheme, got, want)
			}
			if faint := eval[[]string](p, faintText, selector); len(faint) > 0 {
				t.Errorf("%s, %s: too little contrast in\n%s", moment, scheme, strings.Join(faint, "\n"))
			}
			for _, width := range []int64{390, 1280} {
				p.do(chromedp.EmulateViewport(width, 900))
				if used := eval[int64](p, `document.documentElement.scrollWidth`); used > width {
					t.Errorf("%s: the page is %d px wide in a window of %d", moment, used, width)
				}
				p.screenshot(fmt.Sprintf("docs-%s-%s-%d", moment, scheme, width))
			}
		}
	}

	p.do(chromedp.Navigate(gateway.URL + "/docs"))
	p.click(".btn.authorize")
	p.see(".modal-ux", "Available authorizations")
	look("authorize", ".modal-ux")
	p.click(".close-modal")

	p.unfold("Receiving-stream")
	p.unfold("Queues-deleteQueue")
	p.execute(p.tryOut("Transactions-createTransaction"))
	invalid := p.tryOut("Queues-createQueue")
	p.typeOver(invalid+" [data-param-name=queue] input", "")
	p.do(chromedp.KeyEvent("\r"))
	p.click(invalid + " .execute")
	p.see(invalid+" .validation-errors", "Required")
	p.click(invalid + " .responses-wrapper [data-name=model]")
	p.click(".models-control")
	p.click("#model-Delivery .model-box-control")
	p.see("#model-Delivery", "lease_expires_at")
	look("open", "body")
}
