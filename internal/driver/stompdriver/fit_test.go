package stompdriver

import (
	"slices"
	"strings"
	"testing"

	"stompgate/internal/driver"
	"stompgate/internal/message"
	"stompgate/internal/stomp"
)

func TestFitCutsOnlyWhatActiveMQWouldCloseTheConnectionOver(t *testing.T) {
	b := &Broker{}
	b.known.Store(&knownBroker{dialect: &activeMQ{}, info: driver.Info{Version: "1.2"}})
	long, grows := strings.Repeat("a", 8000), strings.Repeat("é:", 2600)
	original := []message.Header{{Name: "long", Value: long}, {Name: "grows", Value: grows}}
	m := message.Message{CorrelationID: long + long, Headers: original}

	if cut := b.Fit(&m); !slices.Equal(cut, []string{"correlation_id", "grows"}) {
		t.Errorf("cut %q", cut)
	}
	if err := checkActiveMQHeaders(&m, stomp.V12); err != nil || m.Header("long") != long || original[1].Value != grows {
		t.Errorf("it still does not fit (%v), or more was changed than had to be", err)
	}
	if textFlaw(m.Header("grows"), stomp.V12) != "" {
		t.Error("a character was split")
	}
}
