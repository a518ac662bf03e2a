package receiving

import (
	"bufio"
	"fmt"
	"io"
	"os/exec"
	"strconv"

	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/need"
)

var activeMQDeadLetters = queueNamed("ActiveMQ.DLQ")

// java is ActiveMQ's own JMS client. Tests take turns with one, since it is slow to start.
type java struct {
	commands io.Writer
	answers  *bufio.Scanner
	errors   *gatewaytest.Output
}

func (s *scene) startJava() *java {
	s.Helper()
	program := need.Program(s.T, "java", "default-jre-headless")
	need.Program(s.T, "javac", "default-jdk-headless") // java runs a source file only where the compiler is installed
	cmd := exec.CommandContext(s.Context(), program, "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-cp", "/usr/share/activemq/lib/*",
		"testdata/JmsClient.java", s.broker.OpenWireURL(), strconv.FormatInt(patience.Milliseconds(), 10))
	commands, err := cmd.StdinPipe()
	s.must(err)
	answers, err := cmd.StdoutPipe()
	s.must(err)
	j := &java{commands: commands, answers: bufio.NewScanner(answers), errors: &gatewaytest.Output{}}
	cmd.Stderr = j.errors
	s.must(cmd.Start())
	s.Cleanup(func() { _ = cmd.Wait() }) // the end of the test's context has killed it
	return j
}

func (j *java) ask(s *scene, words ...any) string {
	s.Helper()
	fmt.Fprintln(j.commands, words...)
	if !j.answers.Scan() {
		s.Fatalf("the JMS client has ended:\n%s", j.errors)
	}
	return j.answers.Text()
}

// queueWith makes a queue with one message of a JMS type.
func (j *java) queueWith(s *scene, jmsType string, persistent bool) source {
	s.Helper()
	q := s.queue()
	wantEqual(s.T, "the JMS client's answer", j.ask(s, "send", q.name, jmsType, persistent), "sent")
	return q
}

// wantIn checks that the message that queueWith put in origin is now in q, with its type and content.
func (j *java) wantIn(s *scene, q, origin source, jmsType string) {
	s.Helper()
	want := jmsType + " order-42"
	if jmsType == "BytesMessage" {
		want = "BytesMessage of 0 bytes"
	}
	wantEqual(s.T, "what Java reads in "+q.name, j.ask(s, "read", q.name, origin.name), want)
}
