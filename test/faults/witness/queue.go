// Package witness fills queues and reads them back, straight from the broker.
// It imports nothing of the gateway, so a defect in the gateway's codec or dialects cannot hide itself.
package witness

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"stompgate/internal/testkit/poll"
	"stompgate/internal/testkit/realbroker"
	"stompgate/internal/testkit/stompclient"
)

// patience bounds every wait for a broker that is meant to be healthy.
const patience = 2 * time.Minute

// Queue is a queue on a broker.
type Queue struct {
	// Broker is the address of the broker's STOMP port.
	Broker string
	Name   string
	// Arguments are headers that RabbitMQ needs in order to declare the queue, such as "x-queue-type:quorum".
	Arguments []string
	// Exists is set for a RabbitMQ queue that was declared some other way, and must not be declared again.
	Exists bool

	artemis bool
	// selector, if set, limits what is read.
	selector string
}

// On names a queue in the way that its broker needs.
func On(broker *realbroker.Broker, name string) Queue {
	return Queue{Broker: broker.Address(), Name: name, artemis: broker.Kind == realbroker.Artemis}
}

// GivenUp is where Artemis puts the messages of these queues after ten failed deliveries. All queues share
// that one, so it is read through a selector, which lets Drain's marker pass too.
func GivenUp(broker *realbroker.Broker, origins ...string) Queue {
	q, reader := On(broker, ArtemisDeadLetters), rand.Text()
	q.Arguments = []string{"reader:" + reader}
	q.selector = fmt.Sprintf("reader = '%s' OR _AMQ_ORIG_QUEUE IN ('%s')", reader, strings.Join(origins, "', '"))
	return q
}

// ArtemisDeadLetters is the name of the queue that GivenUp reads.
const ArtemisDeadLetters = "DLQ"

// Headers returns the headers that name the queue in a SEND, followed by more.
func (q Queue) Headers(more ...string) []string { return q.naming("destination-type", more) }

func (q Queue) subscription(more ...string) []string {
	if q.selector != "" {
		more = append(more, "selector:"+q.selector)
	}
	return q.naming("subscription-type", more)
}

func (q Queue) naming(typeHeader string, more []string) []string {
	name := []string{"destination:/queue/" + q.Name}
	switch {
	case q.artemis:
		name = []string{"destination:" + q.Name, typeHeader + ":ANYCAST"}
	case q.Exists:
		name = []string{"destination:/amq/queue/" + q.Name}
	}
	return slices.Concat(name, q.Arguments, more)
}

// Dial logs in to the queue's broker as the admin.
func (q Queue) Dial() (*stompclient.Conn, error) { return q.dial(LabelHeader) }

func (q Queue) dial(labelHeader string) (*stompclient.Conn, error) {
	return stompclient.Dial(context.Background(), stompclient.Config{
		Address: q.Broker, Login: realbroker.AdminName, Passcode: realbroker.AdminPassword, Timeout: patience,
		LabelHeader: labelHeader,
	})
}

// Fill sends the persistent messages numbered from first up to, but not including, end.
// When it returns nil the broker has confirmed them all.
func (q Queue) Fill(first, end int, body func(number int) []byte) error {
	c, err := q.Dial()
	if err != nil {
		return err
	}
	defer c.Close()
	const batchMessages, batchBytes = 2000, 2 << 20
	for number := first; number < end; {
		var batch [][]byte
		for size := 0; number < end && len(batch) < batchMessages && size < batchBytes; number++ {
			batch = append(batch, body(number))
			size += len(batch[len(batch)-1])
		}
		if err := q.sendConfirmed(c, batch); err != nil {
			return fmt.Errorf("filling %s: %w", q.Name, err)
		}
	}
	return nil
}

func (q Queue) sendConfirmed(c *stompclient.Conn, bodies [][]byte) error {
	// On RabbitMQ, only a SEND's own receipt says that the message is stored.
	if strings.HasPrefix(c.Server, "RabbitMQ/") {
		for _, body := range bodies {
			c.WriteWithReceipt("SEND", body, q.Headers("persistent:true", "amqp-message-id:"+rand.Text())...)
		}
		return c.Confirm()
	}
	transaction := "transaction:" + rand.Text()
	c.Write("BEGIN", nil, transaction)
	write := c.Write
	if q.artemis { // whose COMMIT succeeds without a send that it refused
		write = c.WriteWithReceipt
	}
	for _, body := range bodies {
		write("SEND", body, q.Headers("persistent:true", transaction)...)
	}
	c.WriteWithReceipt("COMMIT", nil, transaction)
	return c.Confirm()
}

// Receive subscribes on c, and returns count messages that must be acknowledged one by one.
func (q Queue) Receive(c *stompclient.Conn, count int) ([]stompclient.Message, error) {
	credit := strconv.Itoa(count)
	c.Write("SUBSCRIBE", nil, q.subscription("id:"+rand.Text(), "ack:client-individual", "prefetch-count:"+credit, "activemq.prefetchSize:"+credit)...)
	n, err := c.Await(count, patience)
	if err == nil && n < count {
		err = fmt.Errorf("%s delivered %d of %d messages", q.Name, n, count)
	}
	return c.Take(count), err
}

// Drain takes every message off the queue and hands its body to each.
//
// STOMP cannot say that a queue is empty. So Drain sends a marker, reads until that has come through,
// and then until the queue has been quiet for a while: what a closed connection held can come back behind the marker.
func (q Queue) Drain(quiet time.Duration, each func(body []byte)) error {
	return q.DrainLabelled(quiet, LabelHeader, func(p Parcel) { each(p.Body) })
}

// DrainLabelled is Drain, with the value of one header as each label.
func (q Queue) DrainLabelled(quiet time.Duration, header string, each func(Parcel)) error {
	return q.drain(func() {}, quiet, header, each)
}

// DrainDuring is Drain for a queue that others send to until wait returns. A drain that ended sooner could destroy
// a message: the broker takes it as acked when it sends it, even to a connection that is closing.
func (q Queue) DrainDuring(wait func(), quiet time.Duration, each func(body []byte)) error {
	return q.drain(wait, quiet, LabelHeader, func(p Parcel) { each(p.Body) })
}

func (q Queue) drain(waitForSenders func(), quiet time.Duration, header string, each func(Parcel)) error {
	c, err := q.dial(header)
	if err != nil {
		return err
	}
	defer c.Close()
	// By the receipt the queue has begun to empty, so even a full one has room for the marker.
	// Without a window of its own, Artemis reads ActiveMQ's as bytes, and an automatic ack gives none back.
	c.WriteWithReceipt("SUBSCRIBE", nil, q.subscription("id:drain", "ack:auto", "activemq.prefetchSize:200", "consumer-window-size:-1")...)
	if err := c.Confirm(); err != nil {
		return fmt.Errorf("draining %s: %w", q.Name, err)
	}
	marker := "marker " + rand.Text()
	markerSent := make(chan error, 1)
	var sending sync.WaitGroup
	defer sending.Wait()
	sending.Go(func() {
		waitForSenders()
		markerSent <- q.sendMarker(marker)
	})
	for limit, markerSeen := patience, false; ; {
		n, err := c.Await(1, limit)
		switch {
		case err != nil:
			return fmt.Errorf("draining %s: %w", q.Name, err)
		case n == 0 && markerSeen:
			return <-markerSent
		case n == 0:
			return errors.Join(fmt.Errorf("draining %s: the marker never came", q.Name), <-markerSent)
		}
		if m := c.Take(1)[0]; string(m.Body) == marker {
			limit, markerSeen = quiet, true
		} else {
			each(Parcel{m.Label, m.Body})
		}
	}
}

// sendMarker tries again on Artemis, which begins to deliver only after the receipt, and may refuse while it is full.
func (q Queue) sendMarker(marker string) (err error) {
	_ = poll.Until(context.Background(), patience, func() (bool, error) { // err says why it gave up
		err = q.Fill(0, 1, func(int) []byte { return []byte(marker) })
		return err == nil || !q.artemis, nil
	})
	return err
}
