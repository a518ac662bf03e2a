// Package web serves the demo page and the API reference from inside the binary. Both load nothing from elsewhere.
package web

import (
	"embed"
	"io/fs"
	"net/http"
	"path"
	"strings"

	swaggerui "github.com/swaggo/files/v2"
)

//go:embed index.html docs.html assets
var files embed.FS

const (
	sharedPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

	// With Trusted Types and no policy, the browser refuses to parse any string as HTML, so a message cannot become markup.
	pagePolicy = sharedPolicy + "; img-src 'self'; require-trusted-types-for 'script'; trusted-types 'none'"

	// Swagger UI renders Markdown, and its style sheet holds data: images.
	docsPolicy = sharedPolicy + "; img-src 'self' data:"
)

// The types are fixed here because mime.TypeByExtension reads the host's tables, and a wrong one stops a module loading.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Handler serves /, /assets/*, /docs and /docs/*.
func Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		serve(w, r, files, "index.html", pagePolicy)
	})
	mux.HandleFunc("GET /assets/{name}", func(w http.ResponseWriter, r *http.Request) {
		serve(w, r, files, "assets/"+r.PathValue("name"), pagePolicy)
	})
	mux.HandleFunc("GET /docs", func(w http.ResponseWriter, r *http.Request) {
		serve(w, r, files, "docs.html", docsPolicy)
	})
	mux.HandleFunc("GET /docs/{$}", func(w http.ResponseWriter, _ *http.Request) {
		// Relative, like every link in the pages, so that a proxy may mount the gateway under a prefix.
		w.Header().Set("Location", "../docs")
		w.WriteHeader(http.StatusMovedPermanently)
	})
	for _, name := range []string{"swagger-ui-bundle.js", "swagger-ui.css"} {
		mux.HandleFunc("GET /docs/"+name, func(w http.ResponseWriter, r *http.Request) {
			serve(w, r, swaggerui.FS, name, docsPolicy)
		})
	}
	return mux
}

func serve(w http.ResponseWriter, r *http.Request, from fs.FS, name, policy string) {
	contentType, known := contentTypes[path.Ext(name)]
	if !known || strings.Contains(name, "..") {
		http.NotFound(w, r)
		return
	}
	header := w.Header()
	header.Set("Content-Type", contentType)
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	// The names carry no version, so a cached module could outlive an upgrade.
	header.Set("Cache-Control", "no-cache")
	http.ServeFileFS(w, r, from, name)
}
