package peers

import (
	"net/http"
	"slices"
	"testing"
)

// subscribe returns the paths of a topic and of a subscription to it, which this gateway then has.
func (n *node) subscribe() (topic, subscription string) {
	n.s.Helper()
	topic = "/v1/topics/events" + n.s.suffix
	subscription = topic + "/subscriptions/audit"
	n.Put(n.s, subscription).Want(n.s, http.StatusOK)
	return topic, subscription
}

func TestASubscriptionPassesOnWhenItsGatewayStops(t *testing.T) {
	s := newScene(t, activeMQ)
	holder, front := s.spawn("--shutdown-grace", "5m"), s.start()
	topic, subscription := holder.subscribe()
	tx := front.open("")
	front.send(topic, "first")
	first := front.next(subscription, "transaction="+idOf(tx))

	holder.stop()
	poll := front.begin(subscription+"/receive?wait=60s&lease=10m", nil)
	stream := front.Stream(s, subscription+"/stream?lease=10m")
	front.Post(s, tx+"/commit", operations(ack(first))).Want(s, http.StatusOK)
	s.must(holder.process.Wait())

	front.send(topic, "one", "another")
	after := append(poll().Deliveries(s), stream.Delivery(s))
	stream.Close()
	var bodies []string
	for _, d := range after {
		bodies = append(bodies, d.Text())
	}
	s.equal("what the poll and the stream got", slices.Sorted(slices.Values(bodies)), []string{"another", "one"})
	front.wantOnly(subscription)
}

func TestASubscriptionPassesOnWhenItsGatewayDies(t *testing.T) {
	s := newScene(t, activeMQ)
	holder, front := s.spawn(), s.start()
	topic, subscription := holder.subscribe()
	front.send(topic, "held")
	stream := front.Stream(s, subscription+"/stream?lease=10m")
	tx := front.open("", ack(stream.Delivery(s)))
	poll := front.begin(subscription+"/receive?wait=60s&lease=10m", nil)
	holder.awaitPoll()

	holder.process.Kill()

	again := poll().Deliveries(s)
	if len(again) != 1 {
		s.Fatalf("the poll got %+v, want the message again", again)
	}
	s.eventually("the stream has ended", func() bool {
		_, err := stream.Next()
		return err != nil
	})
	front.awaitPeers(0) // after a late check-in of its own, that takes longer than a commit waits
	front.commit(tx).Problem(s, http.StatusGone, "lease_lost")
	front.settle(again[0], "ack").Want(s, http.StatusOK)
	front.wantOnly(subscription)
}

func TestAPollForAPeersTransactionEndsWithIt(t *testing.T) {
	s := newScene(t, activeMQ)
	holder, owner := s.start("--max-wait", "10m"), s.start("--max-wait", "10m")
	_, subscription := holder.subscribe()
	tx := owner.open("")
	poll := owner.begin(subscription+"/receive?wait=10m&transaction="+idOf(tx), nil)
	holder.awaitPoll()

	owner.Delete(s, tx).Want(s, http.StatusOK)

	poll().Problem(s, http.StatusConflict, "transaction_aborted")
}
