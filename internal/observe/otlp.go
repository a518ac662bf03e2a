package observe

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

const (
	exportTimeout   = 10 * time.Second
	maxAnswerBytes  = 64 << 10
	otlpStatusError = 2
)

// exporter posts spans as OTLP/HTTP JSON. OpenTelemetry's own would link gRPC into every gateway, traced or not.
type exporter struct {
	url    string
	client *http.Client
	logger *slog.Logger
	// failing needs no lock: the batcher exports one batch at a time.
	failing bool

	closed context.Context
	close  context.CancelFunc
}

func newExporter(endpoint string, logger *slog.Logger) (*exporter, error) {
	u, err := url.Parse(endpoint)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return nil, errors.New("--otlp-endpoint: expected the URL of an OTLP/HTTP collector, such as http://localhost:4318")
	}
	if u.Path == "" || u.Path == "/" {
		u.Path = "/v1/traces"
	}
	client := &http.Client{Timeout: exportTimeout, Transport: &http.Transport{Proxy: http.ProxyFromEnvironment}}
	e := &exporter{url: u.String(), client: client, logger: logger}
	e.closed, e.close = context.WithCancel(context.Background())
	return e, nil
}

// ExportSpans logs a failure itself, once for each outage: the SDK would print every one, outside our log.
func (e *exporter) ExportSpans(_ context.Context, spans []sdktrace.ReadOnlySpan) error {
	if len(spans) == 0 {
		return nil
	}
	err := e.post(spans)
	if err != nil && !e.failing {
		e.logger.Warn("dropping spans until the collector takes them again", "error", err)
	}
	e.failing = err != nil
	return nil
}

func (e *exporter) Shutdown(context.Context) error {
	e.close()
	e.client.CloseIdleConnections()
	return nil
}

func (e *exporter) post(spans []sdktrace.ReadOnlySpan) error {
	body, err := json.Marshal(encodeSpans(spans))
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(e.closed, http.MethodPost, e.url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := e.client.Do(request)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return withURL.Err // the URL may hold a secret
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the collector answers %d", response.StatusCode)
	}
	_, err = io.Copy(io.Discard, io.LimitReader(response.Body, maxAnswerBytes))
	return err
}

type object = map[string]any

// encodeSpans relies on all spans coming from one Tracer, so that they share a resource and a scope.
func encodeSpans(spans []sdktrace.ReadOnlySpan) object {
	encoded := make([]object, len(spans))
	for i, span := range spans {
		encoded[i] = object{
			"traceId": span.SpanContext().TraceID().String(), "spanId": span.SpanContext().SpanID().String(),
			"traceState": span.SpanContext().TraceState().String(), "name": span.Name(), "kind": int(span.SpanKind()),
			"startTimeUnixNano": fmt.Sprint(span.StartTime().UnixNano()), "endTimeUnixNano": fmt.Sprint(span.EndTime().UnixNano()),
			"attributes": encodeAttributes(span.Attributes()),
		}
		if span.Parent().IsValid() {
			encoded[i]["parentSpanId"] = span.Parent().SpanID().String()
		}
		if status := span.Status(); status.Code == codes.Error {
			encoded[i]["status"] = object{"code": otlpStatusError, "message": status.Description}
		}
	}
	return object{"resourceSpans": []object{{
		"resource":   object{"attributes": encodeAttributes(spans[0].Resource().Attributes())},
		"scopeSpans": []object{{"scope": object{"name": spans[0].InstrumentationScope().Name}, "spans": encoded}},
	}}}
}

func encodeAttributes(attributes []attribute.KeyValue) []object {
	encoded := make([]object, len(attributes))
	for i, a := range attributes {
		value := object{"stringValue": a.Value.AsString()}
		if a.Value.Type() == attribute.INT64 {
			value = object{"intValue": fmt.Sprint(a.Value.AsInt64())}
		}
		encoded[i] = object{"key": string(a.Key), "value": value}
	}
	return encoded
}
