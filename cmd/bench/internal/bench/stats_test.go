package bench

import (
	"math"
	"slices"
	"testing"
	"time"
)

// withRates makes a series of rounds that each lasted a second.
func withRates(rates ...int) series {
	var s series
	for _, rate := range rates {
		s = append(s, sample{phase: phase{messages: rate, elapsed: time.Second}})
	}
	return s
}

func withLatencies(sorted ...time.Duration) sample {
	return sample{phase: phase{messages: len(sorted), elapsed: time.Second, latencies: sorted}}
}

func TestMedian(t *testing.T) {
	for want, values := range map[float64][]float64{7: {7}, 2: {900, 1, 2}, 2.5: {4, 1, 3, 2}} {
		before := slices.Clone(values)
		if got := median(values); got != want || !slices.Equal(values, before) {
			t.Errorf("median(%v) = %v and left %v, want %v", before, got, values, want)
		}
	}
	if got := median(nil); !math.IsNaN(got) {
		t.Errorf("the median of nothing is %v, want NaN", got)
	}
}

func TestPercentileIsTheNearestRank(t *testing.T) {
	for _, c := range []struct {
		count   int
		percent float64
		want    time.Duration
	}{{0, 50, 0}, {1, 99, 1}, {4, 0, 1}, {4, 50, 2}, {5, 50, 3}, {10, 99, 10}, {100, 99, 99}, {1000, 99, 990}, {1000, 100, 1000}} {
		var sorted []time.Duration
		for i := range c.count {
			sorted = append(sorted, time.Duration(i+1))
		}
		if got := percentile(sorted, c.percent); got != c.want {
			t.Errorf("percentile %v of 1..%d = %d, want %d", c.percent, c.count, got, c.want)
		}
	}
}

func TestLatencyPoolsTheRounds(t *testing.T) {
	s := series{withLatencies(5, 90), withLatencies(1, 2, 3)}
	if p50, worst := s.latency(50), s.latency(100); p50 != 3 || worst != 90 {
		t.Errorf("p50 %d and worst %d, want 3 and 90", p50, worst)
	}
}

func TestRatiosPairEachRoundWithItsNeighbour(t *testing.T) {
	got := withRates(100, 400, 900).ratios(withRates(50, 800, 300), sample.rate)
	if want := []float64{2, 0.5, 3}; !slices.Equal(got, want) {
		t.Errorf("ratios = %v, want %v", got, want)
	}
	if got := withRates(100).ratios(nil, sample.rate); len(got) != 0 {
		t.Errorf("ratios to a contender that did not run = %v", got)
	}
}

func TestRateAndCPUArePerMessage(t *testing.T) {
	s := sample{
		phase: phase{messages: 1000, elapsed: 250 * time.Millisecond},
		cpu:   cpuTimes{gateway: 30 * time.Millisecond, broker: 200 * time.Millisecond, client: 5 * time.Millisecond},
	}
	got := []float64{s.rate(), s.gatewayMicros(), s.brokerMicros(), s.clientMicros()}
	if want := []float64{4000, 30, 200, 5}; !slices.Equal(got, want) {
		t.Errorf("rate and CPU = %v, want %v", got, want)
	}
}

func TestEachContenderStartsInTurn(t *testing.T) {
	for round, want := range []string{"abc", "bca", "cab", "abc"} {
		if got := string(rotated([]byte("abc"), round)); got != want {
			t.Errorf("round %d runs %s, want %s", round, got, want)
		}
	}
}
