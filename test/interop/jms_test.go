package interop

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/need"
)

// activeMQClassPath is where Debian's activemq package has the JMS client.
const activeMQClassPath = "/usr/share/activemq/lib/*"

func testJMS(t *testing.T, gateway *gatewaytest.Gateway, openWireURL string) {
	java := need.Program(t, "java", "default-jre-headless")
	need.Program(t, "javac", "default-jdk-headless") // java runs a source file only where the compiler is installed

	const note = "a:b é"
	cases := []struct{ contentType, body, jmsType string }{
		{"text/plain", "hello", "TextMessage"},
		{"text/plain; charset=utf-8", "€123 é", "TextMessage"},
		{"application/json", `{"order":42}`, "TextMessage"},
		{"application/octet-stream", "A\x00B\xff\xfe", "BytesMessage"},
		{"application/octet-stream", "hello", "BytesMessage"},
		{"text/plain", "\xff\xfe", "BytesMessage"},
		// As a TextMessage it would make getText throw, since ActiveMQ 5.17's client reads only Java's modified UTF-8.
		{"text/plain", "ok 😀", "BytesMessage"},
	}
	var want []string
	for i, c := range cases {
		gateway.Post(t, fmt.Sprint("/v1/queues/to-java/messages?correlation_id=", i), c.body,
			"Content-Type", c.contentType, "Message-Header-Note", note).Want(t, http.StatusOK)
		want = append(want, c.jmsType+","+base64.StdEncoding.EncodeToString([]byte(c.body))+","+base64.StdEncoding.EncodeToString([]byte(note)))
	}

	stdout, _ := run(t, command(t, java, "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-cp", activeMQClassPath,
		"testdata/JmsPeer.java", openWireURL, "to-java", "from-java", strconv.Itoa(len(cases))))
	if want := strings.Join(want, "\n") + "\n"; stdout != want {
		t.Errorf("Java read:\n%swant:\n%s", stdout, want)
	}
	answers := take(t, gateway, "from-java", len(cases)+1)
	if last := answers[len(cases)]; last.Text() != "from Java 😀" {
		t.Errorf("Java's own text arrived as %q", last.Text())
	}
	for i, d := range answers[:len(cases)] {
		if d.CorrelationID != strconv.Itoa(i) || d.Text() != cases[i].body || d.Headers["note"] != note {
			t.Errorf("Java's answer %s arrived as %q, %q; want %q", d.CorrelationID, d.Text(), d.Headers, cases[i].body)
		}
	}
}
