package httpapi

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/url"
	"testing"
	"unicode/utf8"

	"stompgate/internal/failure"
	"stompgate/internal/txn"
)

const byteOrderMark = "\ufeff"

// lenientOperation is an operation as encoding/json reads it.
type lenientOperation struct {
	Op, Delivery, Reason, Queue, Topic, Body, Encoding, Copy string
	Requeue                                                  *bool
	Priority                                                 *float64
	JSON                                                     json.RawMessage
	Headers                                                  map[string]string
	MessageID                                                string `json:"message_id"`
}

// Whatever the decoder accepts, encoding/json must read in the same way. Whatever it refuses is the client's fault.
func FuzzDecodeRequest(f *testing.F) {
	for _, test := range goodOperations {
		f.Add([]byte(test.request))
	}
	for request := range badRequests {
		f.Add([]byte(request))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := decodeRequest(bytes.Clone(data), beginFields|commitFields, testBounds())
		if err != nil {
			if status := kindOf(failure.CodeOf(err)).status; status != 400 && status != 413 {
				t.Fatalf("refused with %d: %v", status, err)
			}
			return
		}
		var want struct {
			ID         string
			Commit     bool
			Operations []lenientOperation
		}
		if data = bytes.TrimPrefix(data, []byte(byteOrderMark)); len(bytes.Trim(data, " \t\r\n")) > 0 {
			if err := json.Unmarshal(data, &want); err != nil {
				t.Fatalf("accepted what encoding/json refuses: %v", err)
			}
		}
		if got.id != want.ID || got.commit != want.Commit || len(got.operations) != len(want.Operations) {
			t.Fatalf("got %+v, want %+v", got, want)
		}
		for i, op := range got.operations {
			if !sameOperation(op, want.Operations[i]) {
				t.Fatalf("operation %d: got %+v, want %+v", i, op, want.Operations[i])
			}
		}
	})
}

func sameOperation(got txn.Operation, want lenientOperation) bool {
	body := append([]byte(want.Body), want.JSON...)
	if want.Encoding == "base64" {
		body, _ = base64.StdEncoding.DecodeString(want.Body)
	}
	headers := map[string]string{}
	for _, h := range got.Message.Headers {
		headers[h.Name] = h.Value
	}
	return string(got.Kind) == want.Op && got.Delivery == want.Delivery && got.Reason == want.Reason &&
		got.To.Name == want.Queue+want.Topic && got.Copy == want.Copy && got.Message.ID == want.MessageID &&
		got.Reject == (want.Requeue != nil && !*want.Requeue) &&
		got.Message.HasPriority == (want.Priority != nil) && (want.Priority == nil || float64(got.Message.Priority) == *want.Priority) &&
		bytes.Equal(got.Message.Body, body) && maps.Equal(headers, want.Headers)
}

// A payload goes to the broker unparsed, so the scanner alone stands between it and a consumer's parser.
func FuzzScannerKnowsValidJSON(f *testing.F) {
	for _, seed := range []string{`{"a":[1,-0.5e+7,true,null,"\u00e9\n"]}`, `-`, `1.`, `1 2`, `"\u+123"`, `[,]`, `{"a" 1}`, `truex`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) > deepestNesting {
			t.Skip("the two differ in how deep they go")
		}
		s := newScanner(data)
		s.value()
		s.end()
		if valid := utf8.Valid(data) && json.Valid(bytes.TrimPrefix(data, []byte(byteOrderMark))); valid != (s.err == nil) {
			t.Fatalf("encoding/json says valid=%v, but the scanner says %v", valid, s.err)
		}
	})
}

func FuzzBodySurvivesEncoding(f *testing.F) {
	for _, seed := range []string{"", "A\x00B", "\xff\xfe", "€123", "<&>\u2028\x7f", "12345678\"1234567\\123456\x1f\r\n\t"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		encoded := append(appendBody([]byte(`{"id":""`), body), '}')
		var got struct{ Body, Encoding string }
		if err := json.Unmarshal(encoded, &got); err != nil {
			t.Fatal(err)
		}
		back := []byte(got.Body)
		if got.Encoding == "base64" {
			back, _ = base64.StdEncoding.DecodeString(got.Body)
		}
		// A line break would split a server-sent event.
		if !bytes.Equal(back, body) || utf8.Valid(body) != (got.Encoding == "utf8") || bytes.ContainsAny(encoded, "\r\n") {
			t.Fatalf("%q became %s", body, encoded)
		}
	})
}

func FuzzQueryDropsNothing(f *testing.F) {
	for _, seed := range []string{"transaction=t&ttl=1", "transaction=t;x", "transaction=t%zz", "ttl=1&ttl=2", "reply%5Fto=a+b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		var q query
		if q.parse(raw, sendRoute.query) != nil {
			return
		}
		want, err := url.ParseQuery(raw)
		if err != nil {
			t.Fatalf("accepted what net/url refuses: %v", err)
		}
		for name, values := range want {
			if len(values) != 1 || values[0] == "" || q.text(name) != values[0] {
				t.Fatalf("%q is %q, but was read as %q", name, values, q.text(name))
			}
		}
	})
}
