package broker

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

const (
	// A group stops growing at these sizes, so that no member waits long for the rest.
	maxGroupSteps = 1024
	maxGroupBytes = 2 << 20
)

var (
	// errAbandoned is a run's answer when seal said no and nothing took effect.
	errAbandoned = errors.New("a member of the group ran out of time")
	// errRunAlone is a run's answer when the broker rolled the group back without saying whose fault it was.
	errRunAlone = errors.New("the group was rolled back")
)

// lane runs work on a bounded number of workers. Whatever arrives while they are busy shares the next run;
// nothing ever waits on a timer for company. The queue is bounded by its callers, who each wait for their own job.
type lane struct {
	broker     *Broker
	maxWorkers int
	groups     bool
	run        func(context.Context, *attempt) error

	mu      sync.Mutex
	queue   []*job
	workers int
}

type job struct {
	caller Caller
	work   *Work
	result chan error

	// Guarded by the lane's lock. Together they decide the race between a deadline and a COMMIT.
	sealed    bool
	abandoned bool
}

// attempt is one run of a group.
type attempt struct {
	lane *lane
	jobs []*job
	// alone is set for a member of a group that was rolled back.
	alone bool
}

// submit returns the work's outcome by its deadline at the latest.
func (l *lane) submit(caller Caller, work *Work) error {
	j := &job{caller: caller, work: work, result: make(chan error, 1)}
	l.mu.Lock()
	if l.workers < l.maxWorkers {
		if !l.broker.spawn(l.work) {
			l.mu.Unlock()
			return errShuttingDown
		}
		l.workers++
	}
	l.queue = append(l.queue, j)
	l.mu.Unlock()

	deadline := time.NewTimer(time.Until(work.Deadline))
	defer deadline.Stop()
	select {
	case err := <-j.result:
		return err
	case <-deadline.C:
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	j.abandoned = true
	switch {
	case len(j.result) > 0:
		return <-j.result
	case j.sealed:
		return afterCommit(context.DeadlineExceeded)
	}
	l.queue = slices.DeleteFunc(l.queue, func(queued *job) bool { return queued == j })
	return beforeCommit(context.DeadlineExceeded)
}

func (l *lane) work() {
	for jobs := l.takeGroup(); jobs != nil; jobs = l.takeGroup() {
		l.runGroup(&attempt{lane: l, jobs: jobs})
	}
}

// takeGroup returns nil, and counts the worker out, when there is nothing to do.
func (l *lane) takeGroup() []*job {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.queue) == 0 {
		l.workers--
		return nil
	}
	n, steps, bytes := 0, 0, 0
	for n < len(l.queue) && (n == 0 || l.groups) && steps < maxGroupSteps && bytes < maxGroupBytes {
		for _, step := range l.queue[n].work.Steps {
			if steps++; step.Send != nil {
				bytes += len(step.Send.Message.Body)
			}
		}
		n++
	}
	jobs := slices.Clone(l.queue[:n])
	l.queue = slices.Delete(l.queue, 0, n)
	return jobs
}

func (l *lane) runGroup(a *attempt) {
	err := errAbandoned
	for errors.Is(err, errAbandoned) {
		deadline, anyLeft := a.reopen()
		if !anyLeft {
			return
		}
		ctx, cancel := context.WithDeadline(context.Background(), deadline)
		err = l.run(ctx, a)
		cancel()
	}
	if errors.Is(err, errRunAlone) {
		a.reopen()
		for _, j := range a.jobs {
			l.runGroup(&attempt{lane: l, jobs: []*job{j}, alone: true})
		}
		return
	}
	for _, j := range a.jobs {
		j.result <- err
	}
}

// reopen drops the members that gave up, records that the rest have not been committed, and returns their last deadline.
func (a *attempt) reopen() (deadline time.Time, anyLeft bool) {
	a.lane.mu.Lock()
	defer a.lane.mu.Unlock()
	a.jobs = slices.DeleteFunc(a.jobs, func(j *job) bool { return j.abandoned })
	for _, j := range a.jobs {
		j.sealed = false
		if j.work.Deadline.After(deadline) {
			deadline = j.work.Deadline
		}
	}
	return deadline, len(a.jobs) > 0
}

// seal is the point of no return. It reports false if a member was already told that nothing took effect,
// in which case the group must not be committed.
func (a *attempt) seal() bool {
	a.lane.mu.Lock()
	defer a.lane.mu.Unlock()
	if slices.ContainsFunc(a.jobs, func(j *job) bool { return j.abandoned }) {
		return false
	}
	for _, j := range a.jobs {
		j.sealed = true
	}
	return true
}

// steps yields the steps of every member, in order.
func (a *attempt) steps(yield func(*Step) bool) {
	for _, j := range a.jobs {
		for i := range j.work.Steps {
			if !yield(&j.work.Steps[i]) {
				return
			}
		}
	}
}

func (a *attempt) countSteps() (n int) {
	for _, j := range a.jobs {
		n += len(j.work.Steps)
	}
	return n
}

// isBare reports whether no member needs a transaction.
func (a *attempt) isBare() bool {
	return !slices.ContainsFunc(a.jobs, func(j *job) bool { return !j.work.isBare() })
}
