package stomp

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	readBufferBytes = 16 << 10
	// firstBodyBytes is the most that a content-length can make us allocate before its bytes arrive, or unasked.
	firstBodyBytes = 256 << 10
	// keptScratchBytes keeps one frame of huge headers from enlarging a connection for life.
	keptScratchBytes = 4 << 10
	longestCommand   = len(Unsubscribe)
)

// Limits bound the frames that a Reader accepts. A zero field takes its default.
type Limits struct {
	// MaxHeaders defaults to 1,024.
	MaxHeaders int
	// MaxHeaderBytes covers all header lines of a frame, as they are on the wire. It defaults to 1 MiB.
	MaxHeaderBytes int
	// MaxBodyBytes defaults to 128 MiB.
	MaxBodyBytes int
}

// Reader decodes frames from a stream. It is for one goroutine, and of no use after an error.
type Reader struct {
	// Lenient accepts what real brokers send, since refusing one message would block its queue: \r is decoded on 1.1
	// too, unknown escapes stay literal, NUL and invalid UTF-8 pass, and a header with no name is skipped.
	Lenient bool
	// Divert, if set, is asked before more of a long body is kept. If it returns a writer, the body goes there instead.
	Divert func(f *Frame, bytes int) io.Writer
	// MessageBegins, if set, is called as soon as the next frame is known to be a MESSAGE.
	MessageBegins func()

	in      *bufio.Reader
	limits  Limits
	version Version
	scratch []byte
	started bool
	// counting is set while a body is being read by its content-length.
	counting bool
}

// NewReader returns a Reader that follows STOMP 1.2 until told otherwise.
func NewReader(r io.Reader, l Limits) *Reader {
	return &Reader{in: bufio.NewReaderSize(r, readBufferBytes), version: V12, limits: Limits{
		MaxHeaders:     cmp.Or(l.MaxHeaders, 1024),
		MaxHeaderBytes: cmp.Or(l.MaxHeaderBytes, 1<<20),
		MaxBodyBytes:   cmp.Or(l.MaxBodyBytes, 128<<20),
	}}
}

// SetVersion sets the version of the frames that follow.
func (r *Reader) SetVersion(v Version) { r.version = v }

// Read skips heart-beats and returns the next frame, which is the caller's to keep.
// A stream that ends between frames gives io.EOF, and one that ends inside a frame io.ErrUnexpectedEOF.
func (r *Reader) Read() (*Frame, error) {
	if err := r.skipLineEnds(); err != nil {
		return nil, err
	}
	f, err := r.readFrame()
	if errors.Is(err, io.EOF) {
		return nil, io.ErrUnexpectedEOF
	}
	return f, err
}

func (r *Reader) skipLineEnds() error {
	for {
		c, err := r.in.ReadByte()
		if err != nil {
			return err
		}
		if c != '\n' && c != '\r' {
			return r.in.UnreadByte()
		}
	}
}

func (r *Reader) readFrame() (*Frame, error) {
	head, err := r.readCommand(r.scratch[:0])
	if err != nil {
		return nil, err
	}
	if r.MessageBegins != nil && string(head) == Message {
		r.MessageBegins()
	}
	commandLen := len(head)
	crlf := r.version != V11 || isHandshake(string(head))
	head, count, err := r.readHeaderLines(head, crlf)
	if err != nil {
		return nil, err
	}
	if cap(head) <= keptScratchBytes {
		r.scratch = head
	}
	// One string backs the command and every header that has no escape.
	text := string(head)
	f := &Frame{Command: text[:commandLen]}
	if f.Headers, err = r.parseHeaders(text[commandLen:], count, !isHandshake(f.Command)); err != nil {
		return nil, err
	}
	if f.Body, err = r.readBody(f); err != nil {
		return nil, err
	}
	return f, nil
}

// readCommand stops at the first byte that no command has, so a peer of another protocol is found out at once.
func (r *Reader) readCommand(dst []byte) ([]byte, error) {
	for {
		c, err := r.in.ReadByte()
		if err != nil {
			return nil, err
		}
		if c >= 'A' && c <= 'Z' && len(dst) < longestCommand {
			dst = append(dst, c)
			continue
		}
		if c == '\r' {
			if c, err = r.in.ReadByte(); err != nil {
				return nil, err
			}
		}
		switch {
		case c == '\n' && isCommand(string(dst)):
			r.started = true
			return dst, nil
		case r.started:
			// Unquoted, because after a wrong content-length these bytes are part of a body.
			return nil, fmt.Errorf("%w: unknown command", ErrMalformed)
		default:
			return nil, fmt.Errorf("%w: the peer began with %q, which is no STOMP command", ErrMalformed, append(dst, c))
		}
	}
}

// readHeaderLines appends the lines before the empty one to dst, each ending in a bare line feed, and counts them.
func (r *Reader) readHeaderLines(dst []byte, crlf bool) ([]byte, int, error) {
	const emptyLineBytes = len("\r\n")
	count, wireBytes, lineStart := 0, 0, len(dst)
	for {
		chunk, err := r.in.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return nil, 0, err
		}
		wireBytes += len(chunk)
		if wireBytes-emptyLineBytes > r.limits.MaxHeaderBytes {
			return nil, 0, r.errHeaderBytes()
		}
		dst = append(dst, chunk...)
		if err != nil {
			continue
		}
		if end := len(dst) - 2; crlf && end >= lineStart && dst[end] == '\r' {
			dst = append(dst[:end], '\n')
		}
		if len(dst)-lineStart == 1 {
			return dst[:lineStart], count, nil
		}
		if wireBytes > r.limits.MaxHeaderBytes {
			return nil, 0, r.errHeaderBytes()
		}
		if count++; count > r.limits.MaxHeaders {
			return nil, 0, fmt.Errorf("%w: more than %d headers", ErrTooLarge, r.limits.MaxHeaders)
		}
		lineStart = len(dst)
	}
}

func (r *Reader) errHeaderBytes() error {
	return fmt.Errorf("%w: more than %d bytes of headers", ErrTooLarge, r.limits.MaxHeaderBytes)
}

func (r *Reader) parseHeaders(lines string, count int, escaped bool) (Headers, error) {
	if count == 0 {
		return nil, nil
	}
	if !r.Lenient && strings.IndexByte(lines, 0) >= 0 {
		return nil, fmt.Errorf("%w: a header has a NUL", ErrMalformed)
	}
	if !r.Lenient && !utf8.ValidString(lines) {
		return nil, fmt.Errorf("%w: a header is not UTF-8", ErrMalformed)
	}
	escaped = escaped && strings.IndexByte(lines, '\\') >= 0
	headers := make(Headers, 0, count)
	for number := 1; lines != ""; number++ {
		end := strings.IndexByte(lines, '\n')
		line := lines[:end]
		lines = lines[end+1:]
		colon := strings.IndexByte(line, ':')
		if colon <= 0 && r.Lenient {
			continue
		}
		if colon <= 0 {
			return nil, fmt.Errorf("%w: header line %d is not name:value", ErrMalformed, number)
		}
		h := Header{line[:colon], line[colon+1:]}
		if escaped {
			var nameOK, valueOK bool
			h.Name, nameOK = r.unescape(h.Name)
			h.Value, valueOK = r.unescape(h.Value)
			if !nameOK || !valueOK {
				return nil, fmt.Errorf("%w: header line %d has an escape that STOMP %s does not define",
					ErrMalformed, number, r.version)
			}
		}
		headers = append(headers, h)
	}
	return headers, nil
}

var unescapeOf = [256]byte{'n': '\n', 'r': '\r', 'c': ':', '\\': '\\'}

func (r *Reader) unescape(s string) (string, bool) {
	at := strings.IndexByte(s, '\\')
	if at < 0 {
		return s, true
	}
	var out strings.Builder
	out.Grow(len(s))
	for ; at >= 0; at = strings.IndexByte(s, '\\') {
		out.WriteString(s[:at])
		s = s[at+1:]
		var c byte
		if s != "" {
			c = unescapeOf[s[0]]
		}
		switch {
		case !r.Lenient && (c == 0 || c == '\r' && r.version == V11):
			return "", false
		case c == 0:
			out.WriteByte('\\')
		default:
			out.WriteByte(c)
			s = s[1:]
		}
	}
	out.WriteString(s)
	return out.String(), true
}

func (r *Reader) readBody(f *Frame) (body []byte, err error) {
	if length, counted := f.Headers.Lookup(contentLength); counted {
		r.counting = true
		body, err = r.readCountedBody(f, length)
		r.counting = false
	} else {
		body, err = r.readBodyToNUL(f)
	}
	if len(body) > 0 && !r.Lenient && !carriesBody(f.Command) {
		return nil, fmt.Errorf("%w: %s cannot have a body", ErrMalformed, f.Command)
	}
	return body, err
}

func (r *Reader) readCountedBody(f *Frame, length string) ([]byte, error) {
	parsed, err := strconv.ParseUint(length, 10, strconv.IntSize-1)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return nil, fmt.Errorf("%w: content-length is not a count of bytes", ErrMalformed)
	}
	size := int(parsed)
	if err != nil || size > r.limits.MaxBodyBytes {
		return nil, r.errBodyBytes()
	}
	if elsewhere := r.divert(f, size, size); elsewhere != nil {
		if _, err := io.CopyN(elsewhere, r.in, int64(size)); err != nil {
			return nil, err
		}
		size = 0
	}
	var body []byte
	for len(body) < size {
		grown := make([]byte, min(size, max(firstBodyBytes, 4*len(body))))
		if _, err := io.ReadFull(r.in, grown[copy(grown, body):]); err != nil {
			return nil, err
		}
		body = grown
	}
	end, err := r.in.ReadByte()
	if err != nil {
		return nil, err
	}
	if end != 0 {
		return nil, fmt.Errorf("%w: no NUL after the %d bytes of content-length", ErrMalformed, parsed)
	}
	return body, nil
}

func (r *Reader) readBodyToNUL(f *Frame) ([]byte, error) {
	var body []byte
	var elsewhere io.Writer
	for size := 0; ; {
		chunk, err := r.in.ReadSlice(0)
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return nil, err
		}
		chunk = bytes.TrimSuffix(chunk, []byte{0})
		if size += len(chunk); size > r.limits.MaxBodyBytes {
			return nil, r.errBodyBytes()
		}
		if body = append(body, chunk...); elsewhere == nil {
			elsewhere = r.divert(f, size, len(chunk))
		}
		if elsewhere != nil {
			_, _ = elsewhere.Write(body) // the frame is read to its end in any case
			body = nil
		}
		if err == nil {
			return body, nil
		}
	}
}

func (r *Reader) divert(f *Frame, size, more int) io.Writer {
	if size <= firstBodyBytes || r.Divert == nil {
		return nil
	}
	return r.Divert(f, more)
}

func (r *Reader) errBodyBytes() error {
	return fmt.Errorf("%w: a body of more than %d bytes", ErrTooLarge, r.limits.MaxBodyBytes)
}
