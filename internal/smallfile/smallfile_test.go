package smallfile_test

import (
	"strings"
	"testing"

	"stompgate/internal/smallfile"
	"stompgate/internal/testkit/tempfile"
)

func TestTheBoundIsExact(t *testing.T) {
	full := strings.Repeat("x", 1<<20)
	if content, err := smallfile.Read(tempfile.Write(t, full), 1); err != nil || string(content) != full {
		t.Errorf("a file at the bound gave %d bytes, %v", len(content), err)
	}
	if _, err := smallfile.Read(tempfile.Write(t, full+"x"), 1); err == nil || !strings.HasSuffix(err.Error(), "is larger than 1 MiB") {
		t.Errorf("a file past the bound gave %v", err)
	}
}

func TestTextIsTheSameHoweverItWasSaved(t *testing.T) {
	for _, saved := range []string{"é\nb", "é\r\nb", "é\rb", "\ufeffé\r\ufeffb", "\xff\xfe\xe9\x00\r\x00\n\x00b\x00", "\xfe\xff\x00\xe9\x00\n\x00b"} {
		if text, err := smallfile.ReadText(tempfile.Write(t, saved), 1); err != nil || string(text) != "é\nb" {
			t.Errorf("%q gave %q, %v", saved, text, err)
		}
	}
}
