package receiving

import (
	"strconv"
	"testing"

	"stompgate/internal/testkit/realbroker"
)

// Such a login cannot renew, so the gateway holds its delayed messages once they are near the limit.
func TestDelaysOfAReadOnlyLoginBlockNoOtherMessage(t *testing.T) {
	where(t, target.quorum, func(s *scene) {
		s.deliveryLimit = lowLimit
		login := realbroker.User{Name: uniqueName(), Password: "a-password", Configure: realbroker.Everything, Read: realbroker.Everything}
		s.must(s.broker.AddUser(s.Context(), login))
		delayed := numbered("delayed", fewConnections)
		q, g := s.queue(delayed...), s.gateway("--auth", "broker", "--max-connections", strconv.Itoa(fewConnections))
		reader := g.as(login)
		for _, d := range reader.lease(q, len(delayed)) {
			reader.delay(d, forever)
		}
		for _, body := range numbered("m", lowLimit+2) {
			s.publish(q, body)
			pause()
			wantBodies(s.T, reader.consume(q, 1, 1), body)
			pause()
		}
		s.wantKept(g, q, delayed...)
	})
}
