package timeline

import (
	"cmp"
	"slices"
	"time"
)

const (
	// A lull is squeezed if it is at least longLull, and lullRatio times all that are shorter than that together.
	longLull  = time.Minute
	lullRatio = 4
	aftermath = 30 * time.Second // follows the boot and stays to scale, as the end of the last turn should
	tickGap   = 70               // the least room for a tick's label
)

// A piece of the axis lies between two moments at which the picture changes.
type piece struct {
	from, to     time.Duration
	offset, size time.Duration // where it is drawn, and as how long
}

// An axis maps uptime to x. It squeezes long lulls and all that follows the
// boot, so that hours of nothing leave room for the seconds that matter.
type axis struct {
	origin time.Duration // labelled 0
	pieces []piece
	size   time.Duration // of them all
}

func newAxis(b *boot, chain []bar) (a axis) {
	if b.start > bootIsOver { // a container, or readygate came to a running node
		a.origin = b.start
	}
	horizon := b.start + bootIsOver
	if len(chain) > 0 {
		horizon = chain[len(chain)-1].to + aftermath
	}
	moments := []time.Duration{a.origin, b.start, b.end}
	for _, r := range b.rows {
		for _, bar := range r.bars {
			moments = append(moments, bar.from, bar.to)
		}
	}
	moments = slices.DeleteFunc(moments, func(at time.Duration) bool { return at > horizon })
	slices.Sort(moments)

	busy := time.Second
	for i, at := range moments[1:] {
		if lull := at - moments[i]; lull < longLull {
			busy += lull
		}
	}
	at := a.origin
	extend := func(to, size time.Duration) {
		a.pieces = append(a.pieces, piece{at, to, a.size, size})
		at, a.size = to, a.size+size
	}
	for _, next := range moments {
		if next-at >= max(longLull, lullRatio*busy) {
			extend(next, busy/10)
		} else if next > at {
			extend(next, next-at)
		}
	}
	margin := max(a.size/25, instant)
	if extend(at+margin, margin); b.end > at {
		extend(b.end+(b.end-at)/12, min(a.size/5, b.end-at))
	}
	return a
}

func (a axis) x(at time.Duration) float64 {
	i, _ := slices.BinarySearchFunc(a.pieces, at, func(p piece, at time.Duration) int { return cmp.Compare(p.to, at) })
	if i == len(a.pieces) {
		return plotRight
	}
	p := a.pieces[i]
	offset := float64(p.offset) + float64(p.size)*float64(at-p.from)/float64(p.to-p.from)
	return plotLeft + (plotRight-plotLeft)*offset/float64(a.size)
}

// step returns a round time between ticks.
func (a axis) step() time.Duration {
	least := a.size / (plotRight - plotLeft) * tickGap
	for _, unit := range []time.Duration{10 * time.Millisecond, time.Second, time.Minute, time.Hour} {
		for _, count := range []int64{1, 2, 5, 10, 20, 30} {
			if step := time.Duration(count) * unit; step >= least {
				return step
			}
		}
	}
	return least.Round(24 * time.Hour)
}
