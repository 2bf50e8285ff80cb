package timeline

import (
	"slices"
	"time"

	"readygate/gate/option"
)

const (
	foldWidth = 64  // of a long lull within the boot
	tailWidth = 130 // of all that follows the boot
	maxFolds  = 4
	// A lull is folded if it is at least minFold, and foldRatio times all the shorter ones together.
	minFold   = time.Minute
	foldRatio = 4
	tickGap   = 70 // the least room for a tick's label
)

// A piece is a stretch of the axis with one scale.
type piece struct {
	from, to    time.Duration
	left, right float64
	squeezed    bool
}

// An axis maps uptime to x. It squeezes long lulls, so that hours of nothing
// leave room for the seconds that matter.
type axis struct {
	origin time.Duration // labelled 0
	pieces []piece
	step   time.Duration // between ticks
}

func newAxis(b *boot, c chain, left, right float64) axis {
	var a axis
	if b.start > bootIsOver { // a container, or readygate came to a running node
		a.origin = b.start
	}
	moments := b.moments(a.origin)
	bootEnd := min(b.end, b.start+bootIsOver)
	if len(c.links) > 0 {
		bootEnd = c.links[len(c.links)-1].to
	}
	count, _ := slices.BinarySearch(moments, bootEnd+1)
	folds, busy := findFolds(moments[:count])
	// What follows closely, such as the end of the last turn, stays to scale.
	for count < len(moments) && moments[count] <= bootEnd+max(busy/2, 5*time.Second) {
		count++
	}
	end := moments[count-1]
	end += max((busy+end-bootEnd)/25, 100*time.Millisecond)

	at := a.origin
	for _, fold := range folds {
		a.pieces = append(a.pieces, piece{from: at, to: fold.from}, fold)
		at = fold.to
	}
	a.pieces = append(a.pieces, piece{from: at, to: end})
	if b.end > end {
		a.pieces = append(a.pieces, piece{from: end, to: b.end + (b.end-end)/12, right: tailWidth, squeezed: true})
	}
	a.spread(left, right)
	return a
}

// moments returns, in order, every time at which the picture changes.
func (b *boot) moments(origin time.Duration) []time.Duration {
	moments := []time.Duration{origin, b.start, b.end}
	for _, r := range b.rows {
		for _, bar := range slices.Concat(r.states, r.bars) {
			moments = append(moments, bar.from, min(bar.to, b.end))
		}
		for _, mark := range r.marks {
			moments = append(moments, mark.at)
		}
	}
	slices.Sort(moments)
	return slices.Compact(moments)
}

// findFolds returns the lulls to squeeze, and the time that is left.
func findFolds(moments []time.Duration) (folds []piece, busy time.Duration) {
	var lulls []time.Duration
	for i := 1; i < len(moments); i++ {
		lulls = append(lulls, moments[i]-moments[i-1])
	}
	sorted := slices.Sorted(slices.Values(lulls))
	least := unsettled
	for i, lull := range sorted {
		if len(sorted)-i <= maxFolds && lull >= minFold && busy >= time.Second && lull/foldRatio > busy {
			least = lull
			break
		}
		busy += lull
	}
	margin := busy / 25 // keeps a fold clear of the marks at its ends
	for i, lull := range lulls {
		if lull >= least {
			folds = append(folds, piece{from: moments[i] + margin, to: moments[i+1] - margin, right: foldWidth, squeezed: true})
		}
	}
	return folds, busy
}

// spread places the pieces. A squeezed one comes with its width in right.
func (a *axis) spread(left, right float64) {
	room, seconds := right-left, 0.0
	for _, p := range a.pieces {
		if room -= p.right; !p.squeezed {
			seconds += (p.to - p.from).Seconds()
		}
	}
	perSecond := room / seconds
	for i := range a.pieces {
		p := &a.pieces[i]
		width := p.right
		if !p.squeezed {
			width = (p.to - p.from).Seconds() * perSecond
		}
		p.left, p.right, left = left, left+width, left+width
	}
	a.step = roundStep(time.Duration(tickGap / perSecond * float64(time.Second)))
}

func roundStep(least time.Duration) time.Duration {
	for _, unit := range []time.Duration{10 * time.Millisecond, time.Second, time.Minute, time.Hour} {
		for _, count := range []int64{1, 2, 5, 10, 20, 30} {
			if step := time.Duration(count) * unit; step >= least {
				return step
			}
		}
	}
	const day = 24 * time.Hour
	return least.Truncate(day) + day
}

func (a axis) x(at time.Duration) float64 {
	for _, p := range a.pieces {
		if at < p.to {
			return p.left + (p.right-p.left)*float64(max(at-p.from, 0))/float64(max(p.to-p.from, 1))
		}
	}
	return a.pieces[len(a.pieces)-1].right
}

// ticks returns the round times within the pieces that are to scale.
func (a axis) ticks() []time.Duration {
	var ticks []time.Duration
	for _, p := range a.pieces {
		if p.squeezed {
			continue
		}
		for at := a.origin + (p.from - a.origin + a.step - 1).Truncate(a.step); at < p.to; at += a.step {
			ticks = append(ticks, at)
		}
	}
	return ticks
}

// short writes a duration to the precision that a reader of the picture needs.
func short(d time.Duration) string {
	switch {
	case d < time.Second:
		d = d.Round(time.Millisecond)
	case d < time.Minute:
		d = d.Round(100 * time.Millisecond)
	default:
		d = d.Round(time.Second)
	}
	return option.Duration(d).String()
}

// rough is short for a lull, whose label has little room.
func rough(d time.Duration) string {
	if d >= time.Hour {
		d = d.Round(time.Minute)
	}
	return short(d)
}
