// Package commit is the one way by which anything takes effect on the broker: a transaction, a plain send or
// settlement, a dead letter, a move. No input is acknowledged unless every send has been confirmed.
package commit

import (
	"errors"
	"log/slog"
	"runtime/debug"
	"slices"
	"time"

	"stompgate/internal/driver"
	"stompgate/internal/failure"
	"stompgate/internal/message"
	"stompgate/internal/session"
)

// Committer carries out plans.
type Committer struct {
	Driver  driver.Driver
	Timeout time.Duration
	Logger  *slog.Logger
}

// Step is the settlement that a Lease is held with, or else a Send.
type Step struct {
	Lease *session.Lease
	Send  *message.Send
	// Operation is the index to blame if the step fails.
	Operation int
}

// Plan is what an owner commits or aborts.
type Plan struct {
	// Caller is who asked for this, and the only login that it runs under.
	Caller message.Caller
	Owner  *session.Owner
	// Leases are all that the owner holds, with or without a Step.
	Leases []*session.Lease
	Steps  []Step
}

// Commit carries out a plan.
//
// After nil the owner holds nothing, and unsettled names the deliveries whose acks failed after the rest took
// effect. After an error, which says how far the work got, the owner still holds the leases that go on.
func (c *Committer) Commit(plan *Plan) (unsettled []string, err error) {
	return (&run{Committer: c, plan: plan}).commit()
}

func (r *run) commit() (unsettled []string, err error) {
	err = r.guard(r.sendThenAck)
	uncarried := r.replaced[driver.Uncarried(err)]
	session.Thaw(r.plan.Owner, r.plan.Leases, func(l *session.Lease) session.Fate {
		in := l.Input()
		switch {
		case err != nil && r.atomic && in.Acks && driver.ProgressOf(err) == driver.OutcomeUnknown:
			return session.InDoubt
		case in.Acks && slices.Contains(r.gaveBack, in.On):
			if err == nil {
				unsettled = append(unsettled, l.ID())
			}
			return session.Lost
		case l == uncarried && l.Replacement().Tail.Name == "":
			return session.SetAside
		case err != nil:
			return session.StillOwned
		case in.Acks && slices.Contains(r.failed, in.On):
			unsettled = append(unsettled, l.ID())
			return session.Released
		case r.givesBack(in):
			return session.GivenBack
		}
		return session.Settled
	})
	return unsettled, err
}

// Abort tells a broker that wants to know. Nothing depends on its answer, and the owner keeps its leases.
func (c *Committer) Abort(plan *Plan) {
	if info, err := c.Driver.Info(); err != nil || !info.WritesAborts || len(plan.Steps) == 0 {
		return
	}
	r := &run{Committer: c, plan: plan}
	_ = r.guard(func() error {
		if !r.atomic {
			return nil
		}
		return r.runAsOne(true)
	})
	session.Thaw(plan.Owner, plan.Leases, func(*session.Lease) session.Fate { return session.StillOwned })
}

// Settle commits settlements that belong to no transaction. Whatever happens, the owner holds nothing afterwards.
func (c *Committer) Settle(caller message.Caller, owner *session.Owner, leases []*session.Lease) error {
	plan := &Plan{Caller: caller, Owner: owner, Leases: leases, Steps: make([]Step, len(leases))}
	for i, l := range leases {
		plan.Steps[i] = Step{Lease: l, Operation: failure.NoOperation}
	}
	r := &run{Committer: c, plan: plan}
	unsettled, err := r.commit()
	if uncarried := r.replaced[driver.Uncarried(err)]; uncarried != nil && len(leases) > 1 { // it must not hold up the others
		session.Release(owner, []*session.Lease{uncarried})
		return errors.Join(err, c.Settle(caller, owner, slices.DeleteFunc(slices.Clone(leases), func(l *session.Lease) bool { return l == uncarried })))
	}
	if err != nil {
		session.Release(owner, leases)
	} else if len(unsettled) > 0 {
		return failure.New(failure.OutcomeUnknown, "The copy was sent, but the broker did not confirm taking the message off its queue. It may be offered again.")
	}
	return err
}

// guard prepares the plan and does the work. A panic in either costs only this commit, whose leases must still be thawed.
func (r *run) guard(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			r.Logger.Error("a commit panicked", "cause", cause, "stack", string(debug.Stack()))
			err = driver.ErrDefect
			for _, on := range r.connections {
				on.Close() // nobody knows what it still holds
			}
		}
	}()
	if err := r.prepare(); err != nil {
		return err
	}
	return work()
}
