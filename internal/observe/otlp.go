package observe

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

const (
	maxAnswerBytes = 64 << 10
	maxRedirects   = 10
)

// retries starts sooner than the library's default, so that several fit in an export's timeout, and one in a shutdown.
// The library retries after a 429, 502, 503, 504 or lost connection.
var retries = otlptracehttp.RetryConfig{
	Enabled: true, InitialInterval: 500 * time.Millisecond, MaxInterval: 5 * time.Second, MaxElapsedTime: time.Minute,
}

var errNotAllTaken = errors.New("the collector did not take a batch cleanly: see its own log")

// exporter is OpenTelemetry's OTLP/HTTP exporter, with its failures in the gateway's log.
type exporter struct {
	sdktrace.SpanExporter
	settings *collectorSettings
	client   *http.Client
	logger   *slog.Logger

	// These need no lock: the batcher exports one batch at a time.
	failing bool
	// cause is why the batch's last attempt failed. The library's own error is never logged, since it may quote the
	// collector's answer, and that may quote a credential.
	cause error
}

func newExporter(ctx context.Context, settings *collectorSettings, logger *slog.Logger) (e *exporter, err error) {
	e = &exporter{settings: settings, logger: logger, client: &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: settings.tls}, CheckRedirect: keepCredentialsHome,
	}}
	e.SpanExporter, err = otlptracehttp.New(ctx,
		otlptracehttp.WithEndpointURL(settings.url.Scheme+"://"+settings.url.Host), otlptracehttp.WithHTTPClient(&http.Client{Transport: e}),
		otlptracehttp.WithEncoding(settings.encoding), otlptracehttp.WithRetry(retries), otlptracehttp.WithMaxResponseSize(maxAnswerBytes),
		// TLS is our client's job, and the library would refuse certificate variables beside an http URL.
		otlptracehttp.WithTLSClientConfig(nil))
	return e, err
}

// keepCredentialsHome follows a redirect to another server with no header that could be a key. Go would drop only Authorization.
func keepCredentialsHome(r *http.Request, via []*http.Request) error {
	if len(via) >= maxRedirects {
		return errors.New("too many redirects")
	}
	if home := via[0].URL; r.URL.Scheme != home.Scheme || r.URL.Host != home.Host {
		maps.DeleteFunc(r.Header, func(name string, _ []string) bool { return !strings.HasPrefix(name, "Content-") })
	}
	return nil
}

// RoundTrip makes one attempt, at the whole URL: the library would drop its login and its query.
func (e *exporter) RoundTrip(r *http.Request) (*http.Response, error) {
	defer r.Body.Close()
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	if e.settings.encoding == otlptracehttp.EncodingJSON && r.Header.Get("Content-Encoding") == "" {
		body = hexID.ReplaceAllFunc(body, lowerAfterName)
	}
	response, err := e.post(r, e.settings.url, body)
	if err == nil && response.StatusCode == http.StatusNotFound && e.settings.fallback != nil {
		response.Body.Close()
		response, err = e.post(r, e.settings.fallback, body)
	}
	switch {
	case err != nil:
		e.cause = err
	case response.StatusCode/100 != 2:
		e.cause = fmt.Errorf("the collector answers %d", response.StatusCode)
	default:
		e.cause = nil
	}
	return response, err
}

func (e *exporter) post(r *http.Request, to *url.URL, body []byte) (*http.Response, error) {
	post, err := http.NewRequestWithContext(r.Context(), r.Method, to.String(), bytes.NewReader(body))
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	post.Header = r.Header.Clone()
	response, err := e.client.Do(post)
	if err != nil {
		return nil, errors.Unwrap(err) // a *url.Error, which quotes the URL
	}
	return response, nil
}

// hexID finds trace and span ids. The library writes them in upper case; traceparent and our log have them in lower.
var hexID = regexp.MustCompile(`Id":\s*"[0-9A-F]+"`)

func lowerAfterName(id []byte) []byte { return append([]byte("Id"), bytes.ToLower(id[len("Id"):])...) }

// ExportSpans logs a failure itself, once for each outage: the SDK would report every one.
func (e *exporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	if e.settings.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, e.settings.timeout)
		defer cancel()
	}
	e.cause = nil
	err := e.SpanExporter.ExportSpans(ctx, spans)
	if err != nil && !e.failing {
		e.logger.Warn("dropping spans until the collector takes them again", "error", cmp.Or(e.cause, errNotAllTaken))
	}
	e.failing = err != nil
	return nil
}
