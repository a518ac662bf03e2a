package docs

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	amqp "github.com/rabbitmq/amqp091-go"

	"stompgate/api"
	"stompgate/internal/testkit/realbroker"
)

func TestPages(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var requests []string
	finished := 0
	for name, given := range followed {
		t.Run(strings.TrimPrefix(name, "docs/"), func(t *testing.T) {
			t.Parallel()
			r := newReader(t)
			r.paste("what "+name+" takes as given", given)
			made := r.follow(readPage(t, name))
			mu.Lock()
			defer mu.Unlock()
			requests = append(requests, made...)
			if finished++; finished == len(followed) {
				wantEveryRoute(t, requests)
			}
		})
	}
}

func wantEveryRoute(t *testing.T, requests []string) {
	spec, err := openapi3.NewLoader().LoadFromData(api.Spec)
	if err != nil {
		t.Fatal(err)
	}
	for path, item := range spec.Paths.Map() {
		// A subscription is read as a queue is, and one example shows that.
		if !strings.HasPrefix(path, "/v1/") || strings.Contains(path, "/subscriptions/{name}/") {
			continue
		}
		for method := range item.Operations() {
			route := regexp.MustCompile("^" + method + " " + regexp.MustCompile(`{\w+}`).ReplaceAllString(path, "[^/]+") + "$")
			if !slices.ContainsFunc(requests, route.MatchString) {
				t.Errorf("no page of the manual calls %s %s", method, path)
			}
		}
	}
}

var guaranteeRow = regexp.MustCompile("(?m)^\\| `([a-z-]+)` \\| ([^|]+) \\| (?:`([^`]+)` )?\\|")

func TestTheREADMEsFlagsGiveTheirGuarantees(t *testing.T) {
	t.Parallel()
	rows := guaranteeRow.FindAllStringSubmatch(readFile(t, "README.md"), -1)
	if len(rows) == 0 {
		t.Fatal("the README has no table of guarantees")
	}
	for _, row := range rows {
		want, broker, flags := row[1], row[2], row[3]
		t.Run(broker, func(t *testing.T) {
			t.Parallel()
			r := newReader(t)
			if strings.HasPrefix(broker, "Artemis") {
				r.stompBroker = realbroker.Artemis
			}
			r.paste("the README's table", "stompgate "+flags)
			var got struct{ Guarantee string }
			if r.client().Get(t, "/v1/broker").Want(t, http.StatusOK).Decode(t, &got); got.Guarantee != want {
				t.Errorf("%q gives %s, want %s", flags, got.Guarantee, want)
			}
		})
	}
}

// Here another service has declared the queue, and sends its order twice, as it would after losing a confirm.
func TestTheREADMEsWorkerInvoicesAnotherSendersOrderOnce(t *testing.T) {
	t.Parallel()
	_, section, _ := strings.Cut(readFile(t, "README.md"), "\n## Run a worker on your RabbitMQ\n")
	steps := parsePage("README.md", section).blocks
	if len(steps) < 2 {
		t.Fatal("the README does not say how to run a worker on RabbitMQ")
	}
	r := newReader(t)
	connection, err := amqp.Dial(r.ownAddress("amqp://user:password@host"))
	if err != nil {
		t.Fatal(err)
	}
	defer connection.Close()
	channel, err := connection.Channel()
	if err == nil {
		_, err = channel.QueueDeclare("trial.orders", true, false, false, false, amqp.Table{"x-queue-type": "quorum"})
	}
	if err == nil {
		err = channel.Confirm(false)
	}
	if err != nil {
		t.Fatal(err)
	}
	for range 2 {
		order := amqp.Publishing{MessageId: "order-7", DeliveryMode: amqp.Persistent, Body: []byte(`{"order":7}`)}
		confirm, err := channel.PublishWithDeferredConfirm("", "trial.orders", true, false, order)
		if err != nil || !confirm.Wait() {
			t.Fatalf("the broker did not take the order (%v)", err)
		}
	}

	var output strings.Builder
	for _, step := range steps {
		out, _ := r.paste("the README's worker", step.text)
		output.WriteString(out)
	}
	const want = `{"message_id":"..."}
		worker: committing exactly-once
		invoiced 2, rejected 0
		{"invoice":"INV-order-7","for":{"order":7}}
		{"invoice":"INV-...","for":{"order":42}}`
	if printed := output.String(); !matches(want, printed) {
		t.Errorf("the steps printed\n%s\nwant\n%s", printed, want)
	}
}
