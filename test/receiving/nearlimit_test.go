package receiving

import "testing"

func TestMessageThatArrivesNearTheLimitWhileMemoryIsFullIsNotLost(t *testing.T) {
	where(t, target.quorum, func(s *scene) {
		s.deliveryLimit = lowLimit
		worn := padded(300_000, "worn")
		q, g, rabbit := s.queue(worn...), s.gatewayWithLittleMemory(), s.overAMQP()
		rabbit.wear(q, lowLimit-1)
		elsewhere := rabbit.get(q)
		waiting := g.startPolls(q)[0]
		eventually(s.T, "the gateway has subscribed", func() bool {
			state, err := rabbit.channel.QueueDeclarePassive(q.name, true, false, false, false, nil)
			s.must(err)
			return state.Consumers > 0
		})
		leased := s.fillMemory(g)
		s.must(elsewhere.Reject(true)) // its next delivery is its last
		pause()

		g.ack(leased...)
		if got := waiting.await(s.T).Deliveries(s.T); len(got) == 0 {
			s.Error("the poll got nothing, though there was memory again")
		}
		s.wantKept(g, q, worn...)
	})
}
