package limits

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"testing"

	"stompgate/internal/testkit/need"
)

// usage is what the gateway's process holds.
type usage struct {
	// live is the heap that survives a collection, plus the stacks.
	live                   int
	resident, peakResident int
	goroutines             int
}

func (u usage) String() string {
	return fmt.Sprintf("%.1f MiB live, %d MiB resident (peak %d), %d goroutines", float64(u.live)/miB, u.resident/miB, u.peakResident/miB, u.goroutines)
}

// meter reads a gateway's usage from its profiles and from /proc.
type meter struct {
	profiles string
	pid      int
}

func (m meter) read(t *testing.T) usage {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", m.pid))
	if err != nil {
		need.Missing(t, "measuring memory needs Linux: %v", err)
	}
	m.profile(t, "heap?gc=1") // what a sync.Pool keeps outlives one collection
	heap := m.profile(t, "heap?gc=1&debug=1")
	return usage{
		live:         number(t, heap, `# HeapAlloc = (\d+)`) + number(t, heap, `# Stack = (\d+)`),
		resident:     number(t, status, `VmRSS:\s+(\d+)`) * kiB,
		peakResident: number(t, status, `VmHWM:\s+(\d+)`) * kiB,
		goroutines:   number(t, m.profile(t, "goroutine?debug=1"), `total (\d+)`),
	}
}

func (m meter) profile(t *testing.T, name string) []byte {
	t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + m.profiles + "/debug/pprof/" + name)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func number(t *testing.T, text []byte, pattern string) int {
	t.Helper()
	match := regexp.MustCompile(pattern).FindSubmatch(text)
	if match == nil {
		t.Fatalf("nothing matches %s", pattern)
	}
	n, err := strconv.Atoi(string(match[1]))
	if err != nil {
		t.Fatal(err)
	}
	return n
}
