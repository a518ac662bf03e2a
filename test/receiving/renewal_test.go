package receiving

import (
	"testing"

	"stompgate/internal/testkit/linkproxy"
)

func TestRenewalIsTriedAgainAfterALinkIsCut(t *testing.T) {
	where(t, target.quorum, func(s *scene) {
		s.deliveryLimit = lowLimit
		q := s.queue("m")
		s.overAMQP().wear(q, lowLimit) // its next delivery is its last
		proxy := linkproxy.Start(s.T, s.address)
		g := s.gatewayAt(proxy.Address(), "--max-attempts", "100")
		proxy.At(linkproxy.Command("SEND"), linkproxy.CutBefore)
		wantBodies(s.T, g.receiveAndRelease(q, 1), "m")

		s.witness(q).await("m")
	})
}
