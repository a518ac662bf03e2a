package faults

import (
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/linkproxy"
)

// The storm cuts commits at kinds of frame. This takes one commit, of two acks and two sends, and cuts it
// before and after its first frame, then its second, and so on until it gets through.
func TestCutAtEveryFrame(t *testing.T) {
	t.Parallel()
	runOn(t, andAMQP(andIfLong([]setup{rabbitMQ4Classic, rabbitMQ4Quorum, activeMQ}, activeMQ6, artemis), amqp4Quorum), func(t *testing.T, s setup) {
		t.Parallel()
		// An input may come back after many cuts. Its dead letter would be a commit too, whose frames pass for this one's.
		r := newRig(t, s, "--max-attempts", "1000")
		var cuts []string
		for position, sprung := 1, true; sprung; position++ {
			for _, action := range []linkproxy.Action{linkproxy.CutBefore, linkproxy.CutAfter} {
				var frame string
				if frame, sprung = r.cutCommit(t, position, action); sprung {
					cuts = append(cuts, frame)
				}
			}
		}
		t.Logf("cut at %v", slices.Compact(cuts))
		for _, point := range s.points {
			if !slices.Contains(cuts, point.command) {
				t.Errorf("no cut fell on a %s", point.command)
			}
		}
		r.audit(t)
	})
}

// cutCommit reports the command of the frame at that position, if the commit had so many.
func (r *rig) cutCommit(t *testing.T, position int, action linkproxy.Action) (command string, sprung bool) {
	// A commit that succeeds first leaves the connections open, so that the next has only its own frames.
	r.fill(t, 3)
	var held []gatewaytest.Delivery
	gatewaytest.Eventually(t, "a commit succeeds", func() bool {
		held = r.lease(t, 3)
		return r.commit(t, r.relay("warm", held[0])).told() == committed
	})

	var decided atomic.Bool
	nameOf, confirmed := r.commitFrames(), false
	trap := r.link.At(linkproxy.Nth(position, func(f linkproxy.Frame) bool {
		name := nameOf(f)
		// The broker may confirm both sends at once, so counting a second confirm would shift the later positions.
		if name == "" || name == confirm && confirmed {
			return false
		}
		command, confirmed = name, confirmed || name == confirm
		decided.Store(decided.Load() || name == r.decisive)
		return true
	}), action)
	a := r.commit(t, r.relay(fmt.Sprint("cut-at-", position), held[1:]...))
	trap.Release()
	r.link.Links() // takes the lock under which the match ran
	select {
	case <-trap.Sprung():
		sprung = true
	default:
	}

	switch told := a.told(); {
	case decided.Load() && told == aborted:
		t.Errorf("cut at %s, after a %s was written: %s", command, r.decisive, a)
	case sprung && command == r.decisive && told != unknown:
		t.Errorf("nobody can know what became of a %s that was cut, but %s", command, a)
	case !sprung && told != committed:
		t.Errorf("nothing was cut, but %s", a)
	}
	for _, d := range held[1:] {
		r.gateway.Post(t, "/v1/deliveries/"+d.ID+"/nack", nil) // frees a lease that outlived the cut
	}
	return command, sprung
}

// Over AMQP an input is acked only when its outputs are confirmed, and on another link.
func TestCutsAroundTheConfirm(t *testing.T) {
	t.Parallel()
	runOn(t, andAMQP(nil, amqp4Classic), func(t *testing.T, s setup) {
		t.Parallel()
		for _, c := range []struct {
			dropped string
			told    outcome
			outputs int
		}{{"body", unknown, 0}, {confirm, unknown, 1}, {"basic.ack", committed, 1}} {
			t.Run("before the "+c.dropped, func(t *testing.T) {
				r := newRig(t, s)
				// A send to a missing queue would be returned, and confirmed too.
				r.gateway.Put(t, "/v1/queues/"+r.target.Name).Want(t, http.StatusOK)
				r.fill(t, 1)
				input := r.lease(t, 1)[0]
				acked := r.watchFor(t, r.at(commitPoint{command: "basic.ack"}))
				trap := r.link.At(r.at(commitPoint{command: c.dropped}), linkproxy.CutBefore)
				a := r.commit(t, r.relay("cut", input))
				await(t, "the link is cut", trap.Sprung())

				if c.told == unknown {
					a.Problem(t, http.StatusGatewayTimeout, "outcome_unknown")
					if state := r.stateOf(t, input); state != "RECEIVED" || acked() {
						t.Errorf("with no confirm the input is %s; an ack was written: %t", state, acked())
					}
				} else if tx := a.Transaction(t, http.StatusOK); !slices.Equal(tx.Unsettled, []string{input.ID}) {
					t.Errorf("want the input named as unsettled, but %s", a)
				}
				if r.audit(t); len(r.found.outputs) != c.outputs || r.found.leftOver[0] != 1 {
					t.Errorf("the broker has %d outputs and %d inputs, want %d and 1", len(r.found.outputs), r.found.leftOver[0], c.outputs)
				}
			})
		}
	})
}
