package observe

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"regexp"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

const (
	exportTimeout  = 10 * time.Second
	maxAnswerBytes = 64 << 10
)

// exporter is OpenTelemetry's OTLP/HTTP exporter, with its failures in the gateway's log.
type exporter struct {
	sdktrace.SpanExporter
	url    string
	client *http.Client
	logger *slog.Logger
	// failing needs no lock: the batcher exports one batch at a time.
	failing bool
}

func newExporter(ctx context.Context, endpoint string, logger *slog.Logger) (*exporter, error) {
	u, err := url.Parse(endpoint)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return nil, errors.New("--otlp-endpoint: expected the URL of an OTLP/HTTP collector, such as http://localhost:4318")
	}
	if u.Path == "" || u.Path == "/" {
		u.Path = "/v1/traces"
	}
	e := &exporter{url: u.String(), logger: logger, client: &http.Client{Timeout: exportTimeout, Transport: &http.Transport{Proxy: http.ProxyFromEnvironment}}}
	e.SpanExporter, err = otlptracehttp.New(ctx,
		otlptracehttp.WithEndpointURL(u.Scheme+"://"+u.Host), otlptracehttp.WithHTTPClient(&http.Client{Transport: e}),
		otlptracehttp.WithRetry(otlptracehttp.RetryConfig{Enabled: false}), otlptracehttp.WithMaxResponseSize(maxAnswerBytes),
		// These override OTEL_EXPORTER_OTLP_* variables, which may be meant for another program's collector.
		otlptracehttp.WithEncoding(otlptracehttp.EncodingJSON), otlptracehttp.WithCompression(otlptracehttp.NoCompression),
		otlptracehttp.WithHeaders(nil), otlptracehttp.WithTLSClientConfig(nil))
	return e, err
}

// RoundTrip posts to the whole URL. Its login, path and query may hold a secret, so the library is told only the host:
// it would drop the login and the query, and quote the path and the collector's answer in its errors.
func (e *exporter) RoundTrip(r *http.Request) (*http.Response, error) {
	defer r.Body.Close()
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	post, err := http.NewRequestWithContext(r.Context(), r.Method, e.url, bytes.NewReader(hexID.ReplaceAllFunc(body, lowerAfterName)))
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	post.Header = r.Header.Clone()
	response, err := e.client.Do(post)
	if err != nil {
		return nil, errors.Unwrap(err) // a *url.Error, which quotes the URL
	}
	if response.StatusCode/100 != 2 {
		response.Body.Close()
		return nil, fmt.Errorf("the collector answers %d", response.StatusCode)
	}
	return response, nil
}

// hexID finds trace and span ids. The library writes them in upper case; traceparent and our log have them in lower.
var hexID = regexp.MustCompile(`Id":\s*"[0-9A-F]+"`)

func lowerAfterName(id []byte) []byte { return append([]byte("Id"), bytes.ToLower(id[len("Id"):])...) }

// ExportSpans logs a failure itself, once for each outage: the SDK would print every one, outside our log.
func (e *exporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	err := e.SpanExporter.ExportSpans(ctx, spans)
	if err != nil && !e.failing {
		e.logger.Warn("dropping spans until the collector takes them again", "error", err)
	}
	e.failing = err != nil
	return nil
}
