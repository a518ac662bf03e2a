package session

import (
	"slices"
	"time"

	"stompgate/internal/driver"
	"stompgate/internal/failure"
	"stompgate/internal/message"
)

// minAckTime is what acks still get when their sends used up the commit's time.
const minAckTime = 2 * time.Second

// Step is the settlement that a Lease is held with, or else a Send.
type Step struct {
	Lease *Lease
	Send  *message.Send
	// Operation is the index to blame if the step fails.
	Operation int
}

// Plan is what an owner commits or aborts.
type Plan struct {
	Owner *Owner
	// Leases are all that the owner holds, with or without a Step.
	Leases []*Lease
	Steps  []Step
}

// commit is a Plan on its way to the broker.
type commit struct {
	manager *Manager
	caller  message.Caller
	id      string
	atomic  bool // the broker can do it all in one transaction, on at most one session

	steps    []driver.Step
	stepOn   []*session // for each step, nil for a send
	sessions []*session // those that have a step
	sends    int
	// failures has an entry for each session whose acks were not confirmed.
	failures map[*session]error
}

// Commit carries out a plan. No input is acknowledged unless every send has been confirmed.
//
// After nil the owner holds nothing, and unsettled names the deliveries whose acks failed after the rest took
// effect. After an error the owner still holds the leases that go on.
func (m *Manager) Commit(caller message.Caller, plan *Plan) (unsettled []string, err error) {
	c, err := m.prepare(caller, plan)
	if err == nil {
		err = c.run()
		c.endDoubtfulSessions()
	}
	eachLocked(plan.Leases, func(l *Lease) {
		if !l.committing || l.owner != plan.Owner {
			return
		}
		l.committing = false
		switch {
		case err != nil:
			c.fail(l, err)
		case l.settling && c.failures[l.session] != nil && l.acknowledges():
			unsettled = append(unsettled, l.id)
			l.resume(true)
		case l.settling:
			c.settle(l)
		default:
			l.resume(true)
		}
	})
	return unsettled, err
}

// Abort tells a broker that wants to know. Nothing depends on its answer, and the owner keeps its leases.
func (m *Manager) Abort(caller message.Caller, plan *Plan) {
	if info, err := m.driver.Info(); err != nil || !info.WritesAborts || len(plan.Steps) == 0 {
		return
	}
	if c, err := m.prepare(caller, plan); err == nil && c.atomic {
		work := c.work(c.steps, time.Now().Add(m.cfg.CommitTimeout))
		work.Abort = true
		_ = c.runAsOne(work)
	}
	eachOwned(plan.Owner, plan.Leases, func(l *Lease) {
		if l.committing {
			l.committing = false
			l.resume(false)
		}
	})
}

// prepare stops the clock on every lease of the plan, and turns its steps into the broker's.
func (m *Manager) prepare(caller message.Caller, plan *Plan) (*commit, error) {
	info, err := m.driver.Info()
	if err != nil {
		return nil, err
	}
	eachLocked(plan.Leases, func(l *Lease) {
		if l.past == nil {
			l.committing = true
			l.source.unschedule(l.message)
		} else if err == nil {
			err = failure.At(plan.operationOf(l), l.past.refusal())
		}
	})
	if err != nil {
		return nil, err
	}
	// From here only this commit changes these leases' messages and settlements, so they are read without the lock.
	c := &commit{manager: m, caller: caller, id: plan.Owner.ID}
	c.steps, c.stepOn = make([]driver.Step, 0, len(plan.Steps)), make([]*session, 0, len(plan.Steps))
	for _, step := range plan.Steps {
		if step.Lease != nil && step.Lease.acknowledges() {
			c.involve(step.Lease.session)
		}
	}
	c.atomic = info.Guarantee == driver.Atomic && len(c.sessions) <= 1
	for _, step := range plan.Steps {
		c.translate(step)
	}
	return c, nil
}

func (p *Plan) operationOf(l *Lease) int {
	for _, step := range p.Steps {
		if step.Lease == l {
			return step.Operation
		}
	}
	return failure.NoOperation
}

func (l *Lease) acknowledges() bool { return !l.settlement.Nack || l.deadLetters(l.settlement) }

func (c *commit) involve(sess *session) {
	if !slices.Contains(c.sessions, sess) {
		c.sessions = append(c.sessions, sess)
	}
}

func (c *commit) add(on *session, step driver.Step) {
	c.steps, c.stepOn = append(c.steps, step), append(c.stepOn, on)
	if on == nil {
		c.sends++
	}
}

func (c *commit) translate(step Step) {
	l := step.Lease
	switch {
	case l == nil:
		c.add(nil, driver.Step{Kind: driver.StepSend, Send: step.Send, Operation: step.Operation})
	case l.acknowledges():
		c.add(l.session, driver.Step{Kind: driver.StepAck, Token: l.message.Token, Operation: step.Operation})
		if l.settlement.Nack {
			letter := l.source.deadLetter(l.message, l.attempt, l.rejectionReason())
			c.add(nil, driver.Step{Kind: driver.StepSend, Send: letter, Operation: step.Operation})
		}
	case c.requeuesOnBroker(l):
		c.involve(l.session)
		// Noted first, since the message can be back before the commit returns.
		c.manager.attempts.note(l.source.key.from, l.message, attemptRecord{used: l.attempt})
		c.add(l.session, driver.Step{Kind: driver.StepRequeue, Token: l.message.Token, Operation: step.Operation})
	}
}

// requeuesOnBroker is false where a NACK could destroy the message, or would need a second connection.
// The session then keeps the message and leases it again.
func (c *commit) requeuesOnBroker(l *Lease) bool {
	return c.atomic && l.session.traits.Requeues && l.settlement.Delay == 0 && (len(c.sessions) == 0 || c.sessions[0] == l.session)
}

func (c *commit) work(steps []driver.Step, deadline time.Time) *driver.Work {
	return &driver.Work{ID: c.id, Steps: steps, Deadline: deadline}
}

func (c *commit) stepsOn(sess *session) []driver.Step {
	steps := make([]driver.Step, 0, len(c.steps))
	for i, on := range c.stepOn {
		if on == sess {
			steps = append(steps, c.steps[i])
		}
	}
	return steps
}

func (c *commit) run() error {
	deadline := time.Now().Add(c.manager.cfg.CommitTimeout)
	if c.atomic || len(c.sessions) == 0 {
		return c.runAsOne(c.work(c.steps, deadline))
	}
	tookEffect := c.sends > 0
	if tookEffect {
		if err := c.manager.driver.Publish(c.caller, c.work(c.stepsOn(nil), deadline)); err != nil {
			return err
		}
	}
	for _, sess := range c.sessions {
		err := c.runOn(sess, c.work(c.stepsOn(sess), later(deadline, time.Now().Add(minAckTime))))
		if err != nil && !tookEffect {
			return err
		}
		tookEffect = true
	}
	return nil
}

func (c *commit) runAsOne(work *driver.Work) error {
	switch {
	case len(work.Steps) == 0:
		return nil
	case len(c.sessions) == 0:
		return c.manager.driver.Publish(c.caller, work)
	}
	return c.runOn(c.sessions[0], work)
}

func (c *commit) runOn(sess *session, work *driver.Work) error {
	sess.committing.Add(int64(len(work.Steps)))
	err := sess.consumer.Commit(work)
	sess.committing.Add(-int64(len(work.Steps)))
	if err == nil {
		return nil
	}
	if failure.CodeOf(err) == failure.BrokerUnavailable {
		err = failure.New(failure.LeaseLost, "The broker connection that delivered from %q broke, so its messages have gone back. Receive them again.", sess.source.key.from.Name())
	}
	if c.failures == nil {
		c.failures = map[*session]error{}
	}
	c.failures[sess] = err
	return err
}

// settle ends a lease as its holder decided.
func (c *commit) settle(l *Lease) {
	how, sess := l.settlement, l.session
	switch {
	case !how.Nack:
		sess.acknowledged(l.end(Acked, false))
	case l.deadLetters(how):
		sess.acknowledged(l.end(Rejected, false))
		c.manager.deadLetters.Add(1)
	case c.requeuesOnBroker(l):
		sess.drop(l.end(Requeued, false))
	default:
		sess.offerAfter(l.end(Requeued, false), how.Delay)
	}
}

// fail leaves a lease as a failed commit does. c is nil if the commit never began.
func (c *commit) fail(l *Lease, err error) {
	if failure.CodeOf(err) == failure.OutcomeUnknown && c.atomic && l.settling && l.acknowledges() {
		l.end(Unknown, true)
		return
	}
	l.resume(false)
}

// resume starts a lease's clock again after a commit that did not settle it.
func (l *Lease) resume(release bool) {
	switch {
	case l.session.ended:
		l.end(Expired, true)
	case release:
		l.release()
	default:
		l.reschedule()
	}
}

// endDoubtfulSessions closes the sessions that may or may not still hold a message. Only the broker knows,
// and closing makes it say, by delivering the message again or not.
func (c *commit) endDoubtfulSessions() {
	for sess, err := range c.failures {
		if code := failure.CodeOf(err); code == failure.OutcomeUnknown || code == failure.LeaseLost {
			sess.source.mu.Lock()
			sess.end()
			sess.source.unlock()
		}
	}
}
