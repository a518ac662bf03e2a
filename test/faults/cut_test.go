package faults

import (
	"fmt"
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
	runOn(t, []setup{rabbitMQ4Classic, rabbitMQ4Quorum, activeMQ}, func(t *testing.T, s setup) {
		t.Parallel()
		r := newRig(t, s)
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
		for _, command := range []string{"BEGIN", "SEND", "ACK", "COMMIT", "RECEIPT"} {
			if !slices.Contains(cuts, command) {
				t.Errorf("no cut fell on a %s", command)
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

	var commitWritten atomic.Bool
	trap := r.link.At(linkproxy.Nth(position, func(f linkproxy.Frame) bool {
		command = f.Command
		commitWritten.Store(commitWritten.Load() || f.Command == "COMMIT")
		return f.Command != "MESSAGE"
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
	case commitWritten.Load() && told == aborted:
		t.Errorf("cut at %s, after COMMIT was written: %s", command, a)
	case sprung && command == "COMMIT" && told != unknown:
		t.Errorf("nobody can know what became of a COMMIT that was cut, but %s", a)
	case !sprung && told != committed:
		t.Errorf("nothing was cut, but %s", a)
	}
	for _, d := range held[1:] {
		r.gateway.Post(t, "/v1/deliveries/"+d.ID+"/nack", nil) // frees a lease that outlived the cut
	}
	return command, sprung
}
