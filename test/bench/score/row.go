package score

import (
	"fmt"
	"math"
	"slices"
	"strconv"
)

// A Unit follows a row's numbers.
type Unit string

// The units.
const (
	Milliseconds Unit = "ms"
	MiB          Unit = "MiB"
	MB           Unit = "MB"
	OfACore      Unit = "% of a core"
	PerSecond    Unit = "a second"
)

// A Figure is what one contender scored.
type Figure struct {
	Name   string
	Value  float64
	Remark string
}

// Median sums up samples by their median and, if there are enough, their 90th percentile.
func Median(name string, samples []float64) Figure {
	figure := Figure{Name: name, Value: Quantile(samples, 0.5), Remark: fmt.Sprintf("n=%d", len(samples))}
	if len(samples) >= 10 {
		figure.Remark = "p90 " + number(Quantile(samples, 0.9)) + ", " + figure.Remark
	}
	return figure
}

// LowerQuartile sums up samples by the value that a quarter of them are below.
func LowerQuartile(name string, samples []float64) Figure {
	return Figure{Name: name, Value: Quantile(samples, 0.25), Remark: fmt.Sprintf("lower quartile of %d", len(samples))}
}

// Worst sums up samples by the largest.
func Worst(name string, samples []float64) Figure {
	return Figure{Name: name, Value: Quantile(samples, 1), Remark: fmt.Sprintf("worst of %d", len(samples))}
}

// A Target is an upper bound on readygate's figure.
type Target struct {
	bound float64
	peers []string // if any, bound is a multiple of the best of these
}

// AtMost is a bound in the row's unit.
func AtMost(bound float64) Target { return Target{bound: bound} }

// Times is a bound relative to the best of the named peers.
func Times(factor float64, peer string, others ...string) Target {
	return Target{bound: factor, peers: append([]string{peer}, others...)}
}

// A Row is one piece of work, measured.
type Row struct {
	Work    string
	Unit    Unit
	Ours    Figure
	Peers   []Figure
	Targets []Target
}

// judge returns the ratio to the best peer, or NaN if there is none. A figure
// that is lacking meets nothing.
func (r Row) judge(target Target) (ratio float64, met bool) {
	if len(target.peers) == 0 {
		return math.NaN(), r.Ours.Value <= target.bound
	}
	best := math.Inf(1)
	for _, name := range target.peers {
		i := slices.IndexFunc(r.Peers, func(f Figure) bool { return f.Name == name })
		if i < 0 || r.Peers[i].Value <= 0 {
			return math.NaN(), false
		}
		best = min(best, r.Peers[i].Value)
	}
	ratio = r.Ours.Value / best
	return ratio, ratio <= target.bound
}

// number keeps three significant digits, and every digit before the point.
func number(v float64) string {
	decimals := 0
	if size := math.Abs(v); size > 0 && size < 100 {
		decimals = min(2-int(math.Floor(math.Log10(size))), 4)
	}
	return strconv.FormatFloat(v, 'f', decimals, 64)
}
