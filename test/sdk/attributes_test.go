package sdk_test

import (
	"encoding/json"
	"net/http"
	"path/filepath"
	"reflect"
	"testing"

	"stompgate/internal/testkit/gatewaytest"
)

const lookUpScript = `
import { Message } from "./message.js";
const [delivery, ...names] = process.argv.slice(1);
const message = new Message(JSON.parse(delivery));
console.log(JSON.stringify(Object.fromEntries(names.map((name) => [name, message.get(name)]))));`

// looksAttributesUp compares the TypeScript example's Message with the gateway's own route.
func looksAttributesUp(t *testing.T, built worker) {
	gateway := gatewaytest.Start(t)
	names := []string{"state", "attempt", "key", "keys", "items", "missing", "constructor"}
	for _, body := range []string{`{"key":"value"}`, `{"state":"shadowed","keys":7,"key":null}`, `not JSON`} {
		gateway.Post(t, "/v1/queues/lookups/messages", body, "Content-Type", "application/json").Want(t, http.StatusOK)
		delivery := gateway.Post(t, "/v1/queues/lookups/receive?wait=30s", nil).Deliveries(t)[0]
		path := "/v1/deliveries/" + delivery.ID

		want := map[string]any{}
		for _, name := range names {
			if answer := gateway.Get(t, path+"/attributes/"+name); answer.Status == http.StatusOK {
				var value any
				answer.Decode(t, &value)
				want[name] = value
			}
		}
		command := []string{built[0], "--input-type=module", "--eval", lookUpScript, string(gateway.Get(t, path).Body)}
		var got map[string]any
		if err := json.Unmarshal([]byte(runIn(t, filepath.Dir(built[1]), append(command, names...)...)), &got); err != nil {
			t.Fatal(err)
		}
		if got["state"] != "RECEIVED" || !reflect.DeepEqual(got, want) {
			t.Errorf("on %s the example finds %v, and the gateway %v", body, got, want)
		}
	}
}
