// Invoicer turns each message of the queue orders into an invoice and a shipment, or into neither.
// It reads the gateway's address from GATEWAY_URL, and a token, if one is needed, from GATEWAY_TOKEN.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"invoicer/client"
)

// errBadOrder is a failure that no further attempt would mend.
var errBadOrder = errors.New("bad order")

func main() {
	gateway, err := client.NewClientWithResponses(
		cmp.Or(os.Getenv("GATEWAY_URL"), "http://127.0.0.1:8080"),
		// Longer than the long poll, and than the gateway's --commit-timeout.
		client.WithHTTPClient(&http.Client{Timeout: 45 * time.Second}),
		client.WithRequestEditorFn(authorize),
	)
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	for ctx.Err() == nil {
		if err := handleNext(ctx, gateway); err != nil && !errors.Is(err, context.Canceled) {
			log.Print(err)
			time.Sleep(time.Second)
		}
	}
}

func authorize(_ context.Context, request *http.Request) error {
	if token := os.Getenv("GATEWAY_TOKEN"); token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	return nil
}

// handleNext leaves an order that it could not settle to its lease, at whose end it is offered again.
func handleNext(ctx context.Context, gateway *client.ClientWithResponses) error {
	received, err := gateway.ReceiveWithResponse(ctx, "orders", &client.ReceiveParams{Wait: new("20s")})
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	if received.JSON200 == nil {
		return refusal(received.Status(), received.ApplicationProblemJSON4XX, received.ApplicationProblemJSON5XX)
	}
	// A signal ends the wait for an order, but not the work on one.
	ctx = context.WithoutCancel(ctx)
	for _, order := range received.JSON200.Deliveries {
		err := Transact(ctx, gateway, func(tx *Tx) error { return fulfil(ctx, tx, order) })
		if errors.Is(err, errBadOrder) {
			return reject(ctx, gateway, order, err)
		}
		if err != nil {
			return err
		}
		log.Printf("committed %s", order.MessageID)
	}
	return nil
}

func fulfil(ctx context.Context, tx *Tx, order client.Delivery) error {
	var fields map[string]any
	if err := json.Unmarshal([]byte(*order.Body), &fields); err != nil || *order.Encoding != client.EncodingUTF8 {
		return fmt.Errorf("%w: it is not a JSON object", errBadOrder)
	}
	if err := tx.Ack(ctx, order); err != nil {
		return err
	}
	// The order's own text keeps every digit, which decoding and encoding it would not.
	if err := tx.Send(ctx, output(order, "invoices", `{"invoice_for":`+*order.Body+`}`)); err != nil {
		return err
	}
	address, ok := fields["address"].(string)
	if !ok {
		return fmt.Errorf("%w: it has no address", errBadOrder)
	}
	shipment, err := json.Marshal(map[string]string{"ship_to": address})
	if err != nil {
		return err
	}
	return tx.Send(ctx, output(order, "shipments", string(shipment)))
}

// output derives its id from the order's, so that a receiver can recognise the repeat that at-least-once allows.
func output(order client.Delivery, queue, body string) client.SendOperation {
	return client.SendOperation{
		Queue: &queue, Body: &body, ContentType: new("application/json"), MessageID: new(queue + ":" + order.MessageID),
	}
}

func reject(ctx context.Context, gateway *client.ClientWithResponses, order client.Delivery, cause error) error {
	rejected, err := gateway.NackWithResponse(ctx, order.ID, &client.NackParams{Requeue: new(false), Reason: new(cause.Error())})
	if err != nil {
		return err
	}
	if rejected.JSON200 == nil {
		return refusal(rejected.Status(), rejected.ApplicationProblemJSON4XX, rejected.ApplicationProblemJSON5XX)
	}
	log.Printf("rejected %s: %v", order.MessageID, cause)
	return nil
}
