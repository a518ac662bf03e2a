package interop

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/need"
	"stompgate/internal/testkit/realbroker"
)

// jmsProgram runs a Java source with the broker's own client. The sources are written for that of ActiveMQ 5.
func jmsProgram(t *testing.T, broker *realbroker.Broker, name string, args ...string) *exec.Cmd {
	java := need.Program(t, "java", "default-jre-headless")
	need.Program(t, "javac", "default-jdk-headless") // java runs a source file only where the compiler is installed
	source, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	imports := map[realbroker.Kind][]string{
		realbroker.ActiveMQ6: {"import javax.", "import jakarta."},
		realbroker.Artemis:   {"import org.apache.activemq.", "import org.apache.activemq.artemis.jms.client."},
	}
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(strings.NewReplacer(imports[broker.Kind]...).Replace(string(source))), 0o600); err != nil {
		t.Fatal(err)
	}
	return command(t, java, append([]string{"-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-cp", broker.Kind.Libraries(), path, broker.OpenWireURL()}, args...)...)
}

func testJMS(t *testing.T, gateway *gatewaytest.Gateway, broker *realbroker.Broker) {
	// As a TextMessage an emoji would make getText throw, since ActiveMQ 5.17's client reads only Java's modified UTF-8.
	withEmoji := "BytesMessage"
	if broker.Kind == realbroker.Artemis {
		withEmoji = "TextMessage"
	}
	const note = "a:b é"
	cases := []struct{ contentType, body, jmsType string }{
		{"text/plain", "hello", "TextMessage"},
		{"text/plain; charset=utf-8", "€123 é", "TextMessage"},
		{"application/json", `{"order":42}`, "TextMessage"},
		{"application/octet-stream", "A\x00B\xff\xfe", "BytesMessage"},
		{"application/octet-stream", "hello", "BytesMessage"},
		{"text/plain", "\xff\xfe", "BytesMessage"},
		{"text/plain", "A\x00B", "BytesMessage"},
		{"text/plain", "ok 😀", withEmoji},
		// Artemis keeps one of this size in a file of its own.
		{"text/plain", strings.Repeat("é", 60_000), "TextMessage"},
	}
	var want []string
	for i, c := range cases {
		gateway.Post(t, fmt.Sprint("/v1/queues/to-java/messages?correlation_id=", i), c.body,
			"Content-Type", c.contentType, "Message-Header-Note", note).Want(t, http.StatusOK)
		want = append(want, c.jmsType+","+base64.StdEncoding.EncodeToString([]byte(c.body))+","+base64.StdEncoding.EncodeToString([]byte(note)))
	}

	stdout, _ := run(t, jmsProgram(t, broker, "JmsPeer.java", "to-java", "from-java", strconv.Itoa(len(cases))))
	if want := strings.Join(want, "\n") + "\n"; stdout != want {
		t.Errorf("Java read:\n%.2000s\nwant:\n%.2000s", stdout, want)
	}
	answers := take(t, gateway, "from-java", len(cases)+1)
	// A batch need not be in order. The correlation ids are single digits, and Java's own message has none.
	slices.SortFunc(answers, func(a, b gatewaytest.Delivery) int { return strings.Compare(a.CorrelationID, b.CorrelationID) })
	if own := answers[0]; own.Text() != "from Java 😀" {
		t.Errorf("Java's own text arrived as %q", own.Text())
	}
	for i, d := range answers[1:] {
		if d.CorrelationID != strconv.Itoa(i) || d.Text() != cases[i].body || d.Headers["note"] != note {
			t.Errorf("Java's answer %s arrived as %.80q, %q; want %.80q", d.CorrelationID, d.Text(), d.Headers, cases[i].body)
		}
	}
	testJMSCopies(t, gateway, broker)
}

// testJMSCopies has Java read what the gateway made of its text, its bytes, and the bodies that STOMP cannot show.
func testJMSCopies(t *testing.T, gateway *gatewaytest.Gateway, broker *realbroker.Broker) {
	for _, d := range lease(t, gateway, "from-java.kinds", 6) {
		answer := transact(t, gateway.Client, ackOperation(d), gatewaytest.Object{"op": "send", "queue": "copies", "copy": d.ID})
		kind := d.Headers["note"]
		if isCarried := kind == "text" || kind == "bytes"; d.BodyUnavailable == isCarried {
			t.Errorf("the %s has the body %q, and body_unavailable is %t", kind, d.Text(), d.BodyUnavailable)
		} else if isCarried {
			answer.Want(t, http.StatusOK)
		} else {
			answer.Problem(t, http.StatusUnprocessableEntity, "unsupported")
		}
	}
	stdout, _ := run(t, jmsProgram(t, broker, "JmsPeer.java", "copies", "unread", "2"))
	for kind, jmsType := range map[string]string{"text": "TextMessage", "bytes": "BytesMessage"} {
		if want := jmsType + "," + base64.StdEncoding.EncodeToString([]byte("é 😀")) + "," + base64.StdEncoding.EncodeToString([]byte(kind)); !strings.Contains(stdout, want) {
			t.Errorf("Java read the copies as:\n%swant: %s", stdout, want)
		}
	}
}
