package features

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"testing"

	"stompgate/internal/stomp"
	"stompgate/internal/testkit/gatewaytest"
)

// client is what a scenario does, at either level.
type client interface {
	receive(ctx context.Context, queue, subscription string, count int) error
	begin(ctx context.Context, transaction string) error
	settle(ctx context.Context, verb, messageID string) error
	send(ctx context.Context, body, queue string) error
	end(ctx context.Context, verb string) error
	leave() error
}

type stompClient struct {
	conn        *stomp.Client
	arrived     chan *stomp.Frame
	received    map[string]*stomp.Frame
	transaction stomp.Header
}

func dialSTOMP(ctx context.Context, address string) (client, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	c := &stompClient{arrived: make(chan *stomp.Frame, 16), received: map[string]*stomp.Frame{}}
	c.conn, err = stomp.Open(ctx, socket, stomp.Options{
		Versions:  []stomp.Version{stomp.V11},
		OnMessage: func(m *stomp.Frame) { c.arrived <- m },
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}

func header(name, value string) stomp.Header { return stomp.Header{Name: name, Value: value} }

func (c *stompClient) do(ctx context.Context, command, body string, headers ...stomp.Header) error {
	batch := c.conn.NewBatch()
	batch.AddReceipted(&stomp.Frame{Command: command, Headers: headers, Body: []byte(body)})
	return c.conn.Do(ctx, batch)
}

func (c *stompClient) receive(ctx context.Context, queue, subscription string, count int) error {
	err := c.do(ctx, stomp.Subscribe, "", header("id", subscription), header("destination", "/queue/"+queue), header("ack", "client-individual"))
	for err == nil && len(c.received) < count {
		select {
		case m := <-c.arrived:
			c.received[m.Headers.Get("message-id")] = m
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

func (c *stompClient) begin(ctx context.Context, transaction string) error {
	c.transaction = header("transaction", transaction)
	return c.do(ctx, stomp.Begin, "", c.transaction)
}

func (c *stompClient) settle(ctx context.Context, verb, messageID string) error {
	m := c.received[messageID]
	if m == nil {
		return fmt.Errorf("%s was not received", messageID)
	}
	return c.do(ctx, map[string]string{"ack": stomp.Ack, "nack": stomp.Nack}[verb], "",
		header("message-id", messageID), header("subscription", m.Headers.Get("subscription")), c.transaction)
}

func (c *stompClient) send(ctx context.Context, body, queue string) error {
	return c.do(ctx, stomp.Send, body, header("destination", "/queue/"+queue), c.transaction)
}

func (c *stompClient) end(ctx context.Context, verb string) error {
	return c.do(ctx, map[string]string{"commit": stomp.Commit, "abort": stomp.Abort}[verb], "", c.transaction)
}

func (c *stompClient) leave() error {
	c.conn.Close()
	return nil
}

type httpClient struct {
	t       *testing.T
	gateway *gatewaytest.Gateway
	// deliveries maps a message's id to its delivery's.
	deliveries  map[string]string
	transaction string
}

func startGateway(t *testing.T, address string) client {
	return &httpClient{t: t, deliveries: map[string]string{}, gateway: gatewaytest.Start(t,
		"--broker", "stomp://"+address, "--dialect", "standard", "--stomp-version", "1.1", "--shutdown-grace", "10ms")}
}

func (c *httpClient) call(ctx context.Context, method, path string, body any, status int) (*gatewaytest.Response, error) {
	answer, err := c.gateway.Try(ctx, method, path, body)
	if err == nil && answer.Status != status {
		err = fmt.Errorf("want status %d, got %s", status, answer)
	}
	return answer, err
}

func (c *httpClient) receive(ctx context.Context, queue, _ string, count int) error {
	for len(c.deliveries) < count {
		answer, err := c.call(ctx, http.MethodPost, fmt.Sprintf("/v1/queues/%s/receive?wait=5s&max=%d", queue, count), nil, http.StatusOK)
		if err != nil {
			return err
		}
		for _, d := range answer.Deliveries(c.t) {
			c.deliveries[d.MessageID] = d.ID
		}
	}
	return nil
}

func (c *httpClient) begin(ctx context.Context, transaction string) error {
	c.transaction = transaction
	_, err := c.call(ctx, http.MethodPost, "/v1/transactions", gatewaytest.Object{"id": transaction}, http.StatusCreated)
	return err
}

func (c *httpClient) settle(ctx context.Context, verb, messageID string) error {
	path := fmt.Sprintf("/v1/deliveries/%s/%s?transaction=%s", c.deliveries[messageID], verb, c.transaction)
	_, err := c.call(ctx, http.MethodPost, path, nil, http.StatusAccepted)
	return err
}

func (c *httpClient) send(ctx context.Context, body, queue string) error {
	_, err := c.call(ctx, http.MethodPost, "/v1/queues/"+queue+"/messages?transaction="+c.transaction, body, http.StatusAccepted)
	return err
}

func (c *httpClient) end(ctx context.Context, verb string) error {
	method, path, want := http.MethodDelete, "/v1/transactions/"+c.transaction, "ABORTED"
	if verb == "commit" {
		method, path, want = http.MethodPost, path+"/commit", "COMMITTED"
	}
	answer, err := c.call(ctx, method, path, nil, http.StatusOK)
	if err != nil {
		return err
	}
	if state := answer.Transaction(c.t, http.StatusOK).State; state != want {
		return fmt.Errorf("the transaction is %s, want %s", state, want)
	}
	return nil
}

func (c *httpClient) leave() error { return c.gateway.Stop() }
