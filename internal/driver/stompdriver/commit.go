package stompdriver

import (
	"context"
	"slices"

	"stompgate/internal/driver"
	"stompgate/internal/stomp"
)

// The procedures here are shared by the dialects. Each leaves its connection either ready for the next
// attempt, with no transaction open, or failed.

// commitBatch seals the attempt and writes the batch that makes it take effect. On a failure the connection has failed too.
func commitBatch(ctx context.Context, c *conn, a *attempt, batch *stomp.Batch) error {
	if !a.seal() {
		return errAbandoned
	}
	if err := c.Write(ctx, batch); err != nil {
		c.Fail(err)
		return beforeCommit(err)
	}
	return nil
}

// unconfirmed fails the connection, whose state nobody knows any more.
func unconfirmed(c *conn, err error) error {
	c.Fail(err)
	return afterCommit(err)
}

// rollBack ends a transaction that never got a COMMIT. If that fails, closing the connection does the same.
func rollBack(ctx context.Context, c *conn, transaction string) {
	if err := c.exchange(ctx, transactionFrame(stomp.Abort, transaction)); err != nil {
		c.Fail(err)
	}
}

// commitTransaction ends a staged transaction. isRollback tells which ERRORs prove that nothing took effect;
// such an ERROR is returned as it is.
func commitTransaction(ctx context.Context, c *conn, a *attempt, transaction string, isRollback func(error) bool) error {
	batch := c.NewBatch()
	batch.AddReceipted(transactionFrame(stomp.Commit, transaction))
	if err := commitBatch(ctx, c, a, batch); err != nil {
		rollBack(ctx, c, transaction)
		return err
	}
	err := batch.Wait(ctx)
	if err != nil && !isRollback(err) {
		return unconfirmed(c, err)
	}
	return err
}

// commitStepByStep runs one job with a receipt for every step, and commits only when all have come.
// It is the slow way on a broker that syncs its disk for each receipt, but it names the step at fault.
// The kinds of step in one phase are written only once those of the phase before have succeeded.
func commitStepByStep(ctx context.Context, d dialect, c *conn, a *attempt, transaction string, isRollback func(error) bool, phases ...[]driver.StepKind) error {
	work, frames := a.jobs[0].work, newFramer(d, c, transaction)
	for i, kinds := range phases {
		staged := c.NewBatch()
		if i == 0 {
			staged.Add(transactionFrame(stomp.Begin, transaction))
		}
		var operations []int
		for step := range a.steps {
			if slices.Contains(kinds, step.Kind) {
				staged.AddReceipted(frames.of(step))
				operations = append(operations, step.Operation)
			}
		}
		if err := c.Do(ctx, staged); err != nil {
			rollBack(ctx, c, transaction)
			if at := staged.Refused(); at >= 0 {
				return beforeCommit(err).At(operations[at])
			}
			return beforeCommit(err)
		}
	}
	if work.Abort {
		rollBack(ctx, c, transaction)
		return nil
	}
	err := commitTransaction(ctx, c, a, transaction, isRollback)
	if isRollback(err) {
		return beforeCommit(err)
	}
	return err
}

// commitBare writes steps outside any transaction, each with a receipt. If the broker answers with an ERROR
// that isRefusal accepts, none took effect.
func commitBare(ctx context.Context, d dialect, c *conn, a *attempt, isRefusal func(error) bool) error {
	batch, frames := c.NewBatch(), newFramer(d, c, "")
	for step := range a.steps {
		batch.AddReceipted(frames.of(step))
	}
	if err := commitBatch(ctx, c, a, batch); err != nil {
		return err
	}
	return awaitConfirms(ctx, c, isRefusal, batch)
}

func awaitConfirms(ctx context.Context, c *conn, isRefusal func(error) bool, batches ...*stomp.Batch) error {
	for _, batch := range batches {
		err := batch.Wait(ctx)
		switch {
		case err == nil:
		case isRefusal(err):
			return beforeCommit(err)
		default:
			return unconfirmed(c, err)
		}
	}
	c.confirmed = true
	return nil
}

// addBarrier adds frames that do nothing. By their receipt, the broker has read all that came before.
func addBarrier(batch *stomp.Batch, spare string) {
	batch.Add(transactionFrame(stomp.Begin, spare))
	batch.AddReceipted(transactionFrame(stomp.Abort, spare))
}
