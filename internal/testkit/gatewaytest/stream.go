package gatewaytest

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

// Event is one server-sent event. A keep-alive comment has neither field.
type Event struct {
	Name, Data string
}

// Stream is an open event stream. It reads only when asked to, so a test can be a reader that stops.
type Stream struct {
	// Header is the response's header.
	Header http.Header
	lines  *bufio.Reader
	cancel context.CancelFunc
	body   io.Closer
}

// Stream opens an event stream, which is closed when the test ends.
func (c *Client) Stream(tb testing.TB, path string, headers ...string) *Stream {
	tb.Helper()
	s, err := c.TryStream(context.Background(), path, headers...)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(s.Close)
	return s
}

// TryStream is Stream for other goroutines. The stream lasts until Close, or until ctx ends.
func (c *Client) TryStream(ctx context.Context, path string, headers ...string) (*Stream, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer time.AfterFunc(Patience, cancel).Stop()
	resp, err := c.open(ctx, http.MethodGet, path, nil, headers) //nolint:bodyclose // Stream.Close does.
	if err != nil {
		cancel()
		return nil, err
	}
	s := &Stream{Header: resp.Header, lines: bufio.NewReader(resp.Body), cancel: cancel, body: resp.Body}
	if resp.StatusCode != http.StatusOK || !strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream") {
		defer s.Close()
		answer, err := readResponse(ctx, resp)
		if err != nil {
			return nil, err
		}
		return nil, fmt.Errorf("want an event stream, but %s", answer)
	}
	if err := checkResponse(ctx, resp.Request, &Response{Status: resp.StatusCode, Header: resp.Header}); err != nil {
		s.Close()
		return nil, fmt.Errorf("%w: GET %s: %w", ErrBreaksContract, path, err)
	}
	return s, nil
}

// Next returns the next event or keep-alive, and io.EOF when the gateway has ended the stream.
func (s *Stream) Next() (Event, error) {
	defer time.AfterFunc(Patience, s.cancel).Stop()
	var name string
	var data []string
	for {
		line, err := s.lines.ReadString('\n')
		if err != nil {
			return Event{}, err
		}
		if line == "\n" {
			return Event{Name: name, Data: strings.Join(data, "\n")}, nil
		}
		field, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":")
		switch value = strings.TrimPrefix(value, " "); field {
		case "event":
			name = value
		case "data":
			data = append(data, value)
		}
	}
}

// Delivery returns the next delivery, passing over keep-alives and the opening event.
func (s *Stream) Delivery(tb testing.TB) Delivery {
	tb.Helper()
	for deadline := time.Now().Add(Patience); time.Now().Before(deadline); {
		event, err := s.Next()
		if err != nil {
			tb.Fatalf("the stream ended before a delivery: %v", err)
		}
		if event.Name != "delivery" {
			continue
		}
		if err := checkSchema("Delivery", []byte(event.Data)); err != nil {
			tb.Fatalf("%v: %v", ErrBreaksContract, err)
		}
		var delivery Delivery
		if err := json.Unmarshal([]byte(event.Data), &delivery); err != nil {
			tb.Fatal(err)
		}
		return delivery
	}
	tb.Fatal("gave up waiting for a delivery on the stream")
	return Delivery{}
}

// Close hangs up.
func (s *Stream) Close() {
	s.cancel()
	_ = s.body.Close()
}
