// Package features runs the Gherkin scenarios in this folder.
package features

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cucumber/godog"

	"stompgate/internal/testkit/gatewaytest"
)

func TestMain(m *testing.M) { gatewaytest.Main(m) }

func TestFeatures(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), gatewaytest.Patience)
	defer cancel()
	var report strings.Builder
	ran := 0
	status := godog.TestSuite{
		ScenarioInitializer: func(steps *godog.ScenarioContext) {
			ran++
			(&scenario{t: t}).define(steps)
		},
		Options: &godog.Options{Paths: []string{"."}, Format: "pretty", NoColors: true, Strict: true, Output: &report, DefaultContext: ctx},
	}.Run()
	t.Log(report.String())
	if status != 0 || ran == 0 {
		t.Errorf("%d scenarios ran, with status %d", ran, status)
	}
}

type scenario struct {
	t      *testing.T
	broker *recorder
	client client
}

func (s *scenario) define(steps *godog.ScenarioContext) {
	steps.Given(`^a recording broker whose queue "(.+)" holds the messages "(.+)" and "(.+)"$`, func(queue, first, second string) (err error) {
		s.broker, err = startRecorder("/queue/"+queue, first, second)
		return err
	})
	steps.Given(`^the (STOMP client|HTTP API) has received both from "(.+)" on subscription "(.+)"$`, s.receiveBoth)
	steps.When(`^it begins transaction "(.+)"$`, func(ctx context.Context, id string) error { return s.client.begin(ctx, id) })
	steps.When(`^it (ack|nack)s "(.+)"$`, func(ctx context.Context, verb, id string) error { return s.client.settle(ctx, verb, id) })
	steps.When(`^it sends "(.+)" to "(.+)"$`, func(ctx context.Context, body, queue string) error { return s.client.send(ctx, body, queue) })
	steps.When(`^it (commit|abort)s$`, func(ctx context.Context, verb string) error { return s.client.end(ctx, verb) })
	steps.Then(`^the broker got exactly:$`, s.brokerGot)
	steps.After(func(ctx context.Context, _ *godog.Scenario, _ error) (context.Context, error) { return ctx, s.stop() })
}

func (s *scenario) receiveBoth(ctx context.Context, level, queue, subscription string) (err error) {
	address := s.broker.listener.Addr().String()
	if level == "HTTP API" {
		s.client = startGateway(s.t, address)
	} else if s.client, err = dialSTOMP(ctx, address); err != nil {
		return err
	}
	return s.client.receive(ctx, queue, subscription, 2)
}

func (s *scenario) stop() (err error) {
	if s.client != nil {
		err, s.client = s.client.leave(), nil
	}
	if s.broker != nil {
		s.broker.stop()
	}
	return err
}

// brokerGot ends the client first, so that a frame written late would be seen too.
func (s *scenario) brokerGot(table *godog.Table) error {
	if err := s.stop(); err != nil {
		return err
	}
	var got, want [][]string
	for _, row := range table.Rows[1:] {
		var cells []string
		for _, cell := range row.Cells {
			cells = append(cells, strings.ReplaceAll(cell.Value, "(its own)", s.broker.subscription))
		}
		want = append(want, cells)
	}
	for _, frame := range s.broker.frames {
		if frame["connection"] != s.broker.frames[0]["connection"] {
			return fmt.Errorf("%s came on another connection", frame["command"])
		}
		var cells []string
		for _, column := range table.Rows[0].Cells {
			cells = append(cells, frame[column.Value])
		}
		got = append(got, cells)
	}
	if !slices.EqualFunc(got, want, slices.Equal) {
		return fmt.Errorf("the broker got %q", got)
	}
	return nil
}
