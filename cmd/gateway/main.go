// Command gateway serves stompgate's HTTP API in front of a message broker.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"stompgate/internal/gateway"
)

func main() {
	gateway.SpaceOutCollections()
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	ctx, stop := context.WithCancel(context.Background())
	hurry := make(chan struct{})
	go func() {
		<-signals
		stop()
		<-signals
		close(hurry)
		signal.Stop(signals) // a third one kills
	}()
	reload := make(chan os.Signal, 1)
	signal.Notify(reload, syscall.SIGHUP)
	if err := gateway.RunWithSignals(ctx, gateway.Signals{Hurry: hurry, Reload: reload}, os.Args[1:], os.Stdout, os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, "stompgate:", err)
		os.Exit(1)
	}
}
