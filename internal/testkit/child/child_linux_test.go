package child_test

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"stompgate/internal/testkit/child"
)

// The test binary plays the parent too. Its child holds the pipe, which therefore ends only when both have gone.
func TestChildDiesWithItsParent(t *testing.T) {
	const role = "CHILD_TEST_IS_PARENT"
	if os.Getenv(role) != "" {
		sleeper := exec.Command("sh", "-c", "echo started; exec sleep 120")
		sleeper.Stdout = os.Stdout
		running, err := child.Start(sleeper)
		if err != nil {
			t.Fatal(err)
		}
		_ = running.Wait()
		return
	}

	readEnd, writeEnd, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer readEnd.Close()
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env, cmd.Stdout = append(os.Environ(), role+"=1"), writeEnd
	parent, err := child.Start(cmd)
	writeEnd.Close()
	if err != nil {
		t.Fatal(err)
	}
	defer parent.Kill()

	_ = readEnd.SetReadDeadline(time.Now().Add(time.Minute))
	output := bufio.NewReader(readEnd)
	if line, err := output.ReadString('\n'); line != "started\n" {
		t.Fatalf("the child printed %q, %v", line, err)
	}
	parent.Kill()
	if _, err := io.ReadAll(output); err != nil {
		t.Errorf("the child outlived its parent: %v", err)
	}
}
