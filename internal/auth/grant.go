package auth

import (
	"strings"

	"stompgate/internal/message"
)

// grant allows one action on the queues, or the topics, whose names match.
type grant struct {
	send  bool // else receive
	topic bool // else queue
	name  pattern
	// subscription is matched apart from the topic, so that a * never spans the colon between them.
	subscription pattern
}

func (g grant) allowsSend(to message.Destination) bool {
	return g.send && g.topic == to.Topic && g.name.matches(to.Name)
}

func (g grant) allowsReceive(from message.Source) bool {
	if g.send || g.topic != from.IsSubscription() {
		return false
	}
	if g.topic {
		return g.name.matches(from.Topic) && g.subscription.matches(from.Subscription)
	}
	return g.name.matches(from.Queue)
}

// pattern is the literal parts of a name in which each * stands for any run of characters.
type pattern []string

func newPattern(text string) pattern { return strings.Split(text, "*") }

func (p pattern) matches(name string) bool {
	if len(p) == 1 {
		return name == p[0]
	}
	rest, found := strings.CutPrefix(name, p[0])
	if !found {
		return false
	}
	for _, part := range p[1 : len(p)-1] {
		if _, rest, found = strings.Cut(rest, part); !found {
			return false
		}
	}
	return strings.HasSuffix(rest, p[len(p)-1])
}
