package receiving

import (
	"bytes"
	"io"
	"net/http"
	"strconv"
	"strings"
)

// A large body is written in short everywhere but on the wire: "m~5000" is "m" and 5,000 tildes. So a comparison
// still covers every byte, and the race detector does not watch megabytes of JSON being parsed.
const filler = "~"

// padded makes each body longer by size bytes.
func padded(size int, bodies ...string) []string {
	long := make([]string, len(bodies))
	for i, body := range bodies {
		long[i] = body + filler + strconv.Itoa(size)
	}
	return long
}

func expand(body string) []byte {
	label, digits, _ := strings.Cut(body, filler)
	size, _ := strconv.Atoi(digits) // no digits, no padding
	return append([]byte(label), bytes.Repeat([]byte(filler), size)...)
}

func shorten(text []byte) []byte {
	var short []byte
	for {
		start := bytes.Index(text, []byte(filler))
		if start < 0 {
			return append(short, text...)
		}
		rest := bytes.TrimLeft(text[start:], filler)
		short = append(short, text[:start]...)
		short = append(short, filler+strconv.Itoa(len(text)-start-len(rest))...)
		text = rest
	}
}

// shortening shortens the bodies in the answer of a receive.
type shortening struct{ http.RoundTripper }

func (s shortening) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := s.RoundTripper.RoundTrip(req)
	if err != nil || !strings.HasSuffix(req.URL.Path, "/receive") {
		return resp, err
	}
	defer resp.Body.Close()
	whole, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil, err
	}
	resp.Body = io.NopCloser(bytes.NewReader(shorten(whole)))
	return resp, nil
}
