package ledger

import (
	"net/http"
	"slices"
	"testing"

	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/linkproxy"
)

// awkwardStems are for names that a protocol has to escape.
var awkwardStems = []string{"plain", "a/b", "a b", "é%41"}

func TestAReplayToAQueueIsDropped(t *testing.T) {
	each(t, everywhere, func(s *scene) {
		s.start()
		for i, stem := range awkwardStems {
			queue := s.queue(stem)
			m := s.stamped(queue, "once")
			s.native.put(queue, m)
			s.wantOnly(queue, "once")
			s.native.put(queue, m)
			s.wantOnly(queue)
			s.wantDropped(i + 1)
		}
	})
}

func TestAReplayToATopicIsDropped(t *testing.T) {
	each(t, everywhere, func(s *scene) {
		s.start()
		for i, stem := range awkwardStems {
			topic := s.name(stem)
			subscription := s.subscribe(topic, "audit")
			m := s.native.overhear(topic, func() { s.commit(announce(topic, "once")) })
			s.wantOnlyAt(subscription, "once")
			s.native.announce(topic, m)
			s.wantOnlyAt(subscription)
			s.wantDropped(i + 1)
		}
	})
}

// The reader may speak STOMP, though only a gateway that speaks AMQP can send to an exchange.
func TestAReplayToAnExchangeIsDropped(t *testing.T) {
	each(t, rabbits, func(s *scene) {
		writer := *s
		writer.protocol, writer.address = gatewaytest.AMQP, s.broker.AMQPAddress()
		writer.start()
		replays := map[string]func(){}
		for _, stem := range append([]string{""}, awkwardStems...) {
			exchange := s.rabbit.exchange("x" + stem)
			queue, tap := s.rabbit.bound("q"+stem, exchange, stem), s.rabbit.bound("tap"+stem, exchange, stem)
			writer.commit(publishTo(exchange, stem, "once"))
			m := s.native.take(tap)
			replays[queue] = func() { s.rabbit.publish(exchange, stem, m) }
		}
		writer.stop()

		s.start("--ledger-same-broker")
		for queue, replay := range replays {
			s.wantOnly(queue, "once")
			replay()
			s.wantOnly(queue)
		}
		s.wantDropped(len(replays))
	})
}

func TestTwoCopiesThatArriveTogetherAreCommittedOnce(t *testing.T) {
	each(t, everywhere, func(s *scene) {
		s.start()
		queue := s.queue("orders")
		m := s.stamped(queue, "once")
		s.native.put(queue, m)
		s.native.put(queue, m)
		s.send(queue, "behind")
		both := s.receiveAt(queuePath(queue), 2)
		s.equal("the messages", slices.Sorted(slices.Values(bodiesOf(both))), []string{"behind", "once"})
		s.commit(ack(both[0]), ack(both[1]))
		s.wantOnly(queue)
		s.wantDropped(1)
	})
}

func TestATwinIsDroppedWhereIDsAreVouchedFor(t *testing.T) {
	each(t, withoutBrokerIDs, func(s *scene) {
		s.start("--unique-message-ids", "mail,orders*")
		queue := s.queue("orders")
		s.native.put(queue, s.native.fresh("one", "twin"))
		s.wantOnly(queue, "twin")
		s.native.put(queue, s.native.fresh("one", "twin"))
		s.native.put(queue, s.native.fresh("two", "twin"))
		s.wantOnly(queue, "twin")
		s.wantDropped(1)
	})
}

func TestAnInputWhoseAckWasLostIsDropped(t *testing.T) {
	each(t, realBrokers, func(s *scene) {
		proxy := s.intercept()
		s.start()
		d, out := s.input(), s.name("out")
		cut := proxy.At(gatewaytest.IsAck, linkproxy.CutBefore)
		s.transact(oneShot(ack(d), sendTo(out, "output"))).Want(s, http.StatusOK)
		s.awaitTrap(cut)
		s.awaitEmptyOutbox()

		s.start()
		s.wantOnly(out, "output")
		s.wantOnlyARepeatAt(queuePath(d.Queue))
	})
}

// commitAndLoseTheAck leaves the input on the broker, though its commit has taken effect.
func (s *scene) commitAndLoseTheAck(proxy *linkproxy.Proxy, d delivery) {
	s.Helper()
	cut := proxy.At(gatewaytest.IsAck, linkproxy.CutBefore)
	tx := s.transact(atomically(ack(d), sendTo(s.name("out"), "output"))).Transaction(s, http.StatusOK)
	s.equal("the guarantee", tx.Guarantee, exactlyOnce)
	s.awaitTrap(cut)
	s.awaitEmptyOutbox()
}

// wantOnlyARepeatAt waits until the latest gateway has dropped one, and has shown nothing else.
func (s *scene) wantOnlyARepeatAt(path string) {
	s.Helper()
	s.eventually("the input has come back and been dropped", func() bool {
		s.wantOnlyAt(path)
		return s.api.Metric(s, "stompgate_repeats_dropped_total") > 0
	})
}

func TestANativeInputWhoseAckWasLostIsDroppedByTheBrokersID(t *testing.T) {
	each(t, withBrokerIDs, func(s *scene) {
		proxy := s.intercept()
		s.start()
		queue, topic := s.queue("orders"), s.name("events")
		subscription := s.subscribe(topic, "audit")
		s.native.put(queue, lasting("no id"))
		s.native.announce(topic, lasting("no id"))
		for _, path := range []string{queuePath(queue), subscription} {
			s.commitAndLoseTheAck(proxy, s.receiveAt(path, 1)[0])
			s.start()
			s.wantOnlyARepeatAt(path)
			s.start()
		}
		s.wantOnly(s.name("out"), "output", "output")
	})
}

func TestAReplayOfAMessageThatWasMovedOrDeadLetteredIsDropped(t *testing.T) {
	each(t, eachDriver, func(s *scene) {
		s.start()
		queue, siding := s.queue("orders"), s.name("siding")
		moved, rejected := s.stamped(queue, "moved"), s.stamped(queue, "rejected")
		s.native.put(queue, moved)
		s.move(queue, siding, 1)
		s.native.put(queue, rejected)
		s.settle(s.next(queue), "nack?requeue=false")

		s.native.put(queue, moved)
		s.native.put(queue, rejected)
		s.send(queue, "behind")
		s.move(queue, siding, 1)
		s.wantOnly(siding, "moved", "behind")
		s.wantOnly(queue)
		s.wantDropped(2)
	})
}
