package commit

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"stompgate/internal/message"
	"stompgate/internal/session"
)

// deadLetter is the send that takes a rejected message to its dead-letter queue, or nil for nil.
func (c *Committer) deadLetter(d *session.DeadLetter) *message.Send {
	if d == nil {
		return nil
	}
	letter, reason := &message.Send{To: d.From.DeadLetterQueue(), Message: d.Message}, d.Reason
	if cut := c.Driver.Fit(&letter.Message); len(cut) > 0 {
		const maxNamed = 10
		reason += " (cut short to fit the broker: " + strings.Join(cut[:min(len(cut), maxNamed)], ", ") + ")"
	}
	headers := slices.DeleteFunc(slices.Clone(letter.Message.Headers), func(h message.Header) bool { return message.IsDeadLetterHeader(h.Name) })
	headers = append(headers,
		message.Header{Name: message.HeaderDeadLetterReason, Value: reason},
		message.Header{Name: message.HeaderDeadLetterOrigin, Value: d.From.Name()},
		message.Header{Name: message.HeaderDeadLetterAttempts, Value: strconv.Itoa(d.Attempts)},
		message.Header{Name: message.HeaderDeadLetterTime, Value: time.Now().UTC().Format(time.RFC3339Nano)},
	)
	letter.Message.Headers = headers
	return letter
}
