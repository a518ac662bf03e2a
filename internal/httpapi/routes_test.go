package httpapi

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"stompgate/internal/message"
)

func TestANameInThePathIsDecodedExactlyOnce(t *testing.T) {
	g := startGateway(t)
	for inPath, name := range map[string]string{
		"a%2Fb": "a/b", "a%252Fb": "a%2Fb", "a%2F%2525": "a/%25", "a+b": "a+b", "a%3Ab": "a:b", "%C3%A9": "é", "a,b": "a,b",
	} {
		g.post("/v1/transactions", `{"commit":true,"operations":[{"op":"send","body":"","queue":`+strconv.Quote(name)+`}]}`).want(200)
		g.post("/v1/queues/"+inPath+"/receive?wait=30s", "").want(200).wantField(name, "deliveries", "queue")
	}
}

func TestWrongPathsAndMethodsAreProblems(t *testing.T) {
	g := startGateway(t)
	g.post("/v1/queues/a/b/messages", "x").want(404).wantField("not_found", "code")
	g.post("/v1/queues//messages", "x").want(400).wantField("invalid_name", "code")
	g.do("BREW", "/v1/nothing", "").want(404)
	for path, allow := range map[string]string{"/v1/queues/a%2Fb/receive": "POST", "/v1/transactions/t": "GET, DELETE, HEAD"} {
		if got := g.do(http.MethodPut, path, "").want(405).header.Get("Allow"); got != allow {
			t.Errorf("%s allows %q, want %q", path, got, allow)
		}
	}
}

// A script that ignores any of these refusals must not be able to commit the rest of its work.
func TestEveryRefusedAdditionStopsAPlainCommit(t *testing.T) {
	g := startGateway(t)
	for name, refused := range map[string]func(id string) reply{
		"bad parameter": func(id string) reply { return g.post("/v1/queues/q/messages?x=%zz&transaction="+id, "") },
		"too large": func(id string) reply {
			return g.dial(postHead("/v1/queues/q/messages?transaction="+id, 1<<30)).reply()
		},
		"bad header": func(id string) reply {
			return g.post("/v1/queues/q/messages?transaction="+id, "", "Message-Header-Ack", "x")
		},
		"no such route":    func(id string) reply { return g.post("/v1/queues/q/message?transaction="+id, "") },
		"wrong method":     func(id string) reply { return g.do(http.MethodGet, "/v1/deliveries/d/ack?transaction="+id, "") },
		"empty delivery":   func(id string) reply { return g.post("/v1/deliveries//ack?transaction="+id, "") },
		"unknown delivery": func(id string) reply { return g.post("/v1/deliveries/null/nack?transaction="+id, "") },
		"misspelt route":   func(id string) reply { return g.post("/v1/transactions/"+id+"/operation", `{"operations":[]}`) },
		"bad JSON":         func(id string) reply { return g.post("/v1/transactions/"+id+"/operations", "{") },
	} {
		id := g.post("/v1/transactions", "").want(201).field("id")
		if answer := refused(id); answer.status < 400 {
			t.Fatalf("%s was not refused: %s", name, answer.body)
		}
		if answer := g.post("/v1/transactions/"+id+"/commit", ""); answer.field("code") != "transaction_incomplete" {
			t.Errorf("%s: the commit answered %s", name, answer.body)
		}
		g.post("/v1/transactions/"+id+"/commit", `{"operation_count":0}`).want(200)
	}
}

func TestARefusedCommitsOperationsAreStillOwed(t *testing.T) {
	g := startGateway(t)
	const good = `{"operations":[{"op":"send","queue":"q","body":"m"}]}`
	for name, refused := range map[string]func(commit string) reply{
		"too large":     func(commit string) reply { return g.dial(postHead(commit, 1<<30)).reply() },
		"bad query":     func(commit string) reply { return g.post(commit+"?x=1", good) },
		"bad operation": func(commit string) reply { return g.post(commit, `{"operations":[{"op":"send"}]}`) },
		"misspelt":      func(commit string) reply { return g.post(commit, `{'ops':[{'op':'send'}]}`) },
		"UTF-16": func(commit string) reply {
			return g.post(commit, "\xff\xfe"+strings.Join(strings.Split(good, ""), "\x00"))
		},
	} {
		commit := "/v1/transactions/" + g.post("/v1/transactions", "").want(201).field("id") + "/commit"
		refused(commit).wantField("OPEN", "transaction", "state")
		if answer := g.post(commit, ""); answer.field("code") != "transaction_incomplete" {
			t.Errorf("%s: a bare commit answered %s", name, answer.body)
		}
		g.post(commit, good).want(200)
	}
}

func TestARefusedReceiveOrCommitLeavesATransactionAsItWas(t *testing.T) {
	g := startGateway(t)
	g.post("/v1/transactions", `{"id":"t"}`).want(201)
	g.post("/v1/queues/q/receive?transaction=t&max=0", "").want(400).wantField("OPEN", "transaction", "state")
	g.post("/v1/transactions/t/commit", "{").want(400).wantField("OPEN", "transaction", "state")
	g.post("/v1/transactions/t/commit", `{"operation_count":"0"}`).want(400)
	g.post("/v1/transactions/t/commit", "").want(200)
}

func TestABodyThatWouldBeIgnoredIsRefused(t *testing.T) {
	g := startGateway(t)
	g.post("/v1/queues/q/messages", "m").want(200)
	delivery := "/v1/deliveries/" + g.post("/v1/queues/q/receive?wait=30s", "{}").want(200).field("deliveries", "id")
	for _, body := range []string{"transaction=t", `{"transaction":"t"}`, strings.Repeat("x", 100)} {
		g.post(delivery+"/ack", body).want(400).wantField("this route takes no request body; give transaction in the query", "detail")
	}
	g.do(http.MethodGet, delivery, "").wantField("RECEIVED", "state")
}

func TestHeadersThatWouldBeMisreadAreRefused(t *testing.T) {
	g := startGateway(t)
	for _, headers := range [][]string{
		{"Message-Header-A", "1", "Message-Header-a", "2"},
		{"Message-Header-", "1"},
		{"Idempotency-Key", ""},
		{"Idempotency-Key", "a", "Idempotency-Key", "b"},
		{"Content-Encoding", "gzip"},
	} {
		g.post("/v1/queues/q/messages", "m", headers...).want(400).wantField("invalid_header", "code")
	}
}

func TestAKeyCanStandInForATransactionsID(t *testing.T) {
	g := startGateway(t)
	id := g.post("/v1/transactions", "", "Idempotency-Key", "k").want(201).field("id")
	g.post("/v1/transactions", "", "Idempotency-Key", "k").want(200).wantField(id, "id")
	g.post("/v1/transactions", `{"commit":true}`, "Idempotency-Key", "k").want(409)
	g.post("/v1/transactions/"+id+"/commit", "").want(200)
}

func TestOnlyTheSameRequestIsARepeat(t *testing.T) {
	stamps := 0
	g := startGateway(t, func(a *API) {
		a.Stamp = func(_ context.Context, m *message.Message) { // as a trace does, it differs on each try
			stamps++
			m.Headers = append(m.Headers, message.Header{Name: "stamp", Value: strconv.Itoa(stamps)})
		}
	})
	send := func(path, body string, headers ...string) reply {
		return g.post("/v1/"+path, body, append(headers, "Idempotency-Key", "k")...)
	}
	const path = "queues/q/messages?priority=1&reply_to=r"
	id := send(path, "m", "Message-Header-A", "bc").want(200).field("message_id")
	send("queues/q/messages?reply_to=%72&priority=1", "m", "Message-Header-A", "bc", "User-Agent", "other").want(200).wantField(id, "message_id")

	send(path, "n", "Message-Header-A", "bc").want(409)
	send(path, "m", "Message-Header-Ab", "c").want(409)
	send(path, "m", "Message-Header-A", "bc", "Content-Type", "text/plain").want(409)
	send("queues/q/messages?priority=1&correlation_id=r", "m", "Message-Header-A", "bc").want(409)
	send("topics/q/messages?priority=1&reply_to=r", "m", "Message-Header-A", "bc").want(409)
	g.post("/v1/queues/q/receive?wait=30s", "").wantField("1", "deliveries", "headers", "stamp")
}

func TestARawMessageCannotRunInABrowserOrForgeAHeader(t *testing.T) {
	g := startGateway(t)
	g.post("/v1/transactions", `{"commit":true,"operations":[{"op":"send","queue":"q","content_type":"text/html","body":"<script>",
		"correlation_id":"a\nSet-Cookie: x","headers":{"Kept":"é","kept":"twice","a b":"x","padded":" x","broken":"a\nb","empty":""}}]}`).want(200)
	next := g.post("/v1/queues/q/next?wait=30s", "").want(200)
	again := g.do(http.MethodGet, "/v1/deliveries/"+next.header.Get("Delivery-Id")+"/body", "").want(200)
	for _, answer := range []reply{next, again} {
		for name, want := range map[string]string{
			"Content-Type": "text/html", "X-Content-Type-Options": "nosniff", "Content-Security-Policy": "sandbox; default-src 'none'",
			"Message-Header-Kept": "é", "Omitted-Headers": "5", "Correlation-Id": "", "Set-Cookie": "",
		} {
			if got := answer.header.Get(name); got != want {
				t.Errorf("%s is %q, want %q", name, got, want)
			}
		}
		if answer.body != "<script>" || len(answer.header["Message-Header-Empty"]) != 1 {
			t.Errorf("got %q with %v", answer.body, answer.header)
		}
	}
}

func TestAMessageWithNoTypeIsNotSniffed(t *testing.T) {
	g := startGateway(t)
	g.post("/v1/queues/q/messages", "<html><script>").want(200)
	if got := g.post("/v1/queues/q/next?wait=30s", "").want(200).header.Get("Content-Type"); got != "application/octet-stream" {
		t.Errorf("its Content-Type is %q", got)
	}
}

func TestAnAnswerOfManyPiecesIsWhole(t *testing.T) {
	g := startGateway(t)
	const count = 6
	body := strings.Repeat(`a"é`, pieceBytes/4)
	for range count {
		g.post("/v1/queues/q/messages", body).want(200)
	}
	for received := 0; received < count; {
		var answer struct{ Deliveries []struct{ Body string } }
		if err := json.Unmarshal([]byte(g.post("/v1/queues/q/receive?max=6&wait=30s", "").want(200).body), &answer); err != nil || len(answer.Deliveries) == 0 {
			t.Fatalf("after %d messages: %v", received, err)
		}
		for _, d := range answer.Deliveries {
			if received++; d.Body != body {
				t.Fatalf("message %d has changed", received)
			}
		}
	}
}

func TestAPanicIsAProblemAndEndsTheRequest(t *testing.T) {
	g := startGateway(t, func(a *API) { a.Stamp = func(context.Context, *message.Message) { panic("a secret") } })
	if answer := g.post("/v1/queues/q/messages", "m").want(500); strings.Contains(answer.body, "secret") {
		t.Errorf("the cause reached the client: %s", answer.body)
	}
	eventually(t, "nothing is in flight", func() bool { return g.InFlight() == 0 })
}

func TestAnUnknownRouteSuggestsWhatWasMeant(t *testing.T) {
	for path, want := range map[string]string{
		"/v1/transactions/t/abort": "DELETE", "/v1/topics/events/receive": "subscriptions", "/v1/queues/a/b/receive": "%2F",
	} {
		if hint := routeHint(path); !strings.Contains(hint, want) {
			t.Errorf("%s gets the hint %q, want one with %q", path, hint, want)
		}
	}
}
