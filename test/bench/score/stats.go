// Package score turns the benchmark's samples into figures, verdicts and a table.
package score

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// Quantile interpolates between the two nearest samples. With none it returns
// NaN, which meets no target.
func Quantile(samples []float64, q float64) float64 {
	if len(samples) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(samples))
	whole, part := math.Modf(q * float64(len(sorted)-1))
	below := int(whole)
	above := min(below+1, len(sorted)-1)
	return sorted[below] + part*(sorted[above]-sorted[below])
}

// Growth returns how far the peak of a series' last third lies above that of
// its middle third. The first third is warm-up, and peaks ignore the garbage
// collector's sawtooth.
func Growth(series []float64) float64 {
	third := len(series) / 3
	last := len(series) - third
	return Quantile(series[last:], 1) - Quantile(series[last-third:last], 1)
}

// Phases returns one random moment from each of n equal parts of period, in
// random order. A poller's median then needs far fewer rounds to settle than
// with independent draws.
func Phases(n int, period time.Duration) []time.Duration {
	phases := make([]time.Duration, n)
	for i, part := range rand.Perm(n) {
		phases[i] = time.Duration((float64(part) + rand.Float64()) / float64(n) * float64(period))
	}
	return phases
}

// Millis returns d in the unit of every timed figure.
func Millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
