package faults

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"testing"
	"time"

	"stompgate/internal/testkit/gatewaytest"
)

const (
	largestBatch = 64
	retryPause   = 20 * time.Millisecond
)

// worker relays inputs through a storm, and does on each answer what docs/guarantees.md tells a client to do.
type worker struct {
	*storm
	t      *testing.T
	random *rand.Rand
}

type request struct {
	method, path string
	body         any
	headers      []string
}

func (w *worker) run(ctx context.Context) {
	for ctx.Err() == nil {
		batch := 1
		if w.random.IntN(4) > 0 {
			batch += w.random.IntN(largestBatch)
		}
		deliveries := w.receive(ctx, batch)
		if len(deliveries) == 0 {
			time.Sleep(retryPause)
			continue
		}
		w.gate.RLock()
		w.gate.RUnlock() //nolint:staticcheck // only waits for the gate to open
		for held := true; held && ctx.Err() == nil; {
			held = w.relayOnce(deliveries)
		}
		if w.random.IntN(8) == 0 {
			w.sendAlone()
		}
	}
}

func (w *worker) receive(ctx context.Context, batch int) []gatewaytest.Delivery {
	path := fmt.Sprintf("/v1/queues/%s/receive?wait=2s&lease=10m&max=%d", w.source.Name, batch)
	response := w.try(ctx, request{method: http.MethodPost, path: path})
	if response == nil || response.Status == http.StatusServiceUnavailable {
		return nil
	}
	var body struct{ Deliveries []gatewaytest.Delivery }
	if err := json.Unmarshal(response.Body, &body); err != nil || response.Status != http.StatusOK {
		w.t.Errorf("no fault excuses this: %s", response)
	}
	return body.Deliveries
}

// relayOnce runs one transaction, in one of three shapes, and reports whether the leases may still be good.
func (w *worker) relayOnce(deliveries []gatewaytest.Delivery) (stillHeld bool) {
	job := w.relay("relay", deliveries...)
	var last answer
	switch shape := w.random.IntN(10); {
	case shape < 6:
		last = w.conclude(job, request{method: http.MethodPost, path: "/v1/transactions", body: job.inOneRequest()})
	case shape < 9:
		last = w.commitInSteps(job)
	default:
		return w.abort(job)
	}
	if last.Status == http.StatusGone || last.Status == http.StatusNotFound {
		return false
	}
	return job.told == aborted || job.told == unknown && !w.atomic()
}

func (w *worker) commitInSteps(job *work) answer {
	half := len(job.operations) / 2
	if begun := w.begin(job, job.operations[:half]); begun.state != "OPEN" {
		job.told = aborted
		w.book.record(job.entry)
		return begun
	}
	rest := object{"operations": job.operations[half:], "operation_count": len(job.operations)}
	return w.conclude(job, request{method: http.MethodPost, path: "/v1/transactions/" + job.id + "/commit", body: rest})
}

func (w *worker) abort(job *work) (stillHeld bool) {
	job.told = aborted
	w.book.record(job.entry)
	if w.begin(job, job.operations).state != "OPEN" {
		return false
	}
	release := w.random.IntN(2) == 0
	w.insist(request{method: http.MethodDelete, path: fmt.Sprintf("/v1/transactions/%s?release=%t", job.id, release)})
	return !release
}

func (w *worker) begin(job *work, operations []object) answer {
	body := object{"id": job.id, "timeout": "10m", "operations": operations}
	begun, _ := w.insist(request{method: http.MethodPost, path: "/v1/transactions", body: body})
	return begun
}

// sendAlone covers the publishing connections, which a relay does not use on every broker.
func (w *worker) sendAlone() {
	job := w.newWork("send")
	if w.random.IntN(2) == 0 {
		path := "/v1/queues/" + w.target.Name + "/messages"
		w.conclude(job, request{http.MethodPost, path, job.nextBody(noInput), []string{"Idempotency-Key", job.id}})
		return
	}
	for range 1 + w.random.IntN(8) {
		job.send(noInput, object{"queue": w.target.Name})
	}
	w.conclude(job, request{method: http.MethodPost, path: "/v1/transactions", body: job.inOneRequest()})
}

// conclude makes the request that commits, and records the last word on it.
func (w *worker) conclude(job *work, commit request) answer {
	life := w.gatewayLife.Load()
	dropped := false
	select {
	case drop := <-w.drops:
		w.dropAnswer(commit, drop)
		dropped = true
	default:
	}
	last, unanswered := w.insist(commit)
	// The count is odd while a restart is under way.
	forgotten := (dropped || unanswered) && (life%2 == 1 || life != w.gatewayLife.Load())

	job.told = last.told()
	job.mayRunTwice = forgotten && len(job.inputs) == 0
	if forgotten && job.told == aborted && (last.state == "" || job.mayRunTwice) {
		job.told = unclaimed
	}
	if job.told == committed && last.state != "" && (last.guarantee == "atomic") != w.atomic() {
		w.t.Errorf("wrong guarantee for %s: %s", w.name, last)
	}
	w.book.record(job.entry)
	return last
}

// insist repeats a request, unchanged, until it gets an answer other than "not now".
func (w *worker) insist(req request) (last answer, unanswered bool) {
	for ; w.t.Context().Err() == nil; time.Sleep(retryPause) {
		response := w.try(w.t.Context(), req)
		if response == nil {
			unanswered = true
			continue
		}
		last = readAnswer(response)
		switch last.Status {
		case http.StatusServiceUnavailable:
			if last.state == string(aborted) {
				time.Sleep(retryPause)
				return last, unanswered
			}
		case http.StatusOK, http.StatusCreated, http.StatusNotFound, http.StatusGone, http.StatusGatewayTimeout:
			return last, unanswered
		default:
			w.t.Errorf("no fault excuses this: %s", last)
			return last, unanswered
		}
	}
	return answer{Response: &gatewaytest.Response{Status: http.StatusGone}}, true
}

// try returns nil when no answer came.
func (w *worker) try(ctx context.Context, req request) *gatewaytest.Response {
	response, err := w.gateway.Try(ctx, req.method, req.path, req.body, req.headers...)
	if errors.Is(err, gatewaytest.ErrBreaksContract) || errors.Is(err, context.DeadlineExceeded) {
		w.t.Error(err)
	}
	return response
}

// answerDrop asks the next worker that commits to lose the answer.
type answerDrop struct {
	// early hangs up as soon as the request is written, so that the repeat races with it.
	early bool
	done  chan struct{}
}

func (w *worker) dropAnswer(req request, drop answerDrop) {
	defer close(drop.done)
	if err := w.hangUpOn(req, drop.early); err != nil {
		w.t.Errorf("dropping an answer: %v", err)
	}
}

func (w *worker) hangUpOn(req request, early bool) error {
	text, raw := req.body.(string)
	body := []byte(text)
	if !raw {
		body, _ = json.Marshal(req.body) // maps of strings and numbers cannot fail
	}
	wire, err := http.NewRequest(req.method, w.gateway.URL+req.path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	for i := 0; i < len(req.headers); i += 2 {
		wire.Header.Set(req.headers[i], req.headers[i+1])
	}
	conn, err := net.Dial("tcp", wire.Host)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := wire.Write(conn); err != nil || early {
		return err
	}
	_ = conn.SetReadDeadline(time.Now().Add(gatewaytest.Patience))
	_, err = conn.Read(make([]byte, 1))
	return err
}
