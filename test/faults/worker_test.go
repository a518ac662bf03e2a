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
	"slices"
	"testing"
	"time"

	"stompgate/internal/testkit/gatewaytest"
	"stompgate/test/faults/witness"
)

const (
	largestBatch = 64
	retryPause   = 20 * time.Millisecond
	relayName    = "relay"
)

// worker relays inputs through a storm, and does on each answer what docs/transactions.md tells a client to do.
type worker struct {
	*storm
	t       *testing.T
	random  *rand.Rand
	station *station
	// roams is set if each request goes to the next gateway.
	roams bool
	// from has its own queue, and perhaps a second that some batches also draw on. Each output goes to one of to.
	from, to []witness.Queue
}

type request struct {
	method, path string
	body         any
	headers      []string
}

// newWorker makes the i-th, which relays from the source queue to the target queue. The gateways take turns.
func (st *storm) newWorker(t *testing.T, i int) *worker {
	return &worker{
		storm: st, t: t, random: rand.New(rand.NewPCG(*seed, uint64(i)+1)), station: st.stations[i%len(st.stations)],
		from: []witness.Queue{st.source}, to: []witness.Queue{st.target}, roams: st.hops != nil,
	}
}

func (w *worker) run(ctx context.Context) {
	for ctx.Err() == nil {
		if !w.step(ctx, 2*time.Second) {
			time.Sleep(retryPause)
		} else if len(w.to) > 0 && w.random.IntN(8) == 0 {
			w.sendAlone()
		}
	}
}

// step works off one batch, and reports whether there was one.
func (w *worker) step(ctx context.Context, wait time.Duration) bool {
	batch := 1
	if w.random.IntN(4) > 0 {
		batch += w.random.IntN(largestBatch)
	}
	ofSecond := 0
	if len(w.from) > 1 && w.random.IntN(3) == 0 {
		ofSecond = batch / 2
	}
	deliveries := w.receive(ctx, w.from[0], batch-ofSecond, wait)
	if len(deliveries) == 0 {
		return false
	}
	if ofSecond > 0 {
		deliveries = append(deliveries, w.receive(ctx, w.from[1], ofSecond, retryPause)...)
	}
	if len(w.to) > 0 {
		w.gate.RLock()
		w.gate.RUnlock() //nolint:staticcheck // only waits for the gate to open
	}
	for held := true; held && ctx.Err() == nil; {
		held = w.relayOnce(deliveries)
	}
	return true
}

func (w *worker) receive(ctx context.Context, q witness.Queue, batch int, wait time.Duration) []gatewaytest.Delivery {
	path := fmt.Sprintf("/v1/queues/%s/receive?wait=%s&lease=%s&max=%d", q.Name, wait, w.holdTime(), batch)
	horizon := w.exact.horizonOf(w.station)
	response := w.try(ctx, request{method: http.MethodPost, path: path})
	if response == nil || response.Status == http.StatusServiceUnavailable {
		return nil
	}
	var body struct{ Deliveries []gatewaytest.Delivery }
	if err := json.Unmarshal(response.Body, &body); err != nil || response.Status != http.StatusOK {
		w.t.Errorf("no fault excuses this: %s", response)
	}
	w.exact.shown(horizon, body.Deliveries)
	return body.Deliveries
}

// holdTime is for leases and open transactions. None runs out, except in a cluster: there a client may be told that
// a frozen gateway has gone, and what it holds must come back when it thaws.
func (st *storm) holdTime() string {
	if st.hops != nil {
		return "12s"
	}
	return "10m"
}

// plan acknowledges the deliveries, and sends an output for each input.
func (w *worker) plan(deliveries []gatewaytest.Delivery) *work {
	job := w.newWork(relayName)
	for _, d := range deliveries {
		if label := labelOf(d); label != inputLabel(label.input) {
			job.take(d)
		} else if job.ack(d); len(w.to) > 0 {
			job.send(label.input, object{"queue": w.anyTarget()})
		}
	}
	return job
}

func (w *worker) anyTarget() string { return w.to[w.random.IntN(len(w.to))].Name }

// relayOnce runs one transaction, in one of three shapes, and reports whether the leases may still be good.
func (w *worker) relayOnce(deliveries []gatewaytest.Delivery) (stillHeld bool) {
	job := w.plan(deliveries)
	var last answer
	switch shape := w.random.IntN(10); {
	case shape < 6:
		last = w.commitAtOnce(job)
	case shape < 9:
		last = w.commitInSteps(job)
	default:
		if last, stillHeld = w.abort(job); !job.neverOpened {
			return stillHeld
		}
	}
	if last.Status == http.StatusGone || last.Status == http.StatusNotFound {
		w.giveBack(deliveries)
		return false
	}
	return job.told == aborted || job.told == unknown && !w.atomic()
}

// giveBack is for a batch that has lost a lease. With a ledger, which can refuse one input alone, or with two queues,
// others may still be good.
func (w *worker) giveBack(deliveries []gatewaytest.Delivery) {
	if w.exact == nil && len(w.from) == 1 {
		return
	}
	for _, d := range deliveries {
		w.insist(request{method: http.MethodPost, path: "/v1/deliveries/" + d.ID + "/nack"})
	}
}

func (w *worker) commitAtOnce(job *work) answer {
	return w.conclude(job, request{method: http.MethodPost, path: "/v1/transactions", body: job.inOneRequest()})
}

func (w *worker) commitInSteps(job *work) answer {
	half := len(job.operations) / 2
	if begun := w.begin(job, job.operations[:half]); begun.state != "OPEN" {
		job.told = aborted
		w.record(job, request{})
		return begun
	}
	rest := object{"operations": job.operations[half:], "operation_count": len(job.operations)}
	return w.conclude(job, request{method: http.MethodPost, path: "/v1/transactions/" + job.id + "/commit", body: rest})
}

func (w *worker) abort(job *work) (begun answer, stillHeld bool) {
	job.told, begun = aborted, w.begin(job, job.operations)
	if w.record(job, request{}); begun.state != "OPEN" {
		// An opening whose write lost its answer ends ABORTED, and its leases go on.
		return begun, begun.state == string(aborted)
	}
	release := w.random.IntN(2) == 0
	w.insist(request{method: http.MethodDelete, path: fmt.Sprintf("/v1/transactions/%s?release=%t", job.id, release)})
	return begun, !release
}

func (w *worker) begin(job *work, operations []object) answer {
	body := object{"id": job.id, "timeout": w.holdTime(), "operations": operations}
	begun, _ := w.insist(request{method: http.MethodPost, path: "/v1/transactions", body: body})
	job.neverOpened = begun.state == ""
	return begun
}

// sendAlone covers the publishing connections, which a relay does not use on every broker.
func (w *worker) sendAlone() {
	job := w.newWork("send")
	if w.random.IntN(2) == 0 {
		path := "/v1/queues/" + w.anyTarget() + "/messages"
		w.conclude(job, request{http.MethodPost, path, job.nextBody(noInput), []string{"Idempotency-Key", job.id}})
		return
	}
	for range 1 + w.random.IntN(8) {
		job.send(noInput, object{"queue": w.anyTarget()})
	}
	w.commitAtOnce(job)
}

// conclude makes the request that commits, and records the last word on it.
func (w *worker) conclude(job *work, commit request) answer {
	life := w.station.life.Load()
	dropped := false
	select {
	case drop := <-w.drops:
		w.dropAnswer(commit, drop)
		dropped = true
	default:
	}
	last, unanswered := w.insist(commit)
	// The count is odd while a restart is under way.
	forgotten := w.exact == nil && (dropped || unanswered) && (life%2 == 1 || life != w.station.life.Load())

	job.told = last.told()
	job.mayRunTwice = forgotten && len(job.inputs) == 0
	if forgotten && job.told == aborted && (last.state == "" || job.mayRunTwice) {
		job.told = unclaimed
	}
	if w.exact != nil && job.told == aborted && last.state != string(aborted) {
		w.t.Logf("%s has no outcome: %s", job.id, last)
		job.told = unclaimed
	}
	if job.told == committed && last.state != "" && last.guarantee != w.guarantee() {
		w.t.Errorf("wrong guarantee for %s: %s", w.name, last)
	}
	w.record(job, commit)
	return last
}

func (st *storm) guarantee() string {
	switch {
	case st.exact != nil:
		return "exactly-once"
	case st.atomic():
		return "atomic"
	}
	return "at-least-once"
}

func (w *worker) record(job *work, commit request) {
	w.exact.record(job, commit)
	w.book.record(job.entry)
}

// insist repeats a request, unchanged, until it gets an answer other than "not now".
func (w *worker) insist(req request) (last answer, unanswered bool) {
	for began := time.Now(); w.t.Context().Err() == nil; time.Sleep(retryPause) {
		if time.Since(began) > 2*gatewaytest.Patience {
			w.t.Errorf("gave up repeating %s %s; the last answer was: %v", req.method, req.path, last.Response)
			break
		}
		response := w.try(w.t.Context(), req)
		if response == nil {
			unanswered = true
			continue
		}
		last = readAnswer(response)
		switch {
		case w.hops.failed(last):
		case w.exact != nil && last.Status == http.StatusGatewayTimeout && last.state == "COMMITTING":
			w.exact.doubts.Add(1)
		case w.exact != nil && last.Status == http.StatusConflict && last.state == string(aborted):
			return last, unanswered
		case last.Status == http.StatusServiceUnavailable:
			if last.state == string(aborted) {
				time.Sleep(retryPause)
				return last, unanswered
			}
		case slices.Contains([]int{http.StatusOK, http.StatusCreated, http.StatusNotFound, http.StatusGone, http.StatusGatewayTimeout}, last.Status):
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
	response, err := w.station.Try(ctx, req.method, req.path, req.body, req.headers...)
	w.moveOn()
	if errors.Is(err, gatewaytest.ErrBreaksContract) || errors.Is(err, context.DeadlineExceeded) {
		w.t.Error(err)
	}
	return response
}

func (w *worker) moveOn() {
	if w.roams {
		w.station = w.after(w.station)
	}
}

// answerDrop asks the next worker that commits to lose the answer.
type answerDrop struct {
	// early hangs up as soon as the request is written, so that the repeat races with it.
	early bool
	done  chan struct{}
}

func (w *worker) dropAnswer(req request, drop answerDrop) {
	defer close(drop.done)
	defer w.moveOn()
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
	wire, err := http.NewRequest(req.method, w.station.URL+req.path, bytes.NewReader(body))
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
