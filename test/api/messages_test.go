package api

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"stompgate/internal/testkit/gatewaytest"
)

const exactJSON = `{"id":9007199254740993,"p":1.10,"s":"<&>"}`

func TestBodiesComeBackByteForByte(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		g := on.start(t)
		q := newQueue()
		var everyByte []byte
		for b := range 256 {
			everyByte = append(everyByte, byte(b))
		}
		for _, body := range []string{"A\x00B", "\xff\xfe", "€123", "", "\n\r\n", "\x00", exactJSON, "a b&c=d%zz", "\ufeff\u2028😀", string(everyByte)} {
			// The text types matter: ActiveMQ can carry those as strings, which would mend invalid UTF-8.
			for _, contentType := range []string{"text/plain", "application/x-www-form-urlencoded"} {
				g.post(q.path("messages"), body, "Content-Type", contentType).Want(t, http.StatusOK)
				d := g.receive(q)
				wantBody(t, d, body)
				wantEqual(t, "the content type", d.ContentType, contentType)
				wantEqual(t, "the raw body", string(g.get(of(d, "body")).Want(t, http.StatusOK).Body), body)
				g.ack(d)
			}

			encoded := base64.StdEncoding.EncodeToString([]byte(body))
			g.wantCommitted(g.run(object{"op": "send", "queue": q.name(), "body": encoded, "encoding": "base64"}))
			raw := g.post(q.path("next?wait=60s"), nil).Want(t, http.StatusOK)
			wantEqual(t, "the body from next", string(raw.Body), body)
			g.ack(delivery{ID: raw.Header.Get("Delivery-Id")})
		}
	})
}

func wantBody(t *testing.T, d delivery, body string) {
	t.Helper()
	encoding := "base64"
	if utf8.ValidString(body) {
		encoding = "utf8"
	}
	wantEqual(t, "the body and its encoding", []string{d.Text(), d.Encoding}, []string{body, encoding})
}

func TestJSONValuesKeepTheirBytes(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		g := on.startKeepingOrder(t)
		q := newQueue()
		values := []string{exactJSON, `{ "b" : 1,  "a":[ ] }`, `null`, `"\u00e9"`, `1e400`, `false`}
		for _, value := range values {
			g.wantCommitted(g.post("/v1/transactions", fmt.Sprintf(`{"commit":true,"operations":[{"op":"send","queue":%q,"json":%s}]}`, q.name(), value)))
		}
		received := g.consume(q, len(values))
		on.wantOrder(t, "the bodies", bodies(received), values)
		wantEqual(t, "the content type", received[0].ContentType, "application/json")
	})
}

var awkwardHeaders = map[string]string{
	"colon": "a:b", "path": `C:\new`, "escape": `\c`, "lines": "one\ntwo", "empty": "", "accent": "é",
	"spaces": " padded ", "MixedCase": "kept", "na:me": `\`, "plain": "value",
}

func TestHeadersRoundTripAndCanBeForwarded(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		g := on.start(t)
		q, headers := newQueue(), awkwardHeaders
		for range 2 {
			g.wantCommitted(g.run(object{"op": "send", "queue": q.name(), "body": "M", "content_type": "text/plain", "ttl": "10m", "headers": headers}))
			first := g.receive(q)
			wantEqual(t, "the headers", first.Headers, awkwardHeaders)

			// A redelivery is where brokers add headers of their own.
			g.post(of(first, "nack"), nil).Want(t, http.StatusOK)
			again := g.receive(q)
			wantEqual(t, "the headers of a redelivery", again.Headers, awkwardHeaders)
			g.post(of(again, "nack?requeue=false"), nil).Want(t, http.StatusOK)
			headers = again.Headers
		}
		g.wantCommitted(g.run(object{"op": "send", "queue": q.name(), "body": "M", "headers": g.receive(q.deadLetters()).Headers}))
	})
}

func TestCarriageReturnInAHeader(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		g := on.start(t)
		q, headers := newQueue(), map[string]string{"lines": "one\r\ntwo\r"}
		answer := g.run(object{"op": "send", "queue": q.name(), "body": "M", "headers": headers})
		if on.version == "1.1" && !on.artemis() {
			// STOMP 1.1 has no escape for it.
			wantMention(t, answer.Problem(t, http.StatusBadRequest, "invalid_header").Detail, "lines")
			return
		}
		g.wantCommitted(answer)
		wantEqual(t, "the headers", g.receive(q).Headers, headers)
	})
}

func TestHeadersThatAreRefused(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		g := on.start(t)
		q, bystander := g.leased("somebody else's")
		for _, name := range []string{"ack", "subscription", "destination", "transaction", "receipt", "content-length", "persistent", "CC"} {
			inJSON := g.run(object{"op": "send", "queue": q.name(), "body": "M", "headers": object{name: "1"}})
			wantMention(t, inJSON.Problem(t, http.StatusBadRequest, "invalid_header").Detail, name)
			raw := g.post(q.path("messages"), "M", "Message-Header-"+name, "1")
			wantMention(t, raw.Problem(t, http.StatusBadRequest, "invalid_header").Detail, name)
		}
		for _, headers := range []object{{"number": 1}, {"nul": "a\x00b"}, {"a\x00b": "nul"}, {"": "no name"}} {
			g.run(object{"op": "send", "queue": q.name(), "body": "M", "headers": headers}).Problem(t, http.StatusBadRequest, "invalid_header")
		}
		g.post(q.path("messages"), "M", "Message-Header-Latin", "caf\xe9").Problem(t, http.StatusBadRequest, "invalid_header")
		g.ack(bystander)
		g.wantContents(q)
	})
}

func TestMessageProperties(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		g := on.start(t)
		q := newQueue()
		sent := g.post(q.path("messages?message_id=order:42&correlation_id=c%2F1&reply_to=replies&priority=7&ttl=10m"), "M",
			"Content-Type", "text/csv; charset=utf-8", "Message-Header-X-Tenant", "Acme")
		wantEqual(t, "the message's id", sent.MessageID(t, http.StatusOK), "order:42")
		original := g.receive(q)
		want := []any{"M", "order:42", "c/1", "replies", new(7), "text/csv; charset=utf-8", map[string]string{"x-tenant": "Acme"}}
		wantEqual(t, "the properties", properties(original), want)

		g.wantCommitted(g.run(object{"op": "send", "queue": q.name(), "copy": original.ID}))
		wantEqual(t, "the properties of a copy", properties(g.receive(q)), want)

		g.wantCommitted(g.run(ackOp(original), object{
			"op": "send", "queue": q.name(), "copy": original.ID, "message_id": "new", "priority": 0, "headers": object{"other": "header"},
		}))
		lowest := new(0)
		if on.amqp() {
			lowest = nil // the client library cannot write it, and RabbitMQ takes none for 0
		}
		wantEqual(t, "the properties of a changed copy", properties(g.receive(q)),
			[]any{"M", "new", "c/1", "replies", lowest, "text/csv; charset=utf-8", map[string]string{"other": "header"}})
		g.run(object{"op": "send", "queue": q.name(), "copy": original.ID}).Want(t, http.StatusGone)
	})
}

func properties(d delivery) []any {
	return []any{d.Text(), d.MessageID, d.CorrelationID, d.ReplyTo, d.Priority, d.ContentType, d.Headers}
}

func TestTTLCountsFromTheCommit(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		const short, long = time.Second, time.Hour
		g, proxy := on.startProxied(t)
		q, tx := newQueue(), g.begin()
		g.post(q.path("messages?ttl="+short.String()), "sent at once").Want(t, http.StatusOK)
		g.post(q.path("messages?ttl="+long.String()+"&"+tx.query()), "committed later").Want(t, http.StatusAccepted)
		// Asking whether it has expired yet would take the message. Sleeping too long changes nothing.
		time.Sleep(short + 500*time.Millisecond)
		wantEqual(t, "the sends before the commit", len(proxy.Frames(sendOf("committed later"))), 0)
		asked := time.Now()
		g.wantCommitted(g.commit(tx))
		answered := time.Now()
		wantEqual(t, "the first message that is left", g.receive(q).Text(), "committed later")

		// A TTL short enough to watch could end before the receive, so this one is read from the frame.
		sends := proxy.Frames(sendOf("committed later"))
		wantEqual(t, "the sends written", len(sends), 1)
		headers, life := sends[0].Headers, fmt.Sprint(long.Milliseconds())
		if on.amqp() {
			wantEqual(t, "the sends with all their time to live", len(proxy.Frames(propertyOf(life))), 1)
		} else if !on.activeMQ() && !on.artemis() {
			wantEqual(t, "the milliseconds to live", headers["expiration"], life)
		}
		if on.kind.IsActiveMQ() || on.artemis() {
			expires, err := strconv.ParseInt(headers["expires"], 10, 64)
			if from := expires - long.Milliseconds(); err != nil || from < asked.UnixMilli() || from > answered.UnixMilli() {
				t.Errorf("it expires at %q, which is not %v from the commit, between %d and %d", headers["expires"], long, asked.UnixMilli(), answered.UnixMilli())
			}
		}
	})
}

func TestOneNameIsOneQueue(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		g := on.startKeepingOrder(t)
		a, b := uniqueName("a"), uniqueName("b")
		accepted := []string{a, b, a + ".b", a + ":b_c", strings.ToUpper(a), a + strings.Repeat("x", 200-len(a))}
		for _, name := range accepted {
			g.send(queue(name), name)
		}
		for name, character := range map[string]string{
			a + "/b": "/", a + "%2Fb": "%", a + "," + b: ",", a + ".*": "*", a + ".>": ">", a + ".#": "#", a + "?x=1": "?", a + " ": " ", a + "é": "é",
		} {
			answer := g.post(queue(url.PathEscape(name)).path("messages"), name)
			if answer.Status == http.StatusOK {
				accepted = append(accepted, name)
				continue
			}
			wantMention(t, answer.Problem(t, http.StatusBadRequest, "invalid_name").Detail, character)
			g.post(queue(url.PathEscape(name)).path("receive"), nil).Problem(t, http.StatusBadRequest, "invalid_name")
		}
		for _, name := range accepted {
			q := queue(url.PathEscape(name))
			g.send(q, "the end")
			received := g.consume(q, 2)
			on.wantOrder(t, "the contents of "+name, bodies(received), []string{name, "the end"})
			wantEqual(t, "the queue's name", received[0].Queue, name)
		}
	})
}

func TestNamesThatAreRefused(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		g := on.start(t)
		for _, name := range []string{".", "..", "a\nb", "a\x00b", strings.Repeat("x", 201), strings.Repeat("x", 247) + ".dlq"} {
			for _, field := range []string{"queue", "topic"} {
				g.run(object{"op": "send", field: name, "body": "M"}).Problem(t, http.StatusBadRequest, "invalid_name")
			}
		}
		name := uniqueName("longest")
		longest := queue(name + strings.Repeat("x", 246-len(name)) + ".dlq")
		g.wantContents(longest)
	})
}

func (on target) hasGroups() bool { return on.activeMQ() || on.artemis() }

func groupOp(to source, group, body string) object {
	return object{"op": "send", "queue": to.name(), "group": group, "body": body}
}

func TestAGroupIsCarriedOrRefused(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		g := on.start(t)
		var broker struct{ Features []string }
		g.get("/v1/broker").Want(t, http.StatusOK).Decode(t, &broker)
		wantEqual(t, "whether groups are a feature", slices.Contains(broker.Features, "groups"), on.hasGroups())
		_, input := g.leased("input")
		q := newQueue()
		if !on.hasGroups() {
			g.post(q.path("messages?group=a"), "M").Problem(t, http.StatusUnprocessableEntity, "unsupported")
			wantBlame(t, g.run(ackOp(input), sendOp(q, "M"), groupOp(q, "a", "M")).Problem(t, http.StatusUnprocessableEntity, "unsupported"), 2)
			g.wantState(input, "RECEIVED", false)
			g.wantContents(q)
			return
		}
		for _, group := range []string{"", "a\x00b", strings.Repeat("g", 256)} {
			wantMention(t, g.run(groupOp(q, group, "M")).Problem(t, http.StatusBadRequest, "invalid_request").Detail, "group")
		}
		const group = "a:b\nJMSXGroupSeq:-1 é"
		raw := q.path("messages?group=" + url.QueryEscape(group))
		key := uniqueName("key")
		g.post(raw, "raw", "Idempotency-Key", key).Want(t, http.StatusOK)
		g.post(raw+"2", "raw", "Idempotency-Key", key).Problem(t, http.StatusConflict, "idempotency_conflict")
		g.wantCommitted(g.run(groupOp(q, group, "operation"), object{"op": "send", "queue": q.name(), "group": group, "copy": input.ID}))
		want := []string{"raw", "operation", "input"}
		if on.ledger() && !on.artemis() { // which cannot be looked at
			g.post(raw+"&delay=1ms", "from the outbox").Want(t, http.StatusOK)
			want = append(want, "from the outbox")
			g.awaitLength(q, len(want))
		}
		first := g.receive(q, "max=10", "lease=5m")
		if on.artemis() { // where a group that waits holds up whatever is behind it
			wantEqual(t, "what comes during the lease", len(g.post(q.path("receive?max=10&wait=1s"), nil).Deliveries(t)), 0)
		} else {
			// It was sent last, so it can only pass the others if they all wait for the lease on the first.
			g.send(q, "in no group")
			wantEqual(t, "what comes during the lease", g.receive(q, "max=10", "lease=5m").Text(), "in no group")
		}
		g.ack(first)
		wantEqual(t, "the group, in order", bodies(append([]delivery{first}, g.consume(q, len(want)-1)...)), want)
	})
}

func (g *gate) awaitLength(q source, n int) {
	g.t.Helper()
	gatewaytest.Eventually(g.t, "the messages are in the queue", func() bool {
		var look struct{ Messages []object }
		g.get(q.path("messages?max=10")).Want(g.t, http.StatusOK).Decode(g.t, &look)
		return len(look.Messages) == n
	})
}

func TestWhatIsAnAddressOnActiveMQIsAQueueElsewhere(t *testing.T) {
	where(t, func(on target) bool { return on.latest() && (on.embedded() || on.rabbitMQ()) }, func(t *testing.T, on target) {
		g := on.start(t)
		for _, scheme := range []string{"topic://", "temp-queue://"} {
			name := scheme + uniqueName("queue")
			g.wantCommitted(g.run(object{"op": "send", "queue": name, "reply_to": name, "body": "M"}))
			d := g.receive(queue(url.PathEscape(name)))
			wantEqual(t, "its queue and its reply_to", []string{d.Queue, d.ReplyTo}, []string{name, name})
			g.ack(d)
		}
	})
}

func TestACloudEventKeepsItsAttributes(t *testing.T) {
	everywhere(t, func(t *testing.T, on target) {
		g, q := on.start(t), newQueue()
		g.post(q.path("messages"), exactJSON, "Content-Type", "application/json", "ce-specversion", "1.0", "ce-id", "42", "CE-Type", "order.placed",
			"ce-source", "/shop?a=b+c", "ce-subject", "Euro%20%e2%82%ac%0A100%25").Want(t, http.StatusOK)
		raw := g.post(q.path("next?wait=60s"), nil).Want(t, http.StatusOK)
		wantEqual(t, "the data", string(raw.Body), exactJSON)
		for name, want := range map[string]string{
			"Content-Type": "application/json", "Ce-Specversion": "1.0", "Ce-Id": "42", "Ce-Type": "order.placed",
			"Ce-Source": "/shop?a=b+c", "Ce-Subject": "Euro %E2%82%AC%0A100%25", "Omitted-Headers": "",
		} {
			wantEqual(t, name, raw.Header.Get(name), want)
		}
		wantEqual(t, "the headers", g.look(delivery{ID: raw.Header.Get("Delivery-Id")}).Headers, map[string]string{
			"ce-specversion": "1.0", "ce-id": "42", "ce-type": "order.placed", "ce-source": "/shop?a=b+c", "ce-subject": "Euro €\n100%",
		})
	})
}
