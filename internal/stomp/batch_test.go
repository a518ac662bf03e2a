package stomp_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"stompgate/internal/stomp"
)

var survivesErrors = stomp.Options{Survives: func(server string, _ *stomp.ServerError) bool { return server == "scripted/1" }}

func TestReceiptsComeInAnyOrder(t *testing.T) {
	withClient(t, stomp.Options{}, func(_ *testing.T, client *stomp.Client, server *script) {
		first, second := start(client, server, 3), start(client, server, 1)
		server.receipt(first.receipts[2])
		server.receipt(second.receipts[0])
		second.expectConfirmed()
		server.receipt(first.receipts[0])
		first.expectWaiting()
		server.receipt(first.receipts[1])
		first.expectConfirmed()
	})
}

func TestRepeatedAndUnknownReceiptsConfirmNothing(t *testing.T) {
	withClient(t, stomp.Options{}, func(_ *testing.T, client *stomp.Client, server *script) {
		c := start(client, server, 2)
		for _, id := range []string{c.receipts[0], c.receipts[0], "", "other", "9" + c.receipts[1], c.receipts[1] + "0", "1.-1"} {
			server.receipt(id)
		}
		server.say("RECEIPT\n\n\x00")
		c.expectWaiting()
		server.receipt(c.receipts[1])
		c.expectConfirmed()

		next := start(client, server, 2)
		server.receipt(c.receipts[0])
		server.receipt(c.receipts[1])
		next.expectWaiting()
	})
}

func TestLateReceiptHarmsNobody(t *testing.T) {
	withClient(t, stomp.Options{}, func(t *testing.T, client *stomp.Client, server *script) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := client.Do(ctx, receipted(client, "slow")); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("got %v", err)
		}
		late := server.expect(stomp.Send).Headers.Get("receipt")
		next := start(client, server, 1)
		server.receipt(late)
		next.expectWaiting()
		server.receipt(next.receipts[0])
		next.expectConfirmed()
	})
}

func TestConfirmationOutranksWhatFollows(t *testing.T) {
	withClient(t, stomp.Options{}, func(t *testing.T, client *stomp.Client, server *script) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		batch := receipted(client, "m")
		if err := client.Write(ctx, batch); err != nil {
			t.Fatal(err)
		}
		server.receipt(server.expect(stomp.Send).Headers.Get("receipt"))
		cancel()
		client.Close()
		// Wait has two ready cases, and picks one at random.
		for range 20 {
			if err := batch.Wait(ctx); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func TestRefusedWriteSendsNothing(t *testing.T) {
	withClient(t, stomp.Options{}, func(t *testing.T, client *stomp.Client, server *script) {
		bad := receipted(client, "before")
		bad.Add(&stomp.Frame{Command: stomp.Send, Headers: stomp.Headers{{Name: "a", Value: "\x00"}}})
		bad.Add(sendOf("after"))
		if err := client.Write(t.Context(), bad); !errors.Is(err, stomp.ErrMalformed) {
			t.Errorf("a frame with a NUL gave %v", err)
		}
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		if err := client.Write(ended, receipted(client, "cancelled")); !errors.Is(err, context.Canceled) {
			t.Errorf("an ended context gave %v", err)
		}

		good := client.NewBatch()
		good.Add(sendOf("good"))
		if err := client.Do(t.Context(), good); err != nil {
			t.Fatal(err)
		}
		if got := server.expect(stomp.Send); string(got.Body) != "good" || got.Headers.Get("receipt") != "" {
			t.Errorf("the server read %q", got)
		}
	})
}

func TestSurvivableErrorFailsOnlyTheBatchThatItNames(t *testing.T) {
	withClient(t, survivesErrors, func(t *testing.T, client *stomp.Client, server *script) {
		refused, innocent := start(client, server, 3), start(client, server, 1)
		server.receipt(refused.receipts[0])
		server.say("ERROR\nmessage:forbidden\nreceipt-id:" + refused.receipts[1] + "\n\n\x00")
		expectCause(t, <-refused.result, "forbidden")
		server.receipt(refused.receipts[2])
		server.receipt(innocent.receipts[0])
		innocent.expectConfirmed()
		if refused.batch.Refused() != 1 || innocent.batch.Refused() != -1 || innocent.batch.Stray() != nil {
			t.Errorf("Refused is %d and %d; Stray is %v", refused.batch.Refused(), innocent.batch.Refused(), innocent.batch.Stray())
		}
	})
}

func TestSurvivableErrorThatNamesNothingIsShownToThoseWaiting(t *testing.T) {
	withClient(t, survivesErrors, func(t *testing.T, client *stomp.Client, server *script) {
		before := start(client, server, 1)
		server.say("ERROR\nmessage:first\n\n\x00ERROR\nmessage:second\n\n\x00")
		after := start(client, server, 1)
		for _, c := range []*call{before, after} {
			server.receipt(c.receipts[0])
			c.expectConfirmed()
		}
		if stray := before.batch.Stray(); stray == nil || !strings.Contains(stray.Error(), "first") || after.batch.Stray() != nil {
			t.Errorf("Stray is %v, then %v", stray, after.batch.Stray())
		}
	})
}

func TestConcurrentBatchesStayWhole(t *testing.T) {
	const writers, batches = 16, 50
	withClient(t, stomp.Options{}, func(t *testing.T, client *stomp.Client, server *script) {
		var running sync.WaitGroup
		defer running.Wait()
		defer client.Close()
		results := make(chan error, writers*batches)
		for w := range writers {
			running.Go(func() {
				for b := range batches {
					body := strings.Repeat(fmt.Sprint(w, "/", b, " "), 1+b*20)
					batch := client.NewBatch()
					batch.Add(sendOf(body))
					batch.AddReceipted(sendOf(body))
					results <- client.Do(t.Context(), batch)
				}
			})
		}
		seen := map[string]bool{}
		for range writers * batches {
			first, second := server.expect(stomp.Send), server.expect(stomp.Send)
			if string(first.Body) != string(second.Body) || seen[string(first.Body)] {
				t.Fatalf("%.20q was followed by %.20q, or came twice", first.Body, second.Body)
			}
			seen[string(first.Body)] = true
			server.receipt(second.Headers.Get("receipt"))
			if err := <-results; err != nil {
				t.Fatal(err)
			}
		}
	})
}
