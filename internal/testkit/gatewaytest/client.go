package gatewaytest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
)

// Patience bounds every wait for something that should happen. It is generous, for loaded machines.
const Patience = 90 * time.Second

// ErrBreaksContract marks a response that api/openapi.yaml does not allow.
var ErrBreaksContract = errors.New("the response breaks api/openapi.yaml")

// Client calls a gateway, and checks every response against api/openapi.yaml.
//
// A body is nil, a string or []byte that is sent as it is, or any other value, which is sent as JSON.
// Headers are given as name, value, name, value. No Content-Type is added.
type Client struct {
	// URL is the gateway's root, without a trailing slash.
	URL string
	// HTTP makes the requests. Replace it for TLS.
	HTTP    *http.Client
	headers []string
}

// NewClient returns a client whose connections are closed when the test ends.
func NewClient(tb testing.TB, url string) *Client {
	transport := &http.Transport{MaxIdleConnsPerHost: 64}
	tb.Cleanup(transport.CloseIdleConnections)
	return &Client{URL: url, HTTP: &http.Client{Transport: transport}}
}

// With returns a client that adds headers to every request.
func (c *Client) With(headers ...string) *Client {
	with := *c
	with.headers = slices.Concat(headers, c.headers)
	return &with
}

// Get is Do with GET.
func (c *Client) Get(tb testing.TB, path string, headers ...string) *Response {
	tb.Helper()
	return c.Do(tb, http.MethodGet, path, nil, headers...)
}

// Post is Do with POST.
func (c *Client) Post(tb testing.TB, path string, body any, headers ...string) *Response {
	tb.Helper()
	return c.Do(tb, http.MethodPost, path, body, headers...)
}

// Put is Do with PUT.
func (c *Client) Put(tb testing.TB, path string) *Response {
	tb.Helper()
	return c.Do(tb, http.MethodPut, path, nil)
}

// Delete is Do with DELETE.
func (c *Client) Delete(tb testing.TB, path string) *Response {
	tb.Helper()
	return c.Do(tb, http.MethodDelete, path, nil)
}

// Do makes a request, and ends the test unless it gets a response that the contract allows.
func (c *Client) Do(tb testing.TB, method, path string, body any, headers ...string) *Response {
	tb.Helper()
	response, err := c.Try(context.Background(), method, path, body, headers...)
	if err != nil {
		tb.Fatal(err)
	}
	return response
}

// Try is Do for other goroutines, and for requests that may get no answer.
func (c *Client) Try(ctx context.Context, method, path string, body any, headers ...string) (*Response, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	resp, err := c.open(ctx, method, path, body, headers)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	return readResponse(ctx, resp)
}

func (c *Client) open(ctx context.Context, method, path string, body any, headers []string) (*http.Response, error) {
	content, err := encode(body)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, method, c.URL+path, content)
	if err != nil {
		return nil, err
	}
	for _, pairs := range [][]string{c.headers, headers} {
		for i := 0; i < len(pairs); i += 2 {
			req.Header.Add(pairs[i], pairs[i+1])
		}
	}
	if host := req.Header.Get("Host"); host != "" {
		req.Host = host
	}
	// net/http silently repeats a request that has an Idempotency-Key; a test must see every try.
	req.GetBody = nil
	return c.HTTP.Do(req)
}

func encode(body any) (io.Reader, error) {
	switch body := body.(type) {
	case nil:
		return http.NoBody, nil
	case string:
		return strings.NewReader(body), nil
	case []byte:
		return bytes.NewReader(body), nil
	case io.Reader:
		return body, nil
	}
	encoded, err := json.Marshal(body)
	return bytes.NewReader(encoded), err
}

// Response is a whole answer.
type Response struct {
	Status  int
	Header  http.Header
	Body    []byte
	request string
}

func readResponse(ctx context.Context, resp *http.Response) (*Response, error) {
	r := &Response{Status: resp.StatusCode, Header: resp.Header, request: resp.Request.Method + " " + resp.Request.URL.RequestURI()}
	var err error
	if r.Body, err = io.ReadAll(resp.Body); err != nil {
		return nil, fmt.Errorf("%s: %w", r.request, err)
	}
	if err := checkResponse(ctx, resp.Request, r); err != nil {
		return nil, fmt.Errorf("%w: %s: %w", ErrBreaksContract, r, err)
	}
	return r, nil
}

func (r *Response) String() string {
	return fmt.Sprintf("%.300s answered %d %.1000s", r.request, r.Status, bytes.TrimSpace(r.Body))
}

// Want ends the test unless the response has that status.
func (r *Response) Want(tb testing.TB, status int) *Response {
	tb.Helper()
	if r.Status != status {
		tb.Fatalf("want %d, but %s", status, r)
	}
	return r
}

// Decode reads the body as JSON into value.
func (r *Response) Decode(tb testing.TB, value any) {
	tb.Helper()
	if err := json.Unmarshal(r.Body, value); err != nil {
		tb.Fatalf("%s: %v", r, err)
	}
}

// Problem ends the test unless the response is a problem with that status and code.
func (r *Response) Problem(tb testing.TB, status int, code string) Problem {
	tb.Helper()
	problem := decode[Problem](tb, r, status)
	if problem.Code != code {
		tb.Fatalf("want the code %s, but %s", code, r)
	}
	return problem
}

// Delivery ends the test unless the response has that status, and returns the delivery in it.
func (r *Response) Delivery(tb testing.TB, status int) Delivery {
	tb.Helper()
	return decode[Delivery](tb, r, status)
}

// Transaction ends the test unless the response has that status, and returns the transaction in it.
func (r *Response) Transaction(tb testing.TB, status int) Transaction {
	tb.Helper()
	return decode[Transaction](tb, r, status)
}

// Deliveries returns the answer of a successful receive.
func (r *Response) Deliveries(tb testing.TB) []Delivery {
	tb.Helper()
	return decode[struct {
		Deliveries []Delivery `json:"deliveries"`
	}](tb, r, http.StatusOK).Deliveries
}

// MessageID ends the test unless the response has that status, and returns the id of the message sent.
func (r *Response) MessageID(tb testing.TB, status int) string {
	tb.Helper()
	return decode[struct {
		MessageID string `json:"message_id"`
	}](tb, r, status).MessageID
}

func decode[T any](tb testing.TB, r *Response, status int) T {
	tb.Helper()
	var value T
	r.Want(tb, status).Decode(tb, &value)
	return value
}
