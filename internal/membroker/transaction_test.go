package membroker

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"stompgate/internal/stomp"
)

const inTx = "transaction:t"

// stageRelay receives "a" and "b", then stages ACK, SEND and NACK.
func stageRelay(t *testing.T, s *Server, v stomp.Version) (worker, output *peer, got []*stomp.Frame) {
	t.Helper()
	worker, output = connect(t, s, v), connect(t, s, v).subscribe("/queue/out")
	worker.send("/queue/in", "a", "b")
	got = worker.subscribe("/queue/in").expect("a", "b")
	worker.do(frame(stomp.Begin, inTx), worker.ack(got[0], inTx), sendFrame("/queue/out", "result", inTx), worker.nack(got[1], inTx))
	worker.expect()
	output.expect()
	return worker, output, got
}

func TestCommitAppliesEverything(t *testing.T) {
	onBothVersions(t, func(t *testing.T, s *Server, v stomp.Version) {
		worker, output, _ := stageRelay(t, s, v)
		worker.do(frame(stomp.Commit, inTx))
		output.expect("result")
		worker.expect("b*")
		worker.hangUp()
		connect(t, s, v).subscribe("/queue/in").expect("b*")
	})
}

func TestAbortLeavesDeliveriesWithTheirReceiver(t *testing.T) {
	onBothVersions(t, func(t *testing.T, s *Server, v stomp.Version) {
		worker, output, got := stageRelay(t, s, v)
		worker.do(frame(stomp.Abort, inTx))
		worker.expect()
		worker.do(frame(stomp.Begin, inTx), worker.ack(got[1], inTx), frame(stomp.Commit, inTx))
		worker.hangUp()
		output.expect()
		connect(t, s, v).subscribe("/queue/in").expect("a*")
	})
}

func TestEndOfConnectionAborts(t *testing.T) {
	endings := map[string]func(p *peer, got []*stomp.Frame){
		"hang-up":    func(p *peer, _ []*stomp.Frame) { p.hangUp() },
		"DISCONNECT": func(p *peer, _ []*stomp.Frame) { p.do(frame(stomp.Disconnect)); p.expectEnd() },
		"a bad SEND with COMMIT behind it": func(p *peer, _ []*stomp.Frame) {
			p.write(sendFrame("nowhere", "", inTx), frame(stomp.Commit, inTx))
			p.expectDropped(p.read(), "nowhere")
		},
		"a second ACK": func(p *peer, got []*stomp.Frame) { p.expectDropped(p.ask(p.ack(got[0])), "already settled") },
	}
	for name, end := range endings {
		t.Run(name, func(t *testing.T) {
			onBothVersions(t, func(t *testing.T, s *Server, v stomp.Version) {
				worker, output, got := stageRelay(t, s, v)
				end(worker, got)
				output.expect()
				connect(t, s, v).subscribe("/queue/in").expect("a*", "b*")
			})
		})
	}
}

func TestUnsubscribeLeavesClaimedMessagesToTheTransaction(t *testing.T) {
	for ending, returned := range map[string][]string{stomp.Commit: {"b*"}, stomp.Abort: {"a*", "b*"}} {
		t.Run(ending, func(t *testing.T) {
			onBothVersions(t, func(t *testing.T, s *Server, v stomp.Version) {
				worker, _, _ := stageRelay(t, s, v)
				worker.do(frame(stomp.Unsubscribe, "id:/queue/in"))
				next := connect(t, s, v).subscribe("/queue/in")
				next.expect()
				worker.do(frame(ending, inTx))
				next.expect(returned...)
			})
		})
	}
}

func TestTransactionsAreIndependent(t *testing.T) {
	onBothVersions(t, func(t *testing.T, s *Server, v stomp.Version) {
		p, other := connect(t, s, v), connect(t, s, v)
		p.do(frame(stomp.Begin, inTx), frame(stomp.Begin, "transaction:u"),
			sendFrame("/queue/q", "t", inTx), sendFrame("/queue/q", "u", "transaction:u"))
		other.do(frame(stomp.Begin, inTx), sendFrame("/queue/q", "other", inTx), frame(stomp.Commit, inTx))
		p.do(frame(stomp.Abort, inTx), frame(stomp.Commit, "transaction:u"))
		p.subscribe("/queue/q").expect("other", "u")
		p.do(frame(stomp.Begin, inTx))
		p.expectDropped(p.ask(frame(stomp.Begin, inTx)), "already open")
	})
}

func TestRandomRelaysMoveEachMessageExactlyOnce(t *testing.T) {
	onBothVersions(t, func(t *testing.T, s *Server, v stomp.Version) {
		const total = 300
		random := rand.New(rand.NewPCG(1, 2))
		connect(t, s, v).send("/queue/in", numbered(total)...)
		newWorker := func() *peer {
			return connect(t, s, v).subscribe("/queue/in", fmt.Sprint("prefetch-count:", 1+random.IntN(8)))
		}
		workers := []*peer{newWorker(), newWorker(), newWorker()}
		committed := map[string]bool{}
		for step := 0; len(committed) < total; step++ {
			if step > 100*total {
				t.Fatalf("only %d messages could be relayed", len(committed))
			}
			which := random.IntN(len(workers))
			w := workers[which]
			held := w.received()
			random.Shuffle(len(held), func(i, j int) { held[i], held[j] = held[j], held[i] })
			taken, relayed := random.IntN(len(held)+1), map[string]bool{}
			w.do(frame(stomp.Begin, inTx))
			for _, m := range held[:taken] {
				if random.IntN(4) == 0 {
					w.do(w.nack(m, inTx))
					continue
				}
				w.do(w.ack(m, inTx), sendFrame("/queue/out", string(m.Body), inTx))
				relayed[string(m.Body)] = true
			}
			switch random.IntN(4) {
			case 0:
				w.hangUp()
				workers[which] = newWorker()
			case 1:
				w.do(frame(stomp.Abort, inTx))
				w.early = append(w.early, held...)
			default:
				w.do(frame(stomp.Commit, inTx))
				w.early = append(w.early, held[taken:]...)
				maps.Copy(committed, relayed)
			}
		}
		for _, w := range workers {
			w.hangUp()
		}
		reader := connect(t, s, v)
		reader.subscribe("/queue/in").expect()
		var got []string
		for _, m := range reader.subscribe("/queue/out").received() {
			got = append(got, string(m.Body))
		}
		if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(numbered(total)))) {
			t.Errorf("the output has %d messages, want each of %d once: %v", len(got), total, got)
		}
	})
}
