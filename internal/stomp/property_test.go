package stomp

import (
	"bytes"
	"errors"
	"flag"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

// sameFrame ignores content-length, which belongs to the codec.
func sameFrame(a, b *Frame) bool {
	others := func(f *Frame) Headers {
		return slices.DeleteFunc(slices.Clone(f.Headers), func(h Header) bool { return h.Name == contentLength })
	}
	return a.Command == b.Command && bytes.Equal(a.Body, b.Body) && slices.Equal(others(a), others(b))
}

func frameGenerator(v Version) *rapid.Generator[*Frame] {
	awkward := []rune("\\\\::\nnrc é😀")
	if v == V12 {
		awkward = append(awkward, '\r')
	}
	letter := rapid.OneOf(rapid.RuneFrom(awkward), rapid.Rune().Filter(func(r rune) bool { return r != 0 && r != '\r' }))
	header := rapid.Custom(func(t *rapid.T) Header {
		return Header{rapid.StringOfN(letter, 1, 8, -1).Draw(t, "name"), rapid.StringOf(letter).Draw(t, "value")}
	})
	return rapid.Custom(func(t *rapid.T) *Frame {
		f := &Frame{
			Command: rapid.SampledFrom([]string{Send, Message, Error, Ack, Unsubscribe, Receipt}).Draw(t, "command"),
			Headers: rapid.SliceOfN(header, 0, 6).Draw(t, "headers"),
		}
		if carriesBody(f.Command) {
			f.Body = bytes.Repeat(rapid.SliceOf(rapid.Byte()).Draw(t, "body"), rapid.SampledFrom([]int{1, 1, 1, 2000}).Draw(t, "times"))
		}
		return f
	})
}

// The seed is fixed unless -rapid.seed gives another.
func TestFramesRoundTrip(t *testing.T) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		if err := seed.Set("1"); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		v := rapid.SampledFrom([]Version{V11, V12}).Draw(t, "version")
		sent := rapid.SliceOfN(frameGenerator(v), 1, 8).Draw(t, "frames")
		var wire []byte
		for _, f := range sent {
			var err error
			if wire, err = AppendFrame(wire, f, v); err != nil {
				t.Fatal(err)
			}
			wire = append(wire, strings.Repeat("\n", rapid.IntRange(0, 2).Draw(t, "heart-beats"))...)
		}
		var stream io.Reader = bytes.NewReader(wire)
		if rapid.Bool().Draw(t, "byte by byte") {
			stream = iotest.OneByteReader(stream)
		}
		r := NewReader(stream, Limits{})
		r.SetVersion(v)
		r.Lenient = rapid.Bool().Draw(t, "lenient")

		// All are read before any is compared, to show that a frame shares nothing with the next.
		var received []*Frame
		f, err := r.Read()
		for ; err == nil; f, err = r.Read() {
			received = append(received, f)
		}
		if !errors.Is(err, io.EOF) || !slices.EqualFunc(sent, received, sameFrame) {
			t.Fatalf("%d frames came, then %v; want the same %d", len(received), err, len(sent))
		}
		for _, h := range sent[0].Headers {
			line, _ := AppendFrame(nil, &Frame{Command: Ack, Headers: Headers{h}}, v)
			if want := len(line) - len("ACK\n:\n\n\x00"); EscapedLen(h.Name, v)+EscapedLen(h.Value, v) != want {
				t.Fatalf("EscapedLen of %q is not %d", h, want)
			}
		}
	})
}

// FuzzReader checks that any input keeps within the limits and reads the same however it is cut up, and that whatever
// the strict reader accepts can be passed on unchanged, as the embedded broker does.
func FuzzReader(f *testing.F) {
	for _, tc := range readable {
		f.Add(tc.wire, tc.version == V11, tc.lenient)
	}
	for wire := range malformed {
		f.Add(wire, true, false)
		f.Add(wire, false, true)
	}
	limits := Limits{MaxHeaders: 8, MaxHeaderBytes: 200, MaxBodyBytes: 100}
	f.Fuzz(func(t *testing.T, wire string, older, lenient bool) {
		v := V12
		if older {
			v = V11
		}
		whole, pieces := readerOf(wire, v, lenient, limits), NewReader(iotest.OneByteReader(strings.NewReader(wire)), limits)
		pieces.SetVersion(v)
		pieces.Lenient = lenient
		for {
			got, err := whole.Read()
			again, againErr := pieces.Read()
			if err != nil || againErr != nil {
				known := slices.ContainsFunc([]error{io.EOF, io.ErrUnexpectedEOF, ErrMalformed, ErrTooLarge},
					func(kind error) bool { return errors.Is(err, kind) && errors.Is(againErr, kind) })
				if !known {
					t.Fatalf("whole: %v; in pieces: %v", err, againErr)
				}
				return
			}
			if !sameFrame(got, again) || len(got.Headers) > limits.MaxHeaders || len(got.Body) > limits.MaxBodyBytes {
				t.Fatalf("whole: %q; in pieces: %q", got, again)
			}
			if !lenient && !isHandshake(got.Command) {
				checkPassesOn(t, got)
			}
		}
	})
}

func checkPassesOn(t *testing.T, f *Frame) {
	t.Helper()
	for _, v := range []Version{V11, V12} {
		wire, err := AppendServerFrame(nil, f, v)
		if err != nil {
			t.Fatalf("%q on %s: %v", f, v, err)
		}
		if back, err := readerOf(string(wire), v, false, Limits{}).Read(); err != nil || !sameFrame(f, back) {
			t.Fatalf("%q came back on %s as %q, %v", f, v, back, err)
		}
	}
}
