package txn_test

import (
	"maps"
	"slices"
	"time"

	"stompgate/internal/driver"
	"stompgate/internal/session"
	"stompgate/internal/txn"
)

// model is the state tables, written as plainly as possible and with no concurrency.
type model struct {
	messages     map[string]modelMessage
	deliveries   map[string]modelDelivery
	transactions map[string]modelTransaction
}

type modelMessage struct {
	place    string // "ready", "leased", "delayed", "acked" or "dead"
	attempts int
	readyAt  time.Time
}

type modelDelivery struct {
	message      string
	attempt      int
	state        session.State
	lost         bool
	until, limit time.Time
	transaction  string
	settling     bool
	how          session.Settlement
}

type modelTransaction struct {
	state      txn.State
	until      time.Time
	deliveries []string
	sends      []string
	refused    bool
	leaseLost  bool
	// failed is the answer to its commit, if the broker failed that. published is set if its sends took effect anyway.
	failed    answer
	published bool
	// strayDeadLetters were published although their originals were not acked.
	strayDeadLetters []string
}

// answer is a status, as coarse as the tables give it.
type answer string

const (
	ok       answer = "ok"
	conflict answer = "409"
	gone     answer = "410"
)

func (m *model) clone() *model {
	return &model{maps.Clone(m.messages), maps.Clone(m.deliveries), maps.Clone(m.transactions)}
}

func (m *model) lease(id, message string, attempt int, now time.Time, lease time.Duration, transaction string) bool {
	msg := m.messages[message]
	if msg.place != "ready" || attempt != msg.attempts+1 {
		return false
	}
	m.messages[message] = modelMessage{place: "leased", attempts: attempt}
	m.deliveries[id] = modelDelivery{message: message, attempt: attempt, state: session.Received, until: now.Add(lease), limit: now.Add(maxLease)}
	if transaction != "" {
		m.hold(transaction, id)
	}
	return true
}

func (m *model) anyReady() bool {
	for _, msg := range m.messages {
		if msg.place == "ready" {
			return true
		}
	}
	return false
}

func (m *model) hold(transaction, id string) {
	d, t := m.deliveries[id], m.transactions[transaction]
	if d.transaction == "" {
		d.transaction, t.deliveries = transaction, append(slices.Clone(t.deliveries), id)
	}
	m.deliveries[id], m.transactions[transaction] = d, t
}

func (m *model) endLease(id string, state session.State, place string) {
	d := m.deliveries[id]
	d.state = state
	m.deliveries[id] = d
	m.messages[d.message] = modelMessage{place: place, attempts: d.attempt}
}

func (m *model) takeEffect(id string, how session.Settlement, now time.Time) {
	d := m.deliveries[id]
	d.how = how
	m.deliveries[id] = d
	switch {
	case !how.Nack:
		m.endLease(id, session.Acked, "acked")
	case how.Reject || d.attempt >= maxAttempts:
		m.endLease(id, session.Rejected, "dead")
	case how.Delay > 0:
		m.endLease(id, session.Requeued, "delayed")
		m.messages[d.message] = modelMessage{place: "delayed", attempts: d.attempt, readyAt: now.Add(how.Delay)}
	default:
		m.endLease(id, session.Requeued, "ready")
	}
}

func (d modelDelivery) refusal() answer {
	if d.lost {
		return gone
	}
	return conflict
}

func (m *model) settle(id string, how session.Settlement, now time.Time) answer {
	switch d := m.deliveries[id]; {
	case d.state != session.Received && !d.lost && d.how == how:
		return ok
	case d.state != session.Received:
		return d.refusal()
	case d.transaction != "":
		return conflict
	}
	m.takeEffect(id, how, now)
	return ok
}

func (m *model) extend(id string, until time.Time) answer {
	d := m.deliveries[id]
	if d.state != session.Received {
		return d.refusal()
	}
	if d.until = until; until.After(d.limit) {
		d.until = d.limit
	}
	m.deliveries[id] = d
	return ok
}

func (m *model) queueSettlement(transaction, id string, how session.Settlement) answer {
	t, d := m.transactions[transaction], m.deliveries[id]
	if t.state != txn.Open {
		return conflict
	}
	if d.state != session.Received || d.transaction != "" && d.transaction != transaction || d.settling && d.how != how {
		t.refused = true
		m.transactions[transaction] = t
		return d.refusal()
	}
	d.settling, d.how = true, how
	m.deliveries[id] = d
	m.hold(transaction, id)
	return ok
}

func (m *model) queueSend(transaction, message string) answer {
	t := m.transactions[transaction]
	if t.state != txn.Open {
		return conflict
	}
	t.sends = append(slices.Clone(t.sends), message)
	m.transactions[transaction] = t
	return ok
}

func (m *model) commit(transaction string, now time.Time) answer {
	t := m.transactions[transaction]
	switch {
	case t.state == txn.Committed:
		return ok
	case t.failed != "":
		return t.failed
	case t.leaseLost:
		return gone
	case t.state == txn.Aborted || t.refused:
		return conflict
	}
	if t.leaseLost = slices.ContainsFunc(t.deliveries, func(id string) bool { return m.deliveries[id].lost }); t.leaseLost {
		m.transactions[transaction] = t
		m.abort(transaction, false)
		return gone
	}
	t.state = txn.Committed
	m.transactions[transaction] = t
	for _, id := range t.deliveries {
		if d := m.deliveries[id]; d.settling {
			m.takeEffect(id, d.how, now)
		} else {
			d.transaction = ""
			m.deliveries[id] = d
		}
	}
	return ok
}

func (m *model) abort(transaction string, release bool) answer {
	t := m.transactions[transaction]
	if t.state == txn.Committed || t.state == txn.Unknown {
		return conflict
	}
	wasOpen := t.state == txn.Open
	t.state = txn.Aborted
	m.transactions[transaction] = t
	for _, id := range t.deliveries {
		d := m.deliveries[id]
		if d.state != session.Received || !wasOpen && d.transaction != "" {
			continue
		}
		d.transaction, d.settling = "", false
		if release {
			d.state, d.how = session.Requeued, session.Settlement{Nack: true}
			m.messages[d.message] = modelMessage{place: "ready", attempts: d.attempt - 1}
		}
		m.deliveries[id] = d
	}
	return ok
}

type modelTimer struct {
	at   time.Time
	fire func(*model)
}

// timers lists everything that will happen by itself, the earliest first.
func (m *model) timers() (timers []modelTimer) {
	for id, d := range m.deliveries {
		if d.state == session.Received {
			at := d.until
			if d.transaction != "" {
				at = d.limit
			}
			timers = append(timers, modelTimer{at, func(m *model) { m.expire(id) }})
		}
	}
	for id, msg := range m.messages {
		if msg.place == "delayed" {
			timers = append(timers, modelTimer{msg.readyAt, func(m *model) { m.messages[id] = modelMessage{place: "ready", attempts: msg.attempts} }})
		}
	}
	for id, t := range m.transactions {
		if t.state == txn.Open {
			timers = append(timers, modelTimer{t.until, func(m *model) { m.abort(id, false) }})
		}
	}
	slices.SortFunc(timers, func(a, b modelTimer) int { return a.at.Compare(b.at) })
	return timers
}

func (m *model) expire(id string) {
	d := m.deliveries[id]
	d.lost = true
	m.deliveries[id] = d
	if d.attempt >= maxAttempts {
		m.endLease(id, session.Rejected, "dead")
	} else {
		m.endLease(id, session.Expired, "ready")
	}
}

// brokerFault is how the first piece of a commit's work fails.
type brokerFault struct {
	err *driver.Error
	// tookEffect is for an unknown outcome, which can be either.
	tookEffect bool
}

// failCommit is commit on a broker that fails. An atomic one gets all of the work at once, and any other the sends first.
func (m *model) failCommit(transaction string, fault brokerFault, atomic bool, now time.Time) answer {
	t := m.transactions[transaction]
	var acks, deadLetters []string
	givesBack := false
	for _, id := range t.deliveries {
		switch d := m.deliveries[id]; {
		case !d.settling:
		case !d.how.Nack:
			acks = append(acks, id)
		case d.how.Reject || d.attempt >= maxAttempts:
			acks, deadLetters = append(acks, id), append(deadLetters, d.message)
		default:
			givesBack = givesBack || atomic && d.how.Delay == 0
		}
	}
	publishes, settles := len(t.sends)+len(deadLetters) > 0, len(acks) > 0 || givesBack
	if t.state != txn.Open || m.clone().commit(transaction, now) != ok || !publishes && !settles {
		return m.commit(transaction, now)
	}
	if fault.err.Progress == driver.NotSent {
		return classify(fault.err)
	}
	m.abort(transaction, false)
	t.state, t.failed, t.published = txn.Aborted, classify(fault.err), fault.tookEffect
	if fault.err.Progress == driver.OutcomeUnknown {
		t.state = txn.Unknown
		if settles && (atomic || !publishes) {
			m.loseSession(acks, atomic, fault.tookEffect)
		}
		if fault.tookEffect {
			t.strayDeadLetters = deadLetters
		}
	}
	m.transactions[transaction] = t
	return t.failed
}

// loseSession ends every lease, as closing a connection with acks in doubt does. Delays go on.
func (m *model) loseSession(acks []string, atomic, tookEffect bool) {
	for id, d := range m.deliveries {
		if d.state != session.Received {
			continue
		}
		d.lost = true
		m.deliveries[id] = d
		state, place := session.Expired, "ready"
		if slices.Contains(acks, id) && atomic {
			state = session.Unknown
		}
		if slices.Contains(acks, id) && tookEffect {
			place = "acked"
		} else if d.attempt >= maxAttempts {
			place = "dead" // as soon as it comes again
		}
		m.endLease(id, state, place)
	}
}
