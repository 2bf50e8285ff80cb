package timeline

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"readygate/gate"
)

const (
	pageWidth  = 1100
	pageMargin = 20
	plotLeft   = 260
	plotRight  = pageWidth - pageMargin
	lineHeight = 18
	rowHeight  = 30
	barHeight  = 18
	thinnest   = 2 // bar

	// How many characters fit.
	headingLength = 100
	lineLength    = 135
	nameLength    = 28

	maxRows     = 60
	maxTimeouts = 8 // listed with their causes
)

// WriteSVG draws one boot's gates, waits, turns and late releases on one time
// axis, and marks the chain that decided how long the boot took.
func WriteSVG(w io.Writer, events []gate.Event) error {
	p := &picture{canvas: canvas{used: map[*class]bool{}}, boot: newBoot(events), y: pageMargin - 4}
	if len(p.rows) == 0 {
		p.write(pageMargin, "title", "No gate or wait is on record for this boot", 1)
	} else {
		p.chain = p.findChain()
		p.axis = newAxis(p.boot, p.chain)
		p.drawHeading()
		p.drawPlot()
		p.drawLegend()
		p.drawTimeouts()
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
	chain []bar
	axis  axis
	y     float64 // of the last line
}

// write adds text below, broken at spaces into at most maxLines lines.
func (p *picture) write(x float64, style, text string, maxLines int) {
	for ; text != ""; maxLines-- {
		line, rest := clip(text, lineLength), ""
		if cut := strings.LastIndexByte(line, ' '); line != text && cut > 0 && maxLines > 1 {
			line = line[:cut]
			rest = string([]rune(text)[len([]rune(line))+1:])
		}
		p.y, text = p.y+lineHeight, rest
		p.text(x, p.y, style, line)
	}
}

func (p *picture) when(at time.Duration) string { return short(at - p.axis.origin) }

func (r *row) title() string {
	return map[rowKind]string{gateRow: "gate ", waitRow: "the wait for "}[r.kind] + clip(r.name, 45)
}

func (p *picture) drawHeading() {
	heading := "No wait is on record for this boot"
	var steps []string
	for _, l := range p.chain {
		step := l.row.title()
		if l.to-l.from >= instant {
			step += " (" + short(l.to-l.from) + ")"
		}
		steps = append(steps, strings.ReplaceAll(step, " ", "\u00a0")) // a line breaks only between steps
		switch {
		case l.row.kind == gateRow:
		case !l.row.succeeded():
			heading = fmt.Sprintf("The boot did not finish: %s gave up at %s", l.row.title(), p.when(l.to))
		case l.row.kind == unitRow:
			heading = fmt.Sprintf("The last unit, %s, was released at %s", l.row.title(), p.when(l.to))
		default:
			heading = fmt.Sprintf("The last wait, for %s, passed at %s", clip(l.row.name, 45), p.when(l.to))
		}
	}
	if p.write(pageMargin, "title", clip(heading, headingLength), 1); len(steps) > 0 {
		p.write(pageMargin, "on-chain", "Decided by: "+strings.Join(steps, " → "), 4)
	}
	zero := "the kernel started"
	if p.axis.origin > 0 {
		zero = "the first event came"
	}
	p.write(pageMargin, "small muted", fmt.Sprintf("Times count from when %s, %s", zero, p.clock.Add(p.axis.origin).UTC().Format("2006-01-02 15:04:05 MST")), 1)
}

// shownRows keeps the chain and the timeouts if not every row fits.
func (p *picture) shownRows() []*row {
	var wanted []*row
	for _, b := range slices.Concat(p.chain, p.timeouts) {
		wanted = append(wanted, b.row)
	}
	keep := map[*row]bool{}
	for _, r := range append(wanted, p.rows...) {
		if len(keep) < maxRows {
			keep[r] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(p.rows), func(r *row) bool { return !keep[r] })
}

func (p *picture) drawPlot() {
	rows, top := p.shownRows(), p.y+2.5*lineHeight
	p.y = top + float64(len(rows)*rowHeight)
	for i, r := range rows {
		if r.middle = top + (float64(i)+0.5)*rowHeight; i%2 == 0 {
			p.printf(`<path d="M%d %.1fH%dv%dH%[1]dz" class="band"/>`, pageMargin-6, r.middle-rowHeight/2, plotRight+6, rowHeight)
		}
	}
	p.drawAxis(top - 4)
	for _, r := range rows {
		p.drawRow(r)
	}
	var points []string
	for _, l := range p.chain {
		p.used[decisive] = true
		points = append(points, fmt.Sprintf("%.1f,%.1f %.1f,%.1[2]f", p.axis.x(l.from), l.row.middle+barHeight/2+2.5, p.axis.x(l.to)))
	}
	p.printf(`<polyline points="%s" class="chain"/>`, strings.Join(points, " "))
	if left := len(p.rows) - len(rows); left > 0 {
		p.write(pageMargin, "muted", fmt.Sprintf("%d more rows are left out", left), 1)
	}
}

func (p *picture) drawAxis(top float64) {
	taken := map[float64]float64{} // how far the labels of a line reach
	label := func(x, y float64, text string) {
		if half := float64(len(text)) * charWidth / 2; x-half > taken[y] && x+half < pageWidth {
			taken[y] = x + half
			p.text(x, y, "small muted centred", text)
		}
	}
	step, origin := p.axis.step(), p.axis.origin
	for _, piece := range p.axis.pieces {
		if left, right := p.axis.x(piece.from), p.axis.x(piece.to); piece.size < piece.to-piece.from {
			p.shape(squeezed, left, (top+p.y)/2, right-left, p.y-top, "")
			label((left+right)/2, top-16, "+"+short(min(piece.to, p.end)-piece.from))
			continue
		}
		for at := origin + (piece.from - origin + step - 1).Truncate(step); at < piece.to; at += step {
			p.printf(`<path d="M%.1f %.1fV%.1f" class="grid"/>`, p.axis.x(at), top, p.y)
			label(p.axis.x(at), top-4, p.when(at))
		}
	}
}

func (p *picture) drawRow(r *row) {
	style := "name"
	if slices.ContainsFunc(p.chain, func(l bar) bool { return l.row == r }) {
		style = "on-chain"
	}
	p.text(pageMargin, r.middle+4, "small muted", string(r.kind))
	p.text(pageMargin+34, r.middle+4, style, clip(r.name, nameLength))

	const padding = 12         // around a bar's label, to clear a mark at either end
	drawn := map[[3]int]bool{} // one shape of a class in one place, however many events share it
	for _, b := range slices.SortedStableFunc(slices.Values(r.bars), func(a, b *bar) int { return byLayer(a.class, b.class) }) {
		left, right := p.axis.x(b.from), p.axis.x(b.to)
		spot := [3]int{b.class.layer, int(left / thinnest), int(right / thinnest)}
		if drawn[spot] {
			continue
		}
		drawn[spot] = true
		tip := b.class.legend + " at " + p.when(b.from)
		if b.to > b.from && b.to != never {
			tip += " for " + short(b.to-b.from)
		}
		p.shape(b.class, left, r.middle, max(right-left, thinnest), barHeight, sentence(tip, b.label))
		if room := int((right - left - 1.5*padding) / charWidth); room > 4 {
			p.text(left+padding, r.middle+4, "inside", clip(cmp.Or(b.label, b.class.legend), room))
		}
	}
}

func byLayer(a, b *class) int { return cmp.Compare(a.layer, b.layer) }

func (p *picture) drawLegend() {
	p.y += lineHeight + 12
	x := float64(pageMargin)
	for _, c := range slices.SortedFunc(maps.Keys(p.used), byLayer) {
		width := 24 + float64(len(c.legend))*charWidth
		if x+width > plotRight {
			x, p.y = pageMargin, p.y+lineHeight+4
		}
		p.shape(c, x+8, p.y-4, 12, 12, "")
		p.text(x+24, p.y, "small muted", c.legend)
		x += width + 4
	}
}

// drawTimeouts lists the first timeouts, and gives their marks in the plot the same numbers.
func (p *picture) drawTimeouts() {
	const left = pageMargin + 24
	for i, t := range p.timeouts {
		if p.y += 10; i == maxTimeouts {
			p.write(left, "muted", fmt.Sprintf("and %d more timeouts: see readygate history", len(p.timeouts)-i), 1)
			return
		}
		p.write(left, "bad", fmt.Sprintf("%s timed out at %s, after %s", t.row.title(), p.when(t.to), short(t.to-t.from)), 1)
		for _, at := range [][2]float64{{pageMargin + 8, p.y - 4}, {p.axis.x(t.to), t.row.middle}} {
			p.shape(timedOut, at[0], at[1], 0, 0, t.label)
			p.text(at[0], at[1]+4, "badge", strconv.Itoa(i+1))
		}
		p.write(left, "cause", t.label, 2)
	}
}
