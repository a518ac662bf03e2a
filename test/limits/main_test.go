package limits

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"stompgate/internal/testkit/gatewaytest"
)

const (
	kiB = 1 << 10
	miB = 1 << 20
	giB = 1 << 30
)

type object = gatewaytest.Object

func TestMain(m *testing.M) { gatewaytest.Main(m) }

func bodiesOf(size int) func(int) []byte {
	body := bytes.Repeat([]byte{'.'}, size)
	return func(int) []byte { return body }
}

// socket is an HTTP client that does only what the test says, when it says so.
type socket struct{ net.Conn }

// connect opens a socket and writes text to it.
func connect(t *testing.T, gateway *gatewaytest.Process, text string) socket {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(gateway.URL, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	if _, err := io.WriteString(conn, text); err != nil {
		t.Fatal(err)
	}
	return socket{conn}
}

func postHead(path, lengthHeader string) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: 127.0.0.1\r\n%s\r\n\r\n", path, lengthHeader)
}

// status waits for the answer, and returns 0 if the connection ends without one.
func (s socket) status() int {
	_ = s.SetReadDeadline(time.Now().Add(gatewaytest.Patience))
	response, err := http.ReadResponse(bufio.NewReaderSize(s, 256), nil)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}
