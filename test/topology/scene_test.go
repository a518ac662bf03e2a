package topology

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"

	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/need"
	"stompgate/internal/testkit/realbroker"
)

type object = gatewaytest.Object

// scene is one test on one target. The brokers are shared, so its queues and exchanges have names of their own.
type scene struct {
	*testing.T
	target
	gateway *gatewaytest.Gateway
	broker  *realbroker.Broker
	// native is there only on RabbitMQ.
	native *native
	suffix string
	flags  []string
}

func newScene(t *testing.T, on target, flags []string) *scene {
	need.Broker(t, on.kind)
	s := &scene{T: t, target: on, suffix: "-" + rand.Text()[:10]}
	if on.kind != need.Embedded {
		s.broker = gatewaytest.SharedBroker(t, on.kind, realbroker.Options{})
		address := on.protocol.Address(s.broker)
		flags = append(slices.Clip(flags), "--broker", on.protocol.URL(address, realbroker.AdminName, realbroker.AdminPassword))
	}
	if on.kind.IsRabbitMQ() {
		s.native, flags = connect(s), append(flags, "--queue-type", on.queueType)
	}
	s.gateway, s.flags = gatewaytest.Start(t, flags...), flags
	return s
}

func (s *scene) name(stem string) string { return stem + s.suffix }

func (s *scene) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *scene) equal(what string, got, want any) {
	s.Helper()
	if !reflect.DeepEqual(got, want) {
		s.Errorf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}

func (s *scene) mentions(problem gatewaytest.Problem, words ...string) {
	s.Helper()
	for _, word := range words {
		if !strings.Contains(problem.Detail, word) {
			s.Errorf("the problem does not mention %q: %s", word, problem.Detail)
		}
	}
}

func (s *scene) blames(problem gatewaytest.Problem, operation int, state string) {
	s.Helper()
	if problem.Operation == nil || problem.Transaction == nil {
		s.Fatalf("the problem lacks its operation or its transaction: %+v", problem)
	}
	s.equal("the operation at fault", *problem.Operation, operation)
	s.equal("the transaction's state", problem.Transaction.State, state)
}

func queuePath(queue string) string { return "/v1/queues/" + url.PathEscape(queue) }

func exchangePath(exchange, key string) string {
	return "/v1/exchanges/" + url.PathEscape(exchange) + "/messages?routing_key=" + url.QueryEscape(key)
}

// delivery is also a message in a look, which has fewer fields.
type delivery struct {
	gatewaytest.Delivery
	// These are nil when they are left out.
	Exchange   *string `json:"exchange"`
	RoutingKey *string `json:"routing_key"`
	// Typed stays JSON, so that a number keeps its digits and its point.
	Typed map[string]json.RawMessage `json:"typed_headers"`
}

func (d delivery) typed() map[string]string {
	texts := map[string]string{}
	for name, value := range d.Typed {
		texts[name] = string(value)
	}
	return texts
}

func bodiesOf(deliveries []delivery) []string {
	bodies := []string{}
	for _, d := range deliveries {
		bodies = append(bodies, d.Text())
	}
	return bodies
}

func sorted(texts []string) []string { return slices.Sorted(slices.Values(texts)) }

func numbered(count int) []string {
	bodies := make([]string, count)
	for i := range bodies {
		bodies[i] = fmt.Sprintf("m%03d", i)
	}
	return bodies
}

func ack(d delivery) object { return object{"op": "ack", "delivery": d.ID} }

func sendTo(queue, body string) object { return object{"op": "send", "queue": queue, "body": body} }

func publishTo(exchange, key, body string) object {
	return object{"op": "send", "exchange": exchange, "routing_key": key, "body": body}
}

func copyTo(queue string, d delivery) object {
	return object{"op": "send", "queue": queue, "copy": d.ID}
}

func with(operation object, field string, value any) object {
	operation[field] = value
	return operation
}

func (s *scene) tryCommit(operations ...object) *gatewaytest.Response {
	s.Helper()
	return s.gateway.Post(s, "/v1/transactions", object{"commit": true, "operations": operations})
}

func (s *scene) commit(operations ...object) {
	s.Helper()
	outcome := s.tryCommit(operations...).Transaction(s, http.StatusOK)
	if outcome.State != "COMMITTED" || len(outcome.Unsettled) > 0 {
		s.Fatalf("the commit ended as %+v", outcome)
	}
}

// send gives each message its body as its id.
func (s *scene) send(queue string, bodies ...string) {
	s.Helper()
	var sends []object
	for _, body := range bodies {
		sends = append(sends, with(sendTo(queue, body), "message_id", body))
	}
	s.commit(sends...)
}

// receive leases exactly count messages, for longer than any test runs.
func (s *scene) receive(queue string, count int) (all []delivery) {
	s.Helper()
	for len(all) < count {
		var answer struct{ Deliveries []delivery }
		path := fmt.Sprintf("%s/receive?wait=60s&lease=15m&max=%d", queuePath(queue), count-len(all))
		s.gateway.Post(s, path, nil).Want(s, http.StatusOK).Decode(s, &answer)
		if len(answer.Deliveries) == 0 {
			s.Fatalf("%s delivered only %q, want %d messages", queue, bodiesOf(all), count)
		}
		all = append(all, answer.Deliveries...)
	}
	return all
}

func (s *scene) next(queue string) delivery {
	s.Helper()
	return s.receive(queue, 1)[0]
}

// input leases a message with the body "input" from a new queue.
func (s *scene) input() delivery {
	s.Helper()
	queue := s.name("inputs-" + rand.Text()[:6])
	s.send(queue, "input")
	return s.next(queue)
}

func (s *scene) settle(d delivery, how string) (state string) {
	s.Helper()
	return s.gateway.Post(s, "/v1/deliveries/"+d.ID+"/"+how, nil).Delivery(s, http.StatusOK).State
}

func (s *scene) wantLeased(d delivery) {
	s.Helper()
	if now := s.gateway.Get(s, "/v1/deliveries/"+d.ID).Delivery(s, http.StatusOK); now.State != "RECEIVED" || now.Acknowledged {
		s.Errorf("the input is %s (acknowledged: %t), want it still leased", now.State, now.Acknowledged)
	}
}

// stop ends the gateway, so that the broker has back whatever was not acked.
func (s *scene) stop() {
	s.Helper()
	s.must(s.gateway.Stop())
}

func (s *scene) restart() {
	s.Helper()
	s.stop()
	s.gateway = gatewaytest.Start(s, s.flags...)
}

func (s *scene) move(from, to string, count int) {
	s.Helper()
	var answer struct{ Moved int }
	s.gateway.Post(s, queuePath(from)+"/move?to="+url.QueryEscape(to), nil).Want(s, http.StatusOK).Decode(s, &answer)
	s.equal("messages moved", answer.Moved, count)
}

// tryMoveSome returns the answer of the first move that finds a message. Over STOMP a slow broker can look empty.
func (s *scene) tryMoveSome(from, to string) (answer *gatewaytest.Response) {
	s.Helper()
	gatewaytest.Eventually(s, "a move finds a message", func() bool {
		if answer = s.gateway.Post(s, queuePath(from)+"/move?to="+url.QueryEscape(to), nil); answer.Status != http.StatusOK {
			return true
		}
		var result struct{ Moved int }
		answer.Decode(s, &result)
		return result.Moved > 0
	})
	return answer
}

func (s *scene) look(queue, query string) []delivery {
	s.Helper()
	var answer struct{ Messages []delivery }
	s.gateway.Get(s, queuePath(queue)+"/messages"+query).Want(s, http.StatusOK).Decode(s, &answer)
	return answer.Messages
}

func (s *scene) tryCreate(queue string, body any) *gatewaytest.Response {
	s.Helper()
	return s.gateway.Do(s, http.MethodPut, queuePath(queue), body)
}

type counts struct{ Ready, Consumers, Leased int }

func (s *scene) count(queue string) counts {
	s.Helper()
	answer := struct {
		Queue string
		counts
	}{counts: counts{-1, -1, -1}}
	s.gateway.Get(s, queuePath(queue)).Want(s, http.StatusOK).Decode(s, &answer)
	s.equal("the queue that was counted", answer.Queue, queue)
	return answer.counts
}

// awaitCounts waits, because a broker may count a message a moment after it has confirmed it or taken it back.
func (s *scene) awaitCounts(queue string, ready, leased int) {
	s.Helper()
	gatewaytest.Eventually(s, fmt.Sprintf("%s has %d ready and %d leased", queue, ready, leased), func() bool {
		now := s.count(queue)
		return now.Ready == ready && now.Leased == leased
	})
}

// wantMissing asks RabbitMQ itself, where there is one.
func (s *scene) wantMissing(queue string) {
	s.Helper()
	if s.native == nil {
		s.gateway.Get(s, queuePath(queue)).Problem(s, http.StatusNotFound, "queue_not_found")
	} else if s.native.exists(queue) {
		s.Errorf("the queue %s exists", queue)
	}
}

// wantOnly receives and acks those messages, in any order. A last one is sent behind them, to show that there are no more.
func (s *scene) wantOnly(queue string, bodies ...string) []delivery {
	s.Helper()
	const last = "the last"
	s.send(queue, last)
	got := s.receive(queue, len(bodies)+1)
	s.equal("the messages of "+queue, sorted(bodiesOf(got)), sorted(append(slices.Clip(bodies), last)))
	var acks []object
	for _, d := range got {
		acks = append(acks, ack(d))
	}
	s.commit(acks...)
	return got
}
