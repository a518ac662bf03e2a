package bench

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"

	"stompgate/internal/testkit/realbroker"
)

// managementWorker does the jobs through RabbitMQ's management API, a message at a time.
// That API has no lease: its get acks at once, so its relay is less safe than the other two.
type managementWorker struct {
	*httpConn
	load    *load
	request []byte
	body    []byte
}

var getOne = []byte(`{"count":1,"ackmode":"ack_requeue_false","encoding":"auto"}`)

func dialManagement(ctx context.Context, broker *target, l *load) (worker, error) {
	login := base64.StdEncoding.EncodeToString([]byte(realbroker.AdminName + ":" + realbroker.AdminPassword))
	conn, err := dialHTTP(ctx, broker.managementAddress, "Authorization: Basic "+login+"\r\n")
	if err != nil {
		return nil, err
	}
	return &managementWorker{httpConn: conn, load: l}, nil
}

func (w *managementWorker) send(ticket int) error {
	w.body = w.load.payload.append(w.body[:0], ticket)
	return w.publish(w.load.output(ticket), w.body)
}

func (w *managementWorker) relay(ticket int) (int, error) {
	answer, err := w.post("/api/queues/%2F/"+w.load.inputs[0]+"/get", jsonType, getOne)
	if err != nil {
		return 0, err
	}
	body, _ := nextString(answer, `"payload":"`)
	if body == nil {
		return 0, nil
	}
	return 1, w.publish(w.load.output(ticket), body)
}

// publish is answered once the broker has confirmed the message.
func (w *managementWorker) publish(queue string, body []byte) error {
	w.request = appendStrings(w.request[:0], `{"properties":{"delivery_mode":2},"routing_key":"`, queue, `","payload_encoding":"string","payload":"`)
	w.request = append(append(w.request, body...), `"}`...)
	answer, err := w.post("/api/exchanges/%2F/amq.default/publish", jsonType, w.request)
	if err == nil && !bytes.Contains(answer, []byte(`"routed":true`)) {
		return errors.New("the management API routed a message to no queue")
	}
	return err
}
