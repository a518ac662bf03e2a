package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"invoicer/client"
)

// ErrOutcomeUnknown means that any part of a transaction may have taken effect, but never an ack without its sends.
var ErrOutcomeUnknown = errors.New("outcome unknown")

// The pauses between tries double from firstPause, and so add up to about 25 s.
const (
	commitTries = 9
	firstPause  = 100 * time.Millisecond
)

// Tx is an open transaction. Nothing that is added to it takes effect before the commit.
type Tx struct {
	gateway *client.ClientWithResponses
	id      string
	count   int
}

// Transact runs body in a transaction. It commits if body returns nil, and aborts if body fails or panics.
// After any error but ErrOutcomeUnknown nothing has taken effect.
func Transact(ctx context.Context, gateway *client.ClientWithResponses, body func(*Tx) error) error {
	// The gateway keeps the outcome of a transaction that its client has named for the whole of --retention.
	tx := &Tx{gateway: gateway, id: rand.Text()}
	opened, err := gateway.CreateTransactionWithResponse(ctx, nil, client.TransactionRequest{ID: &tx.id})
	if err != nil {
		return err
	}
	if opened.JSON201 == nil {
		return refusal(opened.Status(), opened.ApplicationProblemJSON4XX, opened.ApplicationProblemJSON5XX)
	}

	succeeded := false
	defer func() {
		if !succeeded {
			tx.abort(ctx) // If this is lost too, the transaction's timeout aborts it.
		}
	}()
	if err := body(tx); err != nil {
		return err
	}
	succeeded = true

	if err = tx.commit(ctx); err == nil {
		return nil
	}
	// An unanswered commit may have run. Only the gateway's word that it is aborted proves otherwise.
	switch tx.abort(ctx) {
	case client.TransactionAborted:
		return err
	case client.TransactionCommitted:
		return nil
	default:
		return fmt.Errorf("%w: transaction %s: %w", ErrOutcomeUnknown, tx.id, err)
	}
}

// Ack adds the acknowledgement of a delivery.
func (tx *Tx) Ack(ctx context.Context, delivery client.Delivery) error {
	var operation client.Operation
	if err := operation.FromAckOperation(client.AckOperation{Delivery: delivery.ID}); err != nil {
		return err
	}
	return tx.add(ctx, operation)
}

// Send adds a message.
func (tx *Tx) Send(ctx context.Context, message client.SendOperation) error {
	var operation client.Operation
	if err := operation.FromSendOperation(message); err != nil {
		return err
	}
	return tx.add(ctx, operation)
}

func (tx *Tx) add(ctx context.Context, operation client.Operation) error {
	// Counted even if it fails, so that a body that ignores the error cannot commit half its work.
	tx.count++
	request := client.OperationsRequest{Operations: []client.Operation{operation}}
	added, err := tx.gateway.AddOperationsWithResponse(ctx, tx.id, nil, request)
	if err != nil || added.JSON202 != nil {
		return err
	}
	return refusal(added.Status(), added.ApplicationProblemJSON4XX, added.ApplicationProblemJSON5XX)
}

// commit repeats the same request until the gateway gives a final answer. The gateway runs it only once.
func (tx *Tx) commit(ctx context.Context) error {
	for try, pause := 1, firstPause; ; try, pause = try+1, pause*2 {
		answer, err := tx.gateway.CommitTransactionWithResponse(ctx, tx.id, client.CommitRequest{OperationCount: &tx.count})
		if err == nil {
			if answer.JSON200 != nil {
				return nil
			}
			problem := cmp.Or(answer.ApplicationProblemJSON4XX, answer.ApplicationProblemJSON5XX)
			err = refusal(answer.Status(), problem)
			// An answer that is not a problem came from a proxy, and says nothing about the commit.
			if problem != nil && !problem.Retryable {
				return err
			}
		}
		if try == commitTries {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause):
		}
	}
}

// abort returns the state that the transaction is then in, if the gateway says.
func (tx *Tx) abort(ctx context.Context) client.TransactionState {
	answer, err := tx.gateway.AbortTransactionWithResponse(context.WithoutCancel(ctx), tx.id, nil)
	if err != nil {
		return client.TransactionUnknown
	}
	if answer.JSON200 != nil {
		return answer.JSON200.State
	}
	if problem := answer.ApplicationProblemJSON4XX; problem != nil && problem.Transaction != nil {
		return problem.Transaction.State
	}
	return client.TransactionUnknown
}

// refusal makes an error of an answer that is not a success.
func refusal(status string, problems ...*client.Problem) error {
	if problem := cmp.Or(problems...); problem != nil {
		return fmt.Errorf("%s: %s", problem.Code, problem.Detail)
	}
	return fmt.Errorf("unexpected answer: %s", status)
}
