package guard

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"unicode"

	"stompgate/internal/failure"
)

type originSet map[string]bool

// parseOrigins spells each origin as a browser does: in lower case, with no default port and no slash.
func parseOrigins(texts []string) (originSet, error) {
	set := originSet{}
	for _, text := range texts {
		text = strings.TrimSpace(text)
		if text == "*" {
			set[text] = true
			continue
		}
		u, err := url.Parse(strings.ToLower(text))
		if err != nil || u.Scheme == "" || u.Hostname() == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" ||
			u.Path != "" && u.Path != "/" || strings.ContainsFunc(u.Host, neverInHost) {
			return nil, fmt.Errorf("--cors-origin %q: give a scheme and one ASCII host, with no path, such as https://app.example.com", text)
		}
		host := u.Host
		if u.Scheme == "http" && u.Port() == "80" || u.Scheme == "https" && u.Port() == "443" {
			host = strings.TrimSuffix(host, ":"+u.Port())
		}
		set[u.Scheme+"://"+host] = true
	}
	return set, nil
}

func neverInHost(r rune) bool { return r > unicode.MaxASCII || strings.ContainsRune("*/ ,;", r) }

func (s originSet) allow(origin string) bool { return origin != "" && (s[origin] || s["*"]) }

// shareWith lets the page read the answer, and answers a preflight, which has no credentials, itself.
// Credentials that the browser remembers are not invited: a page sets Authorization on its own.
func shareWith(origin string, w http.ResponseWriter, r *http.Request) (answered bool) {
	header := w.Header()
	header.Set("Access-Control-Allow-Origin", origin)
	if r.Method != http.MethodOptions || r.Header.Get("Access-Control-Request-Method") == "" {
		header.Set("Access-Control-Expose-Headers", "*")
		return false
	}
	header.Set("Access-Control-Allow-Methods", "GET, POST, PUT, DELETE")
	// Message-Header-* is open-ended, and * alone does not cover Authorization.
	header.Set("Access-Control-Allow-Headers", "*, Authorization")
	header.Set("Access-Control-Max-Age", "600")
	w.WriteHeader(http.StatusNoContent)
	return true
}

// checkSameOrigin passes programs, the gateway's own page, and links to that page.
func checkSameOrigin(r *http.Request, origin string) error {
	// A page cannot set Sec-Fetch-Site, and it stays true behind a proxy that rewrites Host.
	site := r.Header.Get("Sec-Fetch-Site")
	switch {
	case site == "same-origin":
		return nil
	case origin != "":
		if site == "" && isOwn(r, origin) {
			return nil
		}
		return failure.New(failure.OriginNotAllowed, "pages from %.100q may not call this gateway: start it with --cors-origin to allow them", origin)
	case site == "none" || !strings.HasPrefix(r.URL.Path, "/v1/"):
		return nil
	case site != "" || mayBeForeignStream(r):
		// An image, a frame or a link sends no Origin, and opening a stream takes messages.
		return failure.New(failure.OriginNotAllowed,
			"a browser sent this for a page that it does not name: use fetch or EventSource, from the gateway's own origin or one given to --cors-origin")
	}
	return nil
}

// mayBeForeignStream covers plain HTTP off loopback, where browsers leave Sec-Fetch-Site out.
// A page can hide its Referer but not forge it, so there a browser has to show the gateway's own.
func mayBeForeignStream(r *http.Request) bool {
	if r.Method != http.MethodGet || !strings.HasSuffix(r.URL.Path, "/stream") {
		return false
	}
	// PowerShell calls itself Mozilla too, but asks for no language.
	_, hasLanguage := r.Header["Accept-Language"]
	isBrowser := hasLanguage && strings.HasPrefix(r.UserAgent(), "Mozilla/")
	return isBrowser && !isOwn(r, r.Referer())
}

// isOwn reports whether a page is on this gateway. A proxy may have ended TLS, so https always passes.
func isOwn(r *http.Request, page string) bool {
	u, err := url.Parse(page)
	return err == nil && strings.EqualFold(u.Host, r.Host) && (u.Scheme == "https" || u.Scheme == "http" && r.TLS == nil)
}
