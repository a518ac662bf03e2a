package faults

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/linkproxy"
)

// These tests are for the work that shares a commit on ActiveMQ and Artemis, or a channel over AMQP, only under load.

var sharingSetups = andAMQP(andIfLong(eachActiveMQ, artemis), amqp4Classic)

const senders = 24

// rawSend makes one try at a send that is in no transaction, and records what it is told.
func (r *rig) rawSend(t *testing.T, queue string) answer {
	w := r.newWork("raw")
	a := answer{Response: &gatewaytest.Response{}}
	if response, err := r.gateway.Try(context.Background(), http.MethodPost, "/v1/queues/"+queue+"/messages", w.nextBody(noInput)); err != nil {
		t.Errorf("%s got no answer: %v", w.id, err)
	} else {
		a = readAnswer(response)
	}
	w.told = a.told()
	r.book.record(w.entry)
	return a
}

// keepSending spreads senders over some new queues. The function that it returns stops them, and counts their failures.
func (r *rig) keepSending(t *testing.T, queues int) (stop func() int64) {
	var stopped atomic.Bool
	var failures atomic.Int64
	var running sync.WaitGroup
	for range queues {
		queue := r.queue(freshName("open.spread"))
		r.others = append(r.others, queue)
		for range senders / queues {
			running.Go(func() {
				for !stopped.Load() {
					if r.rawSend(t, queue.Name).told() != committed {
						failures.Add(1)
					}
				}
			})
		}
	}
	stop = func() int64 {
		stopped.Store(true)
		running.Wait()
		return failures.Load()
	}
	t.Cleanup(func() { stop() })
	return stop
}

func elsewhere(earlier, destination string) bool { return earlier != destination }

// watchFor reports when a frame has matched, and lets it pass.
func (r *rig) watchFor(t *testing.T, match linkproxy.Match) (seen func() bool) {
	var matched atomic.Bool
	trap := r.link.At(func(f linkproxy.Frame) bool {
		if match(f) {
			matched.Store(true)
		}
		return false
	}, linkproxy.Hold)
	t.Cleanup(trap.Release)
	return matched.Load
}

func TestSharedSendsAreReportedTrulyWhenTheLinkIsCut(t *testing.T) {
	runOn(t, sharingSetups, func(t *testing.T, s setup) {
		for name, queues := range map[string]int{"one queue": 1, "many queues": 12} {
			t.Run(name, func(t *testing.T) {
				r := newRig(t, s)
				stop := r.keepSending(t, queues)
				inCompany := func(earlier, destination string) bool { return queues == 1 || earlier != destination }
				for _, action := range []linkproxy.Action{linkproxy.CutAfter, linkproxy.CutBefore} {
					shared, link := r.sharedSend(inCompany), 0
					await(t, "a shared commit is cut", r.link.At(func(f linkproxy.Frame) bool {
						if shared(f) {
							link = f.Link
						}
						return f.Command == r.decisive && f.FromClient && f.Link == link
					}, action).Sprung())
				}
				await(t, "a shared send is cut", r.link.At(r.sharedSend(inCompany), linkproxy.CutAfter).Sprung())
				stop()
				if told := r.audit(t).told; told[unknown] < 4 {
					t.Errorf("outcomes %v; want both groups that were cut at a %s to be unknown", told, r.decisive)
				}
			})
		}
	})
}

func TestAFullQueueCostsTheSendsBesideItNothing(t *testing.T) {
	runOn(t, eachActiveMQ, testSendsBesideAFullQueue)
}

func testSendsBesideAFullQueue(t *testing.T, s setup) {
	r := newRig(t, s, "--commit-timeout", "6s")
	small := r.queue(freshName(smallQueuePrefix))
	r.others, r.bodyBytes = append(r.others, small), 3000
	mixing := r.watchFor(t, r.sharedSend(elsewhere))
	wasMixed := r.watchFor(t, r.sharedSend(func(earlier, destination string) bool {
		return elsewhere(earlier, destination) && strings.Contains(earlier+destination, small.Name)
	}))
	stop := r.keepSending(t, 12)
	gatewaytest.Eventually(t, "sends are mixed", mixing)

	a := r.rawSend(t, small.Name)
	for tries := 0; a.told() == committed && tries < 200; tries++ {
		a = r.rawSend(t, small.Name)
	}
	if a.code != "commit_interrupted" && a.code != "outcome_unknown" {
		t.Errorf("want a send that ran out of time, but %s", a)
	}
	if failures := stop(); failures > 0 {
		t.Errorf("%d sends to other queues failed", failures)
	}
	if !wasMixed() {
		t.Error("the full queue never shared a transaction, so this proves nothing")
	}
	r.audit(t)
}

// Over AMQP a refusal is a nack or a return, which comes among the confirms of other clients' sends.
func TestGroupsOfRefusedSendsAreEachToldSo(t *testing.T) {
	runOn(t, sharingSetups, func(t *testing.T, s setup) {
		r := newBareRig(t, s, sharedBroker(t, s.kind))
		r.startGateway(t, limitedName, limitedPassword)
		forbidden := r.queue(freshName("closed."))
		r.others = append(r.others, forbidden)
		refusals := map[string]string{forbidden.Name: "broker_denied"}
		if s.protocol == amqp {
			refusals[r.fullQueue(t).Name] = "broker_refused"
		}
		stop := r.keepSending(t, 12)
		for queue, code := range refusals {
			wasGrouped := r.watchFor(t, r.sharedSend(func(earlier, destination string) bool {
				return strings.HasSuffix(destination, queue) && (s.protocol != amqp || elsewhere(earlier, destination))
			}))
			gatewaytest.Eventually(t, "refused sends travel with others", func() bool {
				var running sync.WaitGroup
				for range senders {
					running.Go(func() {
						if a := r.rawSend(t, queue); a.code != code {
							t.Errorf("want %s, but %s", code, a)
						}
					})
				}
				running.Wait()
				return wasGrouped()
			})
		}
		if failures := stop(); failures > 0 {
			t.Errorf("%d sends to other queues failed", failures)
		}
		r.audit(t)
	})
}

// Together these sends are larger than the queue's memory limit, and in one transaction they would block it for good.
func TestGroupsDoNotFillAQueueThatIsBeingDrained(t *testing.T) {
	runOn(t, eachActiveMQ, testGroupsIntoASmallQueue)
}

func testGroupsIntoASmallQueue(t *testing.T, s setup) {
	for _, tc := range []struct {
		relays             bool
		clients, bodyBytes int
	}{{true, 256, 64}, {true, 32, 20_000}, {false, 64, 4000}, {false, 32, 20_000}} {
		t.Run(fmt.Sprintf("%+v", tc), func(t *testing.T) {
			r := newRig(t, s)
			r.target = r.queue(freshName(smallQueuePrefix))
			r.fill(t, tc.clients)
			r.bodyBytes = tc.bodyBytes
			var running sync.WaitGroup
			for _, d := range r.lease(t, tc.clients) {
				w := r.newWork("grouped").send(numberOf(d), object{"queue": r.target.Name})
				if tc.relays {
					w.ack(d)
				}
				running.Go(func() { r.mustCommit(t, w) })
			}
			if err := r.target.DrainDuring(running.Wait, 100*time.Millisecond, r.found.add); err != nil {
				t.Error(err)
			}
			running.Wait()
			r.audit(t)
		})
	}
}

func TestLargeRelaysStayOnOneSessionAndMoveEachMessageOnce(t *testing.T) {
	runOn(t, eachActiveMQ, testLargeRelays)
}

func testLargeRelays(t *testing.T, s setup) {
	const workers, batch, messages = 16, 64, 8000
	r := newRig(t, s)
	r.fill(t, messages)
	links := map[int]bool{}
	sawTwo := r.watchFor(t, func(f linkproxy.Frame) bool {
		if f.Command == "ACK" {
			links[f.Link] = true
		}
		return len(links) > 1
	})
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for r.book.handledCount() < messages && !t.Failed() {
				if held := r.gateway.Post(t, fmt.Sprintf("/v1/queues/%s/receive?wait=200ms&max=%d", r.source.Name, batch), nil).Deliveries(t); len(held) > 0 {
					if a := r.commit(t, r.relay("large", held...)); a.told() != committed || a.guarantee != "atomic" {
						t.Errorf("want an atomic commit, but %s", a)
					}
				}
			}
		})
	}
	running.Wait()
	if v := r.audit(t); v.duplicates > 0 || sawTwo() {
		t.Errorf("%d duplicates; a second session was used: %v", v.duplicates, sawTwo())
	}
}
