package witness

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"stompgate/internal/testkit/poll"
	"stompgate/internal/testkit/realbroker"
)

// amqpNative reads only with basic.get and no acknowledgement, so it never gives a message back.
type amqpNative struct {
	conn    *amqp.Connection
	channel *amqp.Channel
}

func connectAMQP(ctx context.Context, broker *realbroker.Broker) (Native, error) {
	port, err := amqpPort(ctx, broker)
	if err != nil {
		return nil, err
	}
	conn, err := amqp.Dial(fmt.Sprintf("amqp://%s:%s@127.0.0.1:%d/", realbroker.AdminName, realbroker.AdminPassword, port))
	if err != nil {
		return nil, err
	}
	n := &amqpNative{conn: conn}
	if n.channel, err = conn.Channel(); err == nil {
		err = n.channel.Confirm(false)
	}
	if err != nil {
		n.Close()
		return nil, err
	}
	return n, nil
}

func amqpPort(ctx context.Context, broker *realbroker.Broker) (int, error) {
	var overview struct {
		Listeners []struct {
			Protocol string
			Port     int
		}
	}
	// It answers 500 for a moment after the broker has started.
	var refusal error
	err := poll.Until(ctx, patience, func() (bool, error) {
		refusal = broker.Manage(ctx, http.MethodGet, "/api/overview", nil, &overview)
		return refusal == nil, nil
	})
	if err != nil {
		return 0, errors.Join(err, refusal)
	}
	for _, listener := range overview.Listeners {
		if listener.Protocol == "amqp" {
			return listener.Port, nil
		}
	}
	return 0, errors.New("the broker has no AMQP listener")
}

func (n *amqpNative) Declare(queue string) error {
	_, err := n.channel.QueueDeclare(queue, true, false, false, false, amqp.Table{"x-queue-type": "quorum"})
	return err
}

func (n *amqpNative) Publish(queue string, p Parcel) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	confirmation, err := n.channel.PublishWithDeferredConfirmWithContext(ctx, "", queue, false, false, amqp.Publishing{
		DeliveryMode: amqp.Persistent, MessageId: p.Label, ContentType: "application/octet-stream",
		Headers: amqp.Table{LabelHeader: p.Label}, Body: p.Body,
	})
	if err != nil {
		return fmt.Errorf("publishing to %s: %w", queue, err)
	}
	if stored, err := confirmation.WaitContext(ctx); !stored {
		return errors.Join(fmt.Errorf("publishing to %s: the broker did not confirm", queue), err)
	}
	return nil
}

func (n *amqpNative) Take(queue string, wait time.Duration) (p Parcel, ok bool, err error) {
	err = poll.Until(context.Background(), wait, func() (bool, error) {
		d, got, err := n.channel.Get(queue, true)
		label, _ := d.Headers[LabelHeader].(string)
		p, ok = Parcel{label, d.Body}, got
		return got, err
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return Parcel{}, false, nil
	}
	return p, ok, err
}

// Drain first waits until the queue has no consumer, since by then it has taken back what they held.
func (n *amqpNative) Drain(queue string, quiet time.Duration, each func(Parcel)) error {
	err := poll.Until(context.Background(), patience, func() (bool, error) {
		state, err := n.channel.QueueDeclarePassive(queue, true, false, false, false, nil)
		return state.Consumers == 0, err
	})
	if err != nil {
		return fmt.Errorf("waiting for the consumers of %s to leave: %w", queue, err)
	}
	for {
		p, ok, err := n.Take(queue, quiet)
		if err != nil {
			return fmt.Errorf("draining %s: %w", queue, err)
		}
		if !ok {
			return nil
		}
		each(p)
	}
}

func (n *amqpNative) Close() { _ = n.conn.CloseDeadline(time.Now().Add(patience)) }
