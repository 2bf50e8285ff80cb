package timeline

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"readygate/gate"
	"readygate/gate/option"
)

const (
	pageWidth  = 1100
	pageMargin = 20
	plotLeft   = 260
	plotRight  = pageWidth - pageMargin
	nameLeft   = pageMargin + 34
	lineHeight = 18
	rowHeight  = 30
	barHeight  = 18
	thinnest   = 2 // bar

	maxRows     = 60
	maxTimeouts = 8 // listed with their causes
)

// WriteSVG draws one boot's gates, waits, turns and late releases on one time
// axis, and marks the chain that decided how long the boot took.
func WriteSVG(w io.Writer, events []gate.Event) error {
	p := &picture{boot: newBoot(events), used: map[class]bool{}, y: pageMargin + 14}
	if len(p.rows) == 0 {
		p.text(pageMargin, p.y, "title", "No gate or wait is on record for this boot")
	} else {
		p.draw()
	}
	height := int(p.y) + pageMargin
	_, err := fmt.Fprintf(w, `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img">
<title>The boot, as readygate saw it</title>
<style>%[3]s</style>
<rect x="0.5" y="0.5" width="%[4]d" height="%[5]d" rx="6" class="page"/>
%[6]s</svg>
`, pageWidth, height, styleSheet, pageWidth-1, height-1, p.Bytes())
	return err
}

// A picture is drawn from the top down.
type picture struct {
	canvas
	*boot
	chain    chain
	axis     axis
	y        float64
	tops     map[*row]float64 // of the rows that are shown
	timeouts []*wait
	used     map[class]bool
}

func (p *picture) draw() {
	p.chain = p.findChain()
	p.axis = newAxis(p.boot, p.chain, plotLeft, plotRight)
	for _, w := range p.waits {
		if w.outcome == gate.WaitTimedOut {
			p.timeouts = append(p.timeouts, w)
		}
	}
	p.drawHeading()

	rows := p.shownRows()
	top := p.y + 2*lineHeight
	p.y, p.tops = top+float64(len(rows)*rowHeight), map[*row]float64{}
	for i, r := range rows {
		p.tops[r] = top + float64(i*rowHeight)
		if i%2 == 0 {
			p.rect(pageMargin-6, p.tops[r], plotRight-pageMargin+12, rowHeight, "band", "")
		}
	}
	p.drawAxis(top)
	for _, r := range rows {
		p.drawName(r)
		p.drawBars(r)
	}
	p.drawChain()
	for _, r := range rows {
		p.drawMarks(r)
	}
	if left := len(p.rows) - len(rows); left > 0 {
		p.y += lineHeight
		p.text(pageMargin, p.y, "muted", fmt.Sprintf("%d more rows are left out", left))
	}
	p.drawLegend()
	p.drawTimeouts()
}

// shownRows keeps the chain and the timeouts if not every row fits.
func (p *picture) shownRows() []*row {
	keep := map[*row]bool{}
	add := func(r *row) {
		if len(keep) < maxRows {
			keep[r] = true
		}
	}
	for _, l := range p.chain.links {
		add(l.row)
	}
	for _, w := range p.timeouts {
		add(w.row)
	}
	for _, r := range p.rows {
		add(r)
	}
	return slices.DeleteFunc(slices.Clone(p.rows), func(r *row) bool { return !keep[r] })
}

func (p *picture) when(at time.Duration) string { return short(at - p.axis.origin) }

func (r *row) title() string {
	switch r.kind {
	case gateRow:
		return "gate " + clip(r.name, 300)
	case waitRow:
		return "the wait for " + clip(r.name, 300)
	default:
		return clip(r.name, 300)
	}
}

func (p *picture) drawHeading() {
	const room = plotRight - pageMargin
	heading := "No wait is on record for this boot"
	var steps []string
	for _, l := range p.chain.links {
		step := l.row.title()
		if l.to-l.from >= instant {
			step += " (" + short(l.to-l.from) + ")"
		}
		steps = append(steps, strings.ReplaceAll(step, " ", "\u00a0")) // a line breaks only between steps
		switch {
		case !p.chain.finished:
			heading = fmt.Sprintf("The boot did not finish: %s gave up at %s", l.row.title(), p.when(l.to))
		case l.row.kind == unitRow:
			heading = fmt.Sprintf("The last unit, %s, was released at %s", l.row.title(), p.when(l.to))
		default:
			heading = fmt.Sprintf("The last wait, for %s, passed at %s", clip(l.row.name, 300), p.when(l.to))
		}
	}
	p.text(pageMargin, p.y, "title", clip(heading, room/(boldSize*16/12)))
	if len(steps) > 0 {
		p.y += 4
		for _, line := range wrap("Decided by: "+strings.Join(steps, " → "), room/boldSize, 4) {
			p.y += lineHeight
			p.text(pageMargin, p.y, "on-chain", line)
		}
	}
	zero := "the kernel started"
	if p.axis.origin > 0 {
		zero = "the first event came"
	}
	p.y += lineHeight
	p.text(pageMargin, p.y, "small muted", fmt.Sprintf("Times count from when %s, %s", zero, p.clock.Add(p.axis.origin).UTC().Format("2006-01-02 15:04:05 MST")))
}

func (p *picture) drawAxis(top float64) {
	var taken [][2]float64
	label := func(x float64, text string) {
		from, to := x-textWidth(text)/2-3, x+textWidth(text)/2+3
		if to < pageWidth && !slices.ContainsFunc(taken, func(t [2]float64) bool { return from < t[1] && t[0] < to }) {
			taken = append(taken, [2]float64{from, to})
			p.centred(x, top-8, "small muted", text)
		}
	}
	for _, piece := range p.axis.pieces {
		if piece.squeezed {
			p.used["squeeze"] = true
			p.rect(piece.left, top-4, piece.right-piece.left, p.y-top+8, "squeeze", "")
			label((piece.left+piece.right)/2, "+"+rough(min(piece.to, p.end)-piece.from))
		}
	}
	for _, at := range p.axis.ticks() {
		x := p.axis.x(at)
		p.printf(`<path d="M%.1f %.1fV%.1f" class="grid"/>`+"\n", x, top-4, p.y)
		label(x, option.Duration(at-p.axis.origin).String())
	}
}

func (p *picture) drawName(r *row) {
	y, classes, size := p.tops[r]+rowHeight/2+3, "name", normalSize
	if p.chain.has(r) {
		classes, size = "on-chain", boldSize
	}
	p.text(pageMargin, y, "small muted", string(r.kind))
	p.text(nameLeft, y, classes, clip(r.name, (plotLeft-nameLeft-8)/size))
}

// A spot is a place on a row. One shape of a class is drawn there, however many events share it.
type spot struct {
	class    class
	from, to int
}

func (p *picture) drawBars(r *row) {
	y := p.tops[r] + (rowHeight-barHeight)/2 - 1
	// An open stretch goes underneath, so that the briefest closing shows.
	states := slices.Clone(r.states)
	slices.SortStableFunc(states, func(a, b bar) int { return cmp.Compare(b.class, a.class) })
	drawn := map[spot]bool{}
	for _, b := range slices.Concat(states, r.bars) {
		left, right := p.axis.x(b.from), p.axis.x(b.to)
		if at := (spot{b.class, int(left / thinnest), int(right / thinnest)}); !drawn[at] && len(drawn) < plotRight-plotLeft {
			drawn[at], p.used[b.class] = true, true
			p.drawBar(b, left, max(right-left, thinnest), y)
		}
	}
}

func (p *picture) drawBar(b bar, x, width, y float64) {
	const padding, leastLabel = 12, 30 // the padding clears a mark at either end
	tip := ""
	if width > 2*thinnest {
		tip = fmt.Sprintf("%s from %s", b.class, p.when(b.from))
		if b.to != unsettled {
			tip += " for " + short(b.to-b.from)
		}
		if b.label != "" {
			tip += ": " + b.label
		}
	}
	p.rect(x, y, width, barHeight, b.class, tip)
	if room := width - padding - 8; room >= leastLabel && b.label != "" {
		p.text(x+padding, y+13, "inside", clip(b.label, room))
	}
}

func (p *picture) drawChain() {
	var points []string
	for _, l := range p.chain.links {
		y := p.tops[l.row] + (rowHeight+barHeight)/2 + 1.5
		points = append(points, fmt.Sprintf("%.1f,%.1f %.1f,%.1[2]f", p.axis.x(l.from), y, p.axis.x(l.to)))
	}
	if len(points) > 0 {
		p.used["chain"] = true
		p.printf(`<polyline points="%s" class="chain"/>`+"\n", strings.Join(points, " "))
	}
}

func (p *picture) drawMarks(r *row) {
	const cell = 8
	y := p.tops[r] + rowHeight/2 - 1
	drawn := map[spot]bool{}
	for _, onTop := range []bool{false, true} {
		for _, m := range r.marks {
			x := p.axis.x(m.at)
			if at := (spot{class: m.class, from: int(x / cell)}); !drawn[at] && onTop == (m.class == classTimeout) {
				drawn[at], p.used[m.class] = true, true
				if m.class == classReleased {
					x -= 5 // the wait that it starts passes in the same instant
				}
				p.symbol(x, y, m.class, p.when(m.at)+": "+m.label)
			}
		}
	}
	for i, w := range p.timeouts[:min(len(p.timeouts), maxTimeouts)] {
		if w.row == r {
			p.drawNumber(p.axis.x(w.to), y, i, p.when(w.to)+": timeout: "+w.cause)
		}
	}
}

func (p *picture) drawNumber(x, y float64, index int, tip string) {
	p.symbol(x, y, classTimeout, tip)
	p.centred(x, y+4, "badge", strconv.Itoa(index+1))
}

func (p *picture) drawLegend() {
	p.y += lineHeight + 12
	x := float64(pageMargin)
	for _, key := range []struct {
		class  class
		isMark bool
		text   string
	}{
		{classClosed, false, "gate closed"}, {classOpen, false, "gate open"}, {classBypassed, false, "bypassed"},
		{classCheck, false, "waiting on a check"}, {classSettle, false, "waiting out stable_for"},
		{classQueued, false, "queued for a turn"}, {classTurn, false, "has the turn"}, {classRefused, false, "refused"},
		{classPassed, true, "passed"}, {classTimeout, true, "timed out"}, {classReleased, true, "released late"},
		{classInterrupted, true, "interrupted"}, {classExpired, true, "turn expired"}, {classNote, true, "other event"},
		{"chain", false, "decided the boot time"}, {"squeeze", false, "not to scale"},
	} {
		if !p.used[key.class] {
			continue
		}
		width := 24 + textWidth(key.text)
		if x+width > plotRight {
			x, p.y = pageMargin, p.y+lineHeight+4
		}
		switch {
		case key.class == "chain":
			p.printf(`<path d="M%.1f %.1fh16" class="chain"/>`+"\n", x+1, p.y-4)
		case key.isMark:
			p.symbol(x+8, p.y-4, key.class, "")
		default:
			p.rect(x, p.y-10, 18, 12, key.class, "")
		}
		p.text(x+24, p.y, "small muted", key.text)
		x += width + 16
	}
}

func (p *picture) drawTimeouts() {
	const left = pageMargin + 24
	for i, w := range p.timeouts {
		p.y += lineHeight + 10
		if i == maxTimeouts {
			p.text(left, p.y, "muted", fmt.Sprintf("and %d more timeouts: see readygate history", len(p.timeouts)-i))
			return
		}
		p.drawNumber(pageMargin+8, p.y-4, i, "")
		p.text(left, p.y, "bad", fmt.Sprintf("%s timed out at %s, after %s", w.row.title(), p.when(w.to), short(w.to-w.from)))
		for _, line := range wrap(w.cause, (plotRight-left)/normalSize, 2) {
			p.y += lineHeight
			p.text(left, p.y, "cause", line)
		}
	}
}
