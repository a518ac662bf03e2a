package bench

import (
	"context"
	"time"
)

// batchPatience is how long a native worker waits for the rest of a batch that has begun to arrive.
const batchPatience = 50 * time.Millisecond

// nativeWorker is the client that the gateway is measured against: its own connection, and one write for each operation.
type nativeWorker struct {
	*stompConn
	load *load
	// transacted is for ActiveMQ, which syncs its disk for each receipt. RabbitMQ's
	// transactions confirm nothing, so there each SEND has a receipt and acks follow them.
	transacted bool
	body       []byte
}

func dialNative(ctx context.Context, broker *target, l *load) (worker, error) {
	conn, err := dialSTOMP(ctx, broker)
	if err != nil {
		return nil, err
	}
	if l.row.Job == Relay {
		conn.subscribe(l.inputs[0], "client", l.row.prefetch())
		if err := conn.flush(); err != nil {
			conn.close()
			return nil, err
		}
	}
	return &nativeWorker{stompConn: conn, load: l, transacted: broker.isActiveMQ()}, nil
}

func (w *nativeWorker) send(ticket int) error {
	batch := w.load.row.Batch
	// Even for one message, ActiveMQ serves many connections faster in transactions than with bare SENDs.
	inTransaction := w.transacted && (batch > 1 || w.load.row.Workers > 1)
	if inTransaction {
		w.begin()
	}
	for i := range batch {
		w.body = w.load.payload.append(w.body[:0], ticket*batch+i)
		w.publish(w.load.output(ticket), w.body, inTransaction)
	}
	if inTransaction {
		w.commit()
	}
	return w.confirm()
}

func (w *nativeWorker) relay(ticket int) (int, error) {
	if err := w.await(1, receiveWait); err != nil || len(w.inbox) == 0 {
		return 0, err
	}
	if err := w.await(w.load.row.Batch, batchPatience); err != nil {
		return 0, err
	}
	taken := w.take(w.load.row.Batch)
	if w.transacted {
		w.begin()
		w.ack(taken, inTransactionHeader)
	}
	for _, m := range taken {
		w.publish(w.load.output(ticket), m.body, w.transacted)
	}
	if w.transacted {
		w.commit()
	}
	if err := w.confirm(); err != nil {
		return 0, err
	}
	if !w.transacted {
		w.ack(taken, "") // it leaves with the next write
	}
	return len(taken), nil
}

func (w *nativeWorker) finish() error { return w.disconnect() }

const inTransactionHeader = "transaction:t\n"

func (w *nativeWorker) begin() {
	w.frame("BEGIN\n", inTransactionHeader)
	w.end()
}

func (w *nativeWorker) commit() {
	w.frame("COMMIT\n", inTransactionHeader)
	w.askReceipt()
	w.end()
}

func (w *nativeWorker) publish(queue string, body []byte, inTransaction bool) {
	w.frame("SEND\ndestination:/queue/", queue, "\npersistent:true\n")
	if inTransaction {
		w.frame(inTransactionHeader)
	} else {
		w.askReceipt()
	}
	w.endWithBody(body)
}

// ack settles a whole batch with one frame: a worker that has its own subscription, and
// takes messages in order, can ack cumulatively.
func (w *nativeWorker) ack(batch []message, extraHeader string) {
	w.frame("ACK\n", extraHeader, "id:")
	w.out = append(append(w.out, batch[len(batch)-1].ackID...), '\n')
	w.end()
}
