package stomp

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// NegotiateHeartBeat takes our heart-beat header and the peer's ("" if there is none). It returns the longest that we
// may stay silent, and the longest that the peer may. Zero means that there are no heart-beats in that direction.
func NegotiateHeartBeat(mine, theirs string) (send, expect time.Duration, err error) {
	iCan, iWant, err := parseHeartBeat(mine)
	if err != nil {
		return 0, 0, err
	}
	theyCan, theyWant, err := parseHeartBeat(theirs)
	if err != nil {
		return 0, 0, err
	}
	return agreedInterval(iCan, theyWant), agreedInterval(theyCan, iWant), nil
}

func agreedInterval(can, want time.Duration) time.Duration {
	if can == 0 || want == 0 {
		return 0
	}
	return max(can, want)
}

func parseHeartBeat(header string) (can, want time.Duration, err error) {
	if header == "" {
		return 0, 0, nil
	}
	first, second, _ := strings.Cut(header, ",")
	// 32 bits of milliseconds are 49 days, which leaves callers room to multiply.
	canMillis, canErr := strconv.ParseUint(strings.TrimSpace(first), 10, 32)
	wantMillis, wantErr := strconv.ParseUint(strings.TrimSpace(second), 10, 32)
	if canErr != nil || wantErr != nil {
		return 0, 0, fmt.Errorf("%w: heart-beat is not two counts of milliseconds, such as 10000,10000", ErrMalformed)
	}
	return time.Duration(canMillis) * time.Millisecond, time.Duration(wantMillis) * time.Millisecond, nil
}
