package ledger

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"stompgate/internal/testkit/gatewaytest"
	"stompgate/internal/testkit/realpostgres"
)

// ownDatabase gives the scene a ledger on a server that it may kill or freeze.
func (s *scene) ownDatabase() *realpostgres.Server {
	s.Helper()
	server := realpostgres.Own(s.T, realpostgres.Options{})
	s.ledger = server.Database(s)
	return server
}

func (s *scene) awaitUnready() {
	s.Helper()
	s.eventually("/readyz is a 503", func() bool { return s.api.Get(s, "/readyz").Status == http.StatusServiceUnavailable })
}

// wantOutage checks a gateway that has found its ledger down. It holds a lease, and waiting has a message.
func (s *scene) wantOutage(held delivery, waiting string) {
	s.Helper()
	never := s.name("never")
	for _, answer := range []*gatewaytest.Response{
		s.transact(oneShot(ack(held), sendTo(never, "never"))),
		s.transact(with(oneShot(sendTo(never, "never")), "id", "refused")),
		s.api.Post(s, "/v1/deliveries/"+held.ID+"/ack", nil),
		s.api.Post(s, queuePath(waiting)+"/receive", nil),
		s.api.Post(s, queuePath(never)+"/messages", "never", "Idempotency-Key", "refused"),
		s.api.Post(s, queuePath(never)+"/messages?delay=1ms", "never"),
		s.api.Get(s, "/v1/outbox"),
	} {
		if !answer.Problem(s, http.StatusServiceUnavailable, "ledger_unavailable").Retryable {
			s.Errorf("want it retryable, but %s", answer)
		}
	}
	s.equal("the lease", s.stateOf(held), "RECEIVED")
	s.equal("stompgate_ledger_up", s.api.Metric(s, "stompgate_ledger_up"), 0)
	s.api.Get(s, "/healthz").Want(s, http.StatusOK)
	s.send(waiting, "during")
}

// wantRecovery follows wantOutage.
func (s *scene) wantRecovery(held delivery, waiting string) {
	s.Helper()
	s.api.WaitReady(s)
	s.equal("the lease", s.settle(held, "ack"), "ACK")
	both := s.receiveAt(queuePath(waiting), 2)
	s.equal("the messages", slices.Sorted(slices.Values(bodiesOf(both))), []string{"before", "during"})
	s.equal("their attempts", []int{both[0].Attempt, both[1].Attempt}, []int{1, 1})
	s.equal("their guarantee", s.commit(ack(both[0]), ack(both[1]), sendTo(s.name("out"), "after")).Guarantee, exactlyOnce)
	s.outbox(0)
	s.wantOnly(s.name("never"))
}

func TestWithTheLedgerDownNothingIsCommittedOrCounted(t *testing.T) {
	each(t, slices.Concat(withBrokerIDs, amqpQuorum), func(s *scene) {
		server := s.ownDatabase()
		s.start("--max-attempts", "1")
		held, waiting, slow := s.input(), s.name("waiting"), s.name("slow")
		s.send(waiting, "before")
		s.send(slow, "its worker cannot ack it")
		expiring := s.next(slow)

		server.Kill()
		s.awaitUnready()
		s.wantOutage(held, waiting)
		s.settle(expiring, "extend?lease=1s")
		s.eventually("the lease has ended", func() bool { return s.stateOf(expiring) != "RECEIVED" })

		s.must(server.Restart(s.Context()))
		s.wantRecovery(held, waiting)
		s.equal("the attempt after a lease that the outage used up", s.next(slow).Attempt, 1)
	})
}

// These wait out a short --commit-timeout, which their other commits must meet. So no other test runs beside them.
func TestACommitInDoubt(t *testing.T) {
	t.Run("takes effect once if the ledger froze", testFrozenLedger)
	t.Run("is finished when the ledger confirms it", testUnconfirmedWrite)
}

// The commit may have reached the server before it froze or not, so either truth may follow.
func testFrozenLedger(t *testing.T) {
	each(t, slices.Concat(withBrokerIDs, amqpQuorum), func(s *scene) {
		server := s.ownDatabase()
		s.start("--commit-timeout", "5s")
		held, d, waiting, out := s.input(), s.input(), s.name("waiting"), s.name("doubted")
		s.send(waiting, "before")

		id := s.putInDoubt(server.Freeze, server.Thaw, ack(d), sendTo(out, "once"))
		s.awaitUnready()
		s.wantOutage(held, waiting)

		server.Thaw()
		if s.awaitTruth(id) == "OPEN" {
			s.wantOnly(out)
		}
		s.equal("the repeated commit", s.api.Post(s, "/v1/transactions/"+id+"/commit", nil).Transaction(s, http.StatusOK).State, "COMMITTED")
		s.awaitEmptyOutbox()
		s.wantOnly(out, "once")
		s.wantRecovery(held, waiting)
		s.wantOnly(d.Queue)
	})
}

// A server that waits for an absent standby has the write, and does not say so.
func testUnconfirmedWrite(t *testing.T) {
	each(t, slices.Concat(withBrokerIDs, stompOld), func(s *scene) {
		server := s.ownDatabase()
		waitFor := func(standby string) {
			query := func(sql string) string {
				answer, err := server.Query(s.Context(), server.URL(), sql)
				s.must(err)
				return strings.TrimSpace(answer)
			}
			query("ALTER SYSTEM SET synchronous_standby_names = '" + standby + "'")
			query("SELECT pg_reload_conf()")
			s.eventually("the server has the setting", func() bool { return query("SHOW synchronous_standby_names") == standby })
			query("CHECKPOINT") // it is the checkpointer that puts the setting into force
		}
		s.start("--commit-timeout", "5s")
		d, out := s.input(), s.name("out")

		id := s.putInDoubt(func() { waitFor("absent") }, func() { waitFor("") }, ack(d), sendTo(out, "once"))
		path := "/v1/transactions/" + id
		s.equal("the state", s.outcome(id).State, "COMMITTING")
		s.api.Post(s, path+"/commit", nil).Problem(s, http.StatusGatewayTimeout, "outcome_unknown")
		if answer := s.api.Delete(s, path); answer.Status == http.StatusOK {
			s.Errorf("a commit in doubt cannot be aborted, but %s", answer)
		}

		waitFor("")
		s.equal("the truth", s.awaitTruth(id), "COMMITTED")
		s.equal("the input", s.stateOf(d), "ACK")
		s.awaitEmptyOutbox()
		s.wantOnly(out, "once")
		s.start()
		s.wantOnly(d.Queue)
	})
}

// putInDoubt returns with the server stalled and a commit in doubt. If the stall has caught another of the gateway's
// writes first, the commit is refused, and is tried again.
func (s *scene) putInDoubt(stall, resume func(), operations ...object) (id string) {
	s.Helper()
	id = s.transact(object{"timeout": forever, "operations": operations}).Transaction(s, http.StatusCreated).ID
	s.eventually("a commit is in doubt", func() bool {
		s.outbox(0) // which waits for the other writes
		stall()
		answer := s.api.Post(s, "/v1/transactions/"+id+"/commit", nil)
		if answer.Status == http.StatusGatewayTimeout {
			tx := answer.Problem(s, http.StatusGatewayTimeout, "outcome_unknown").Transaction
			s.equal("the answer shows COMMITTING", tx != nil && tx.State == "COMMITTING", true)
			return true
		}
		answer.Problem(s, http.StatusServiceUnavailable, "ledger_unavailable")
		resume()
		s.api.WaitReady(s)
		return false
	})
	return id
}

func (s *scene) awaitTruth(id string) (state string) {
	s.Helper()
	s.eventually("the doubt has ended", func() bool {
		answer := s.api.Get(s, "/v1/transactions/"+id)
		if answer.Status == http.StatusServiceUnavailable {
			return false
		}
		state = answer.Transaction(s, http.StatusOK).State
		return state != "COMMITTING"
	})
	s.api.WaitReady(s)
	return state
}
