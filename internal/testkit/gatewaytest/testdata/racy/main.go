// Command racy has a data race, then announces itself as the gateway does and waits to be killed.
package main

import (
	"fmt"
	"time"
)

var shared int

func main() {
	done := make(chan struct{})
	go func() {
		shared++
		close(done)
	}()
	// The detector can miss two accesses that fall in the same instant. A sleep parts them, and does not order them.
	time.Sleep(10 * time.Millisecond)
	shared++
	<-done
	fmt.Println("stompgate is listening on http://127.0.0.1:0")
	time.Sleep(time.Hour)
}
