package witness

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"
)

// Queue is a queue on a broker.
type Queue struct {
	// Broker is the address of the broker's STOMP port.
	Broker string
	Name   string
	// Arguments are headers that RabbitMQ needs in order to declare the queue, such as "x-queue-type:quorum".
	Arguments []string
	// Exists is set for a RabbitMQ queue that was declared some other way, and must not be declared again.
	Exists bool
}

// Headers returns the headers that name the queue in a SEND or a SUBSCRIBE, followed by more.
func (q Queue) Headers(more ...string) []string {
	prefix := "/queue/"
	if q.Exists {
		prefix = "/amq/queue/"
	}
	return slices.Concat([]string{"destination:" + prefix + q.Name}, q.Arguments, more)
}

// Fill sends the persistent messages numbered from first up to, but not including, end.
// When it returns nil the broker has confirmed them all.
func (q Queue) Fill(first, end int, body func(number int) []byte) error {
	c, err := Dial(q.Broker)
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
		if err := c.sendConfirmed(q, batch); err != nil {
			return fmt.Errorf("filling %s: %w", q.Name, err)
		}
	}
	return nil
}

func (c *Conn) sendConfirmed(q Queue, bodies [][]byte) error {
	receipts := 1
	if c.oneReceiptEach {
		receipts = len(bodies)
		for _, body := range bodies {
			c.Write("SEND", body, q.Headers("persistent:true", "amqp-message-id:"+rand.Text(), "receipt:"+c.freshName())...)
		}
	} else {
		transaction := "transaction:" + c.freshName()
		c.Write("BEGIN", nil, transaction)
		for _, body := range bodies {
			c.Write("SEND", body, q.Headers("persistent:true", transaction)...)
		}
		c.Write("COMMIT", nil, transaction, "receipt:"+c.freshName())
	}
	for range receipts {
		if _, err := c.Await("RECEIPT"); err != nil {
			return err
		}
	}
	return nil
}

// Subscribe starts deliveries that must be acknowledged one by one.
func (c *Conn) Subscribe(q Queue, prefetch int) {
	credit := strconv.Itoa(prefetch)
	c.Write("SUBSCRIBE", nil, q.Headers("id:"+c.freshName(), "ack:client-individual", "prefetch-count:"+credit, "activemq.prefetchSize:"+credit)...)
}

// Drain takes every message off the queue and hands its body to each.
//
// STOMP cannot say that a queue is empty. So Drain sends a marker, reads until that has come through,
// and then until the queue has been quiet for a while: what a closed connection held can come back behind the marker.
func (q Queue) Drain(quiet time.Duration, each func(body []byte)) error {
	c, err := Dial(q.Broker)
	if err != nil {
		return err
	}
	defer c.Close()
	// By the receipt the queue has begun to empty, so even a full one has room for the marker.
	c.Write("SUBSCRIBE", nil, q.Headers("id:drain", "ack:auto", "activemq.prefetchSize:200", "receipt:subscribed")...)
	marker := "marker " + rand.Text()
	markerSent := make(chan error, 1)
	var sending sync.WaitGroup
	defer sending.Wait()
	for limit := patience; ; {
		frame, err := c.next(limit)
		switch {
		case limit == quiet && errors.Is(err, os.ErrDeadlineExceeded):
			return <-markerSent
		case err != nil:
			return fmt.Errorf("draining %s: %w", q.Name, err)
		case frame.Command == "RECEIPT":
			sending.Go(func() { markerSent <- q.Fill(0, 1, func(int) []byte { return []byte(marker) }) })
		case string(frame.Body) == marker:
			limit = quiet
		default:
			each(frame.Body)
		}
	}
}
