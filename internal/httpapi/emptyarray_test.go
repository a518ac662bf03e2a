package httpapi

import (
	"net/http"
	"testing"
)

// PHP's json_encode writes an empty map as [].

func TestAnEmptyArrayIsNoHeaders(t *testing.T) {
	g := startGateway(t)
	commit := func(send string) reply {
		return g.post("/v1/transactions", `{"commit":true,"operations":[{"op":"send","queue":"out",`+send+`}]}`)
	}
	g.post("/v1/queues/in/messages", "m", "Message-Header-A", "1").want(200)
	original := g.post("/v1/queues/in/receive?wait=30s", "").want(200).field("deliveries", "id")
	for send, want := range map[string]string{
		`"body":"m","headers":[]`:                  "map[]",
		`"copy":"` + original + `"`:                "map[a:1]",
		`"copy":"` + original + `","headers":{}`:   "map[]",
		`"copy":"` + original + `","headers": [ ]`: "map[]",
	} {
		commit(send).want(200)
		g.post("/v1/queues/out/receive?wait=30s", "").wantField("m", "deliveries", "body").wantField(want, "deliveries", "headers")
	}
	for _, headers := range []string{`["a: 1"]`, `[[]]`} {
		commit(`"body":"m","headers":`+headers).want(400).wantField("invalid_request", "code")
	}
}

func TestAnEmptyArrayIsNoBody(t *testing.T) {
	g := startGateway(t)
	for _, body := range []string{"[]", "\ufeff[ ]\r\n"} {
		for settle, state := range map[string]string{"/ack": "ACK", "/nack?requeue=false": "REJECTED"} {
			g.post("/v1/queues/q/messages", "m").want(200)
			delivery := "/v1/deliveries/" + g.post("/v1/queues/q/receive?wait=30s", body).want(200).field("deliveries", "id")
			g.post(delivery+settle, "[1]").want(400)
			g.post(delivery+settle, body).want(200)
			g.do(http.MethodGet, delivery, "").wantField(state, "state")
		}
		transaction := "/v1/transactions/" + g.post("/v1/transactions", body).want(201).field("id")
		g.post(transaction+"/commit", body+"[]").want(400)
		g.post(transaction+"/commit", body).want(200).wantField("COMMITTED", "state")
	}
}
