package linkproxy

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// Frame is a STOMP frame as it crossed the proxy.
type Frame struct {
	// Link numbers its connection, from 1 in the order accepted.
	Link int
	// FromClient is false for what the broker sent.
	FromClient bool
	Command    string
	// Headers keeps the first of each name, still escaped.
	Headers map[string]string
	Body    []byte
}

// Match chooses frames. It runs under the proxy's lock, so it may count, but must not call the proxy.
type Match func(Frame) bool

// Command matches the frames with that command.
func Command(command string) Match {
	return func(f Frame) bool { return f.Command == command }
}

// Nth matches the n-th frame that match does, counting from 1.
func Nth(n int, match Match) Match {
	return func(f Frame) bool {
		if !match(f) {
			return false
		}
		n--
		return n == 0
	}
}

// readFrame returns the next frame and its exact bytes. A heart-beat has no Command.
// It shares no code with the gateway's parser, so that the two cannot share a mistake.
func readFrame(r *bufio.Reader) (Frame, []byte, error) {
	var raw []byte
	readLine := func() (string, error) {
		line, err := r.ReadString('\n')
		raw = append(raw, line...)
		return strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r"), err
	}

	command, err := readLine()
	if err != nil || command == "" {
		return Frame{}, raw, err
	}
	frame := Frame{Command: command, Headers: map[string]string{}}
	for {
		line, err := readLine()
		if err != nil {
			return Frame{}, nil, err
		}
		if line == "" {
			break
		}
		name, value, _ := strings.Cut(line, ":")
		if _, repeated := frame.Headers[name]; !repeated {
			frame.Headers[name] = value
		}
	}

	bodyStart := len(raw)
	if declared, ok := frame.Headers["content-length"]; ok {
		length, err := strconv.ParseUint(declared, 10, 30)
		if err != nil {
			return Frame{}, nil, fmt.Errorf("content-length: %w", err)
		}
		raw = append(raw, make([]byte, length)...)
		if _, err := io.ReadFull(r, raw[bodyStart:]); err != nil {
			return Frame{}, nil, err
		}
	}
	rest, err := r.ReadBytes(0)
	if err != nil {
		return Frame{}, nil, err
	}
	raw = append(raw, rest...)
	frame.Body = raw[bodyStart : len(raw)-1]
	return frame, raw, nil
}
