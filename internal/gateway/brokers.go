package gateway

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"stompgate/internal/driver/stompdriver"
	"stompgate/internal/membroker"
	"stompgate/internal/smallfile"
)

func (g *gateway) connectBroker(ctx context.Context) error {
	f := g.flags
	endpoints, err := f.endpoints()
	if err == nil && len(endpoints) == 0 {
		endpoints, err = g.startEmbedded(ctx)
	}
	if err != nil {
		return err
	}
	g.endpoints = endpoints
	tlsConfig, err := g.brokerTLS(endpoints)
	if err != nil {
		return err
	}
	g.broker, err = stompdriver.Connect(ctx, stompdriver.Config{
		Endpoints: endpoints, TLS: tlsConfig, CallersLogIn: f.Auth == authBroker, Dialect: f.Dialect, Version: f.StompVersion,
		QueueType: f.QueueType, AssumeQueuesExist: f.AssumeQueuesExist, MaxGroupBytes: int(f.MaxGroupBytes),
		HeartBeat: time.Duration(f.HeartBeat), CommitTimeout: time.Duration(f.CommitTimeout),
		Connections: g.pools.connections, Logger: g.logger,
	})
	if err != nil {
		return err
	}
	g.onClose(g.broker.Close)
	return nil
}

func (g *gateway) startEmbedded(ctx context.Context) ([]stompdriver.Endpoint, error) {
	embedded := membroker.New(membroker.Config{MaxBytes: int64(g.flags.EmbeddedMaxBytes), Logger: g.logger})
	g.onClose(func() { _ = embedded.Close() })
	if address := g.flags.EmbeddedListen; address != "" {
		listener, err := g.listen(ctx, "--embedded-listen", address)
		if err != nil {
			return nil, err
		}
		if !isLoopback(address) {
			g.logger.Warn("the embedded broker takes any login, and other machines can reach it", "address", address)
		}
		g.embeddedAddress = listener.Addr().String()
		g.goServe("the embedded broker", func() error { return embedded.Serve(listener) })
	}
	return []stompdriver.Endpoint{{Dial: embedded.Dial}}, nil
}

// betweenURLs also takes a comma, but only before a scheme, because a password may hold one.
var betweenURLs = regexp.MustCompile(`[\s,]+(stomp(?:\+tls)?://)`)

func (f *flags) endpoints() ([]stompdriver.Endpoint, error) {
	var endpoints []stompdriver.Endpoint
	for _, given := range f.Broker {
		// An empty one is refused too: an unset variable must not put durable messages in the embedded broker.
		for url := range strings.SplitSeq(betweenURLs.ReplaceAllString(strings.TrimSpace(given), "\x00$1"), "\x00") {
			endpoint, err := stompdriver.ParseEndpoint(url)
			if err != nil {
				return nil, fmt.Errorf("--broker: %w", err)
			}
			endpoints = append(endpoints, endpoint)
		}
	}
	if f.BrokerPasswordFile == "" {
		return endpoints, nil
	}
	return endpoints, setPassword(endpoints, f.BrokerPasswordFile)
}

func setPassword(endpoints []stompdriver.Endpoint, file string) error {
	const maxFileMiB = 1
	content, err := smallfile.ReadText(file, maxFileMiB)
	if err != nil {
		return fmt.Errorf("--broker-password-file: %w", err)
	}
	// Spaces on the password's own line are part of it.
	password, rest, _ := strings.Cut(string(content), "\n")
	if password == "" || strings.Contains(password, "\x00") || strings.TrimSpace(rest) != "" {
		return fmt.Errorf("--broker-password-file: %s must hold the password alone, on one line, in UTF-8", file)
	}
	for _, endpoint := range endpoints {
		switch {
		case endpoint.Login == nil:
			return errors.New("--broker-password-file needs a user in each --broker URL, as in stomp://user@host")
		case endpoint.Login.Password != "":
			return errors.New("a --broker URL has a password and so has --broker-password-file; give only one")
		}
		endpoint.Login.Password = password
	}
	return nil
}
