package gateway

import (
	"strings"
	"testing"

	"stompgate/internal/testkit/tempfile"
)

func readPassword(t *testing.T, content string) (string, error) {
	t.Helper()
	var f flags
	f.Broker, f.BrokerPasswordFile = []string{"stomp://u@127.0.0.1"}, tempfile.Write(t, content)
	endpoints, err := f.endpoints()
	if err != nil {
		return "", err
	}
	return endpoints[0].Login.Password, nil
}

func TestAHugePasswordFileIsRefused(t *testing.T) {
	_, err := readPassword(t, strings.Repeat("x", 1<<20+1))
	if err == nil || !strings.Contains(err.Error(), "--broker-password-file") || !strings.Contains(err.Error(), "larger than 1 MiB") {
		t.Errorf("got %v, want the flag and the bound", err)
	}
}

func TestAPasswordFileFromPowerShellIsRead(t *testing.T) {
	if password, err := readPassword(t, "\xff\xfep\x00\xe9\x00\r\x00\n\x00"); password != "pé" {
		t.Errorf("got %q, %v", password, err)
	}
}

func TestBlankLinesMayFollowThePassword(t *testing.T) {
	if password, err := readPassword(t, "p \n  \n\n"); password != "p " {
		t.Errorf("got %q, %v", password, err)
	}
}
