package httpapi

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"math"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"

	"stompgate/internal/auth"
	"stompgate/internal/message"
)

// The limits that flags set are tied to the spec in package gateway.

// specParameter finds a query parameter of an operation.
func specParameter(t *testing.T, spec *openapi3.T, operationID, name string) *openapi3.Parameter {
	t.Helper()
	for _, path := range spec.Paths.Map() {
		for _, operation := range path.Operations() {
			if p := operation.Parameters.GetByInAndName("query", name); p != nil && operation.OperationID == operationID {
				return p
			}
		}
	}
	t.Fatalf("the spec has no parameter %q in %s", name, operationID)
	return nil
}

// durationIn reads the duration that follows lead in a description.
func durationIn(t *testing.T, description, lead string) time.Duration {
	t.Helper()
	_, text, _ := strings.Cut(description, lead)
	d, err := time.ParseDuration(regexp.MustCompile(`^\w*`).FindString(text))
	if err != nil {
		t.Fatalf("no duration after %q in %q", lead, description)
	}
	return d
}

func TestRangesAreTheSpecs(t *testing.T) {
	spec := loadSpec(t)
	schemas, parameters := spec.Components.Schemas, spec.Components.Parameters
	rangeOf := func(schema *openapi3.SchemaRef) intRange {
		return intRange{int(*schema.Value.Min), int(*cmp.Or(schema.Value.Max, new(float64(math.MaxInt32))))}
	}
	for name, pair := range map[string]struct{ code, spec any }{
		"priority in a query": {priorityRange, rangeOf(parameters["Priority"].Value.Schema)},
		"priority in a send":  {priorityRange, rangeOf(schemas["SendOperation"].Value.Properties["priority"])},
		"a move's max":        {moveRange, rangeOf(specParameter(t, spec, "move", "max").Schema)},
		"operation_count":     {countRange, rangeOf(schemas["CommitRequest"].Value.Properties["operation_count"])},
		"the shortest ttl":    {ttlRange.least, durationIn(t, parameters["Ttl"].Value.Description, "at least ")},
		"the longest ttl":     {ttlRange.most, durationIn(t, parameters["Ttl"].Value.Description, "at most ")},
		"Idempotency-Key":     {uint64(longestKey), *parameters["IdempotencyKey"].Value.Schema.Value.MaxLength},
	} {
		if pair.code != pair.spec {
			t.Errorf("%s: the code has %v, and the spec %v", name, pair.code, pair.spec)
		}
	}
	g := startGateway(t)
	for route, parameter := range map[string]string{"POST /v1/queues/q/receive": "Max", "GET /v1/queues/q/stream": "MaxUnsettled"} {
		method, path, _ := strings.Cut(route, " ")
		want := intRange{rangeOf(parameters[parameter].Value.Schema).least, g.Bounds.Receive}.String()
		if detail := g.do(method, path+"?max=-1", "").want(400).field("detail"); !strings.Contains(detail, want) {
			t.Errorf("%s: got %q, want %s", route, detail, want)
		}
	}
}

func TestDefaultsAreTheSpecs(t *testing.T) {
	spec, bounds := loadSpec(t), testBounds()
	everyone, _ := auth.None().Authenticate(nil)
	receive, err := (&call{api: &API{Config: Config{Bounds: *bounds}}, who: everyone}).receiveRequest(message.Source{Queue: "q"})
	if err != nil {
		t.Fatal(err)
	}
	begin, err := decodeRequest(nil, beginFields, bounds)
	if err != nil {
		t.Fatal(err)
	}
	defaultOf := func(name string) string {
		return fmt.Sprint(spec.Components.Parameters[name].Value.Schema.Value.Default)
	}
	for name, pair := range map[string]struct{ code, spec any }{
		"a receive's max": {strconv.Itoa(receive.Max), defaultOf("Max")},
		"a stream's max":  {strconv.Itoa(receive.Max), defaultOf("MaxUnsettled")},
		"wait":            {receive.Wait, durationIn(t, defaultOf("Wait"), "")},
		"lease":           {receive.Lease, durationIn(t, defaultOf("Lease"), "")},
		"a move's max":    {float64(defaultMove), specParameter(t, spec, "move", "max").Schema.Value.Default},
		"timeout":         {begin.timeout, durationIn(t, spec.Components.Schemas["TransactionRequest"].Value.Description, "which is ")},
	} {
		if pair.code != pair.spec {
			t.Errorf("%s: the code has %v, and the spec %v", name, pair.code, pair.spec)
		}
	}
}

func TestALeftOutBooleanActsAsTheSpecsDefault(t *testing.T) {
	spec, g := loadSpec(t), startGateway(t)
	for name, route := range map[string]struct{ operationID, method, path string }{
		"requeue": {"nack", http.MethodPost, "/v1/deliveries/{delivery}/nack"},
		"release": {"abortTransaction", http.MethodDelete, "/v1/transactions/{transaction}"},
	} {
		// stateAfter is the state in which the route leaves a new delivery.
		stateAfter := func(query string) string {
			tx, receive := g.post("/v1/transactions", "").want(201).field("id"), "/receive?wait=30s"
			if name == "release" {
				receive += "&transaction=" + tx
			}
			queue := "/v1/queues/" + rand.Text()
			g.post(queue+"/messages", "m").want(200)
			id := g.post(queue+receive, "").want(200).field("deliveries", "id")
			g.do(route.method, strings.NewReplacer("{delivery}", id, "{transaction}", tx).Replace(route.path)+query, "").want(200)
			return g.do(http.MethodGet, "/v1/deliveries/"+id, "").want(200).field("state")
		}
		states := map[any]string{true: stateAfter("?" + name + "=true"), false: stateAfter("?" + name + "=false")}
		fallback := specParameter(t, spec, route.operationID, name).Schema.Value.Default
		if got := stateAfter(""); got != states[fallback] || states[true] == states[false] {
			t.Errorf("without %s the delivery is %s; with it, %v; the spec's default is %v", name, got, states, fallback)
		}
	}
}
