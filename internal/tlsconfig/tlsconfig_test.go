package tlsconfig

import (
	"crypto/x509"
	"log/slog"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"stompgate/internal/testkit/certs"
	"stompgate/internal/testkit/tempfile"
)

var quiet = slog.New(slog.DiscardHandler)

func TestAPairFollowsItsFilesButNotHalfARenewal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		authority := certs.NewAuthority(t)
		files, renewed := authority.Issue(t, "first"), authority.Issue(t, "second")
		pair, err := LoadKeyPair(files.CertFile, files.KeyFile, quiet)
		if err != nil {
			t.Fatal(err)
		}
		for _, step := range []struct{ from, to, want string }{
			{renewed.CertFile, files.CertFile, "first"},
			{renewed.KeyFile, files.KeyFile, "second"},
		} {
			if err := os.Rename(step.from, step.to); err != nil {
				t.Fatal(err)
			}
			time.Sleep(recheckInterval)
			if served, _ := Server(pair).GetCertificate(nil); served.Leaf.Subject.CommonName != step.want {
				t.Fatalf("it serves %s, not %s", served.Leaf.Subject, step.want)
			}
		}
	})
}

func TestWrongFilesAreNamed(t *testing.T) {
	authority := certs.NewAuthority(t)
	one, other := authority.Issue(t, "one"), authority.Issue(t, "other")
	_, mismatched := LoadKeyPair(one.CertFile, other.KeyFile, quiet)
	_, swapped := LoadKeyPair(one.KeyFile, one.CertFile, quiet)
	_, missing := LoadKeyPair(one.CertFile+".absent", one.KeyFile, quiet)
	_, keyAsCA := Client(one.KeyFile, nil)
	for cause, err := range map[string]error{"does not match": mismatched, "switched": swapped, ".absent": missing, "no certificate": keyAsCA} {
		if err == nil || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), ".pem") {
			t.Errorf("want the file and %q, got %v", cause, err)
		}
	}
}

func TestACAFileSavedOnWindowsIsRead(t *testing.T) {
	authority := certs.NewAuthority(t)
	content, err := os.ReadFile(authority.File)
	if err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(authority.File, []byte("\ufeff"+strings.ReplaceAll(string(content), "\n", "\r\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	config, err := Client(authority.File, nil)
	if err != nil || !config.RootCAs.Equal(authority.Pool()) {
		t.Errorf("it does not trust exactly that authority: %v", err)
	}
}

func TestJoinedCAFilesAreReadWhole(t *testing.T) {
	var joined []byte
	want := x509.NewCertPool()
	for range 2 {
		content, err := os.ReadFile(certs.NewAuthority(t).File)
		if err != nil || !want.AppendCertsFromPEM(content) {
			t.Fatalf("no certificate to join: %v", err)
		}
		joined = append(append(joined, "\ufeff"...), content...)
	}
	config, err := Client(tempfile.Write(t, string(joined)), nil)
	if err != nil || !config.RootCAs.Equal(want) {
		t.Errorf("it does not trust both authorities: %v", err)
	}
}
