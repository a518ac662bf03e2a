// Package bench measures the gateway beside a native STOMP or AMQP client and RabbitMQ's management API,
// on brokers that it starts itself. docs/performance.md has the results, and the outline of the method.
//
// The timed part of a round is a fixed number of operations, sized to take about Config.RoundLength. Afterwards every
// message must be in the output once, and the input empty. A relay can end with less prefetched than it began with.
//
// The gateway's client sends one message to /v1/queues/{queue}/messages, and a batch as one transaction. A relay's
// bodies travel both ways. The native client sets TCP_NODELAY and TCP_QUICKACK, and prefetches four batches, or at least
// 32 messages. On RabbitMQ it sends a batch, waits for the confirms, and acks cumulatively; on ActiveMQ it writes one
// transaction. The management API's client uses publish and get, each of which checks its login again.
package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"time"

	"stompgate/internal/testkit/realbroker"
	"stompgate/internal/testkit/realpostgres"
)

// Contender is a way for a client to reach the broker.
type Contender string

// The contenders.
const (
	Gateway    Contender = "gateway"
	Native     Contender = "native"
	Management Contender = "management"
	// Baseline is a second build of the gateway, with which the first is compared.
	Baseline Contender = "baseline"
	// File and Postgres are the gateway with that ledger, and are compared with the gateway.
	File     Contender = "file"
	Postgres Contender = "postgres"
	// Right and Wrong are two gateways of one cluster. Each commit lands on the one that leased its delivery, or on the other.
	Right Contender = "right"
	Wrong Contender = "wrong"
	// OpenRight and OpenWrong first open the transaction there, so the second has to borrow its delivery.
	OpenRight Contender = "open-right"
	OpenWrong Contender = "open-wrong"
)

// Contenders lists them all, in the order of the report.
var Contenders = []Contender{Gateway, Native, Management, Baseline, File, Postgres, Right, Wrong, OpenRight, OpenWrong}

func (c Contender) isGateway() bool   { return c != Native && c != Management }
func (c Contender) hasLedger() bool   { return c == File || c.hasPostgres() }
func (c Contender) hasPostgres() bool { return c == Postgres || c.isCluster() }
func (c Contender) isCluster() bool   { return c == Right || c == Wrong || c.opensFirst() }
func (c Contender) opensFirst() bool  { return c == OpenRight || c == OpenWrong }

// host is the contender whose deployment this one's rounds measure.
func (c Contender) host() Contender {
	switch {
	case c.isCluster():
		return Right
	case c.isGateway():
		return c
	default:
		return Gateway
	}
}

// takesPart leaves rows of several queues to the gateways, which they compare with themselves,
// and gives the management API the plain rows of one message at a time, as it has no batch.
// A cluster gets the plain relays of one message, where a hop weighs most.
func (c Contender) takesPart(row Row, broker *target) bool {
	switch c {
	case Native:
		return row.Queues == 1
	case File, Postgres:
		return row.Queues == 1 && row.Workers == manyWorkers
	case Right, Wrong, OpenRight, OpenWrong:
		return row == plainRow(Relay, row.Workers, 1)
	case Management:
		return !broker.isActiveMQ() && row == plainRow(row.Job, row.Workers, 1)
	default:
		return true
	}
}

// Config says what to measure.
type Config struct {
	Brokers []realbroker.Kind
	// Protocols are each measured on those of the brokers that speak them.
	Protocols  []Protocol
	Rows       []Row
	Contenders []Contender
	Rounds     int
	// RoundLength is the aim for a round's timed phase, whose size comes from the round before.
	RoundLength time.Duration
	// WarmUp is spent on ActiveMQ before its first row. RabbitMQ, compiled as it loads, gets a tenth of it.
	WarmUp time.Duration
	// GatewayBinary is built from this module when empty.
	GatewayBinary string
	// BaselineBinary is needed when Baseline is a contender.
	BaselineBinary string
	// GatewayFlags go to both binaries.
	GatewayFlags []string
	// ProfileDir, if set, gets a CPU profile of the gateway for each row.
	ProfileDir string
	// Progress also gets the gateway's warnings, so it must be safe for concurrent use.
	Progress io.Writer
}

func (c *Config) progress(format string, args ...any) { fmt.Fprintf(c.Progress, format+"\n", args...) }

// binaries gives the program of each contender that is a host.
func (c *Config) binaries() map[Contender]string {
	binaries := map[Contender]string{Gateway: c.GatewayBinary}
	if slices.Contains(c.Contenders, Baseline) {
		binaries[Baseline] = c.BaselineBinary
	}
	for _, contender := range c.Contenders {
		if contender.hasLedger() {
			binaries[contender.host()] = c.GatewayBinary
		}
	}
	return binaries
}

// profiled is the first of the contenders that is a gateway.
func (c *Config) profiled() Contender {
	for _, contender := range c.Contenders {
		if contender.isGateway() {
			return contender
		}
	}
	return Gateway
}

// setups pairs each broker with each protocol that it speaks.
func (c *Config) setups() (setups []setup) {
	for _, kind := range c.Brokers {
		for _, protocol := range c.Protocols {
			if protocol == STOMP || kind.IsRabbitMQ() {
				setups = append(setups, setup{kind, protocol})
			}
		}
	}
	return setups
}

func (c *Config) check() error {
	if c.Rounds < 1 || c.RoundLength <= 0 {
		return errors.New("the number of rounds and their length must be above zero")
	}
	if slices.Contains(c.Contenders, Baseline) && c.BaselineBinary == "" {
		return errors.New("the contender baseline needs a binary: give --baseline FILE")
	}
	for i, row := range c.Rows {
		if slices.Index(c.Rows, row) < i {
			return fmt.Errorf("row %s is named twice", row)
		}
	}
	setups := c.setups()
	if len(setups) == 0 {
		return errors.New("none of --brokers speaks any of --protocols: amqp needs RabbitMQ")
	}
	for _, s := range setups {
		if err := s.kind.Installed(); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(c.Contenders, Contender.hasPostgres) {
		if err := realpostgres.Installed(); err != nil {
			return err
		}
	}
	return Supported()
}

// Run writes Markdown tables to out, as each broker and protocol is done. A floor that is missed is only
// marked; a message lost, repeated or altered is an error.
func Run(ctx context.Context, config Config, out io.Writer) error {
	if err := config.check(); err != nil {
		return err
	}
	if config.GatewayBinary == "" {
		dir, err := os.MkdirTemp("", "stompgate-bench-")
		if err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(dir) }()
		config.progress("building the gateway")
		if config.GatewayBinary, err = buildGateway(ctx, dir); err != nil {
			return err
		}
	}
	fmt.Fprintf(out, "%s, %d cores, %s. Medians of %d rounds of about %s; µs is CPU time per message.\n",
		processorName(), runtime.NumCPU(), runtime.Version(), config.Rounds, config.RoundLength)
	for _, s := range config.setups() {
		result, err := runBroker(ctx, &config, s)
		if err != nil {
			return fmt.Errorf("%s: %w", s, err)
		}
		fmt.Fprint(out, result.markdown())
	}
	return nil
}

// runBroker keeps one process of each gateway for all the rows, so that its memory is that of one that has been in use.
func runBroker(ctx context.Context, config *Config, s setup) (*brokerResult, error) {
	config.progress("starting %s", s)
	broker, err := realbroker.Start(ctx, s.kind, realbroker.Options{FullSpeed: true})
	if err != nil {
		return nil, err
	}
	defer broker.Stop()
	m := &meter{config: config, broker: newTarget(broker, s.protocol), deployments: map[Contender]*deployment{}}
	for contender, binary := range config.binaries() {
		d, err := deploy(ctx, config, contender, binary, m.broker.url)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", contender, err)
		}
		defer d.close()
		m.deployments[contender] = d
	}

	result, err := m.measureIdle(ctx)
	if err != nil {
		return nil, err
	}
	if err := m.warmUp(ctx); err != nil {
		return nil, fmt.Errorf("warming up: %w", err)
	}
	for _, rows := range comparedGroups(config.Rows) {
		if err := m.measure(ctx, rows, result); err != nil {
			return nil, err
		}
	}
	// Only a gateway that has gone is sure to hold no message that it failed to ack.
	for contender, d := range m.deployments {
		if err := d.terminate(); err != nil {
			return nil, fmt.Errorf("stop the %s: %w", contender, err)
		}
	}
	if err := m.expectInputsEmpty(ctx); err != nil {
		return nil, err
	}
	config.progress("%s: every message arrived once, and every input is empty", s)
	return result, nil
}
