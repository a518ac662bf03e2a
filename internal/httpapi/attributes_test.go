package httpapi

import (
	"testing"

	"stompgate/internal/failure"
	"stompgate/internal/message"
	"stompgate/internal/session"
)

func TestAttribute(t *testing.T) {
	for _, test := range []struct{ body, name, want string }{
		{`{"key":"value"}`, "state", `"RECEIVED"`},
		{`{"key":"value"}`, "key", `"value"`},
		{`{"key":"value"}`, "keys", `["key"]`},
		{`{"key":"value"}`, "items", `[["key","value"]]`},
		{`{"key":"value"}`, "body", `"{\"key\":\"value\"}"`},
		{`{"key":"value"}`, "Key", string(failure.AttributeNotFound)},
		{`{"state":"mine"}`, "state", `"RECEIVED"`},
		{`{"priority":"high"}`, "priority", `"high"`}, // this delivery has none of its own
		{`{"keys":null}`, "keys", `null`},
		{"\ufeff{\"\\u006e\": 9007199254740993 }", "n", `9007199254740993`},
		{`{"b":1.10,"a":{"b":"<&>"},"b":2}`, "b", `2`},
		{`{"b":1.10,"a":{"b":"<&>"},"b":2}`, "items", `[["b",2],["a",{"b":"<&>"}]]`},
		{`{}`, "keys", `[]`},
		{`{"a":1} junk`, "a", string(failure.AttributeNotFound)},
		{`[1]`, "keys", string(failure.AttributeNotFound)},
		{"\xff", "encoding", `"base64"`},
	} {
		d := session.Delivery{State: "RECEIVED", HasBody: true, Message: message.Message{Body: []byte(test.body)}}
		value, err := attribute(d, test.name)
		if got := string(value) + string(failure.CodeOf(err)); got != test.want {
			t.Errorf("%s of %s: got %s, want %s", test.name, test.body, got, test.want)
		}
	}
}

func TestAttributeOfASettledDeliveryDoesNotDenyWhatItsBodyHad(t *testing.T) {
	d := session.Delivery{State: "ACK"}
	if value, err := attribute(d, "state"); string(value) != `"ACK"` {
		t.Errorf("state: got %s, %v", value, err)
	}
	if _, err := attribute(d, "key"); failure.CodeOf(err) != failure.BodyGone {
		t.Errorf("key: got %v", err)
	}
}
