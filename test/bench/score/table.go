package score

import (
	"fmt"
	"math"
	"strings"
)

// A Result is what one benchmark gave: rows, or why it has none.
type Result struct {
	Name   string
	Rows   []Row
	NotRun string // what the machine lacks
	Failed error
}

// A Tally counts targets, and benchmarks that gave no figures.
type Tally struct{ Met, Missed, NotRun, Failed int }

func (t Tally) String() string {
	return fmt.Sprintf("Targets: %d met, %d missed. Benchmarks: %d not run, %d failed.", t.Met, t.Missed, t.NotRun, t.Failed)
}

// Table returns Markdown with a line for each target.
func Table(results []Result) (string, Tally) {
	var t table
	t.line("Name", "Work", "readygate", "Peers", "Ratio", "Target", "Verdict")
	t.line("---", "---", "---", "---", "---", "---", "---")
	for _, result := range results {
		for _, row := range result.Rows {
			t.row(result.Name, row)
		}
		switch {
		case result.Failed != nil:
			cause, _, _ := strings.Cut(result.Failed.Error(), "\n")
			t.line(result.Name, cause, "", "", "", "", "**failed**")
			t.tally.Failed++
		case result.NotRun != "":
			t.line(result.Name, result.NotRun, "", "", "", "", "**not run**")
			t.tally.NotRun++
		}
	}
	return t.text.String(), t.tally
}

type table struct {
	text  strings.Builder
	tally Tally
}

func (t *table) line(cells ...string) {
	for _, cell := range cells {
		t.text.WriteString("| " + strings.ReplaceAll(cell, "|", `\|`) + " ")
	}
	t.text.WriteString("|\n")
}

func (t *table) row(name string, row Row) {
	var figures []string
	for _, peer := range row.Peers {
		figures = append(figures, peer.Name+": "+peer.text(row.Unit))
	}
	work, ours, peers := row.Work, row.Ours.text(row.Unit), strings.Join(figures, "; ")
	if len(row.Targets) == 0 {
		t.line(name, work, ours, peers, "", "", "")
	}
	for _, target := range row.Targets {
		ratio, met := row.judge(target)
		verdict := "met"
		if met {
			t.tally.Met++
		} else {
			verdict = "**missed**"
			t.tally.Missed++
		}
		t.line(name, work, ours, peers, ratioText(ratio), target.text(row.Unit), verdict)
		name, work, ours, peers = "", "", "", ""
	}
}

func (f Figure) text(unit Unit) string {
	text := number(f.Value) + " " + string(unit)
	if f.Remark != "" {
		text += " (" + f.Remark + ")"
	}
	return text
}

func (t Target) text(unit Unit) string {
	if len(t.peers) == 0 {
		return fmt.Sprintf("≤ %g %s", t.bound, unit)
	}
	whom := t.peers[0]
	if len(t.peers) > 1 {
		whom = "the best of " + strings.Join(t.peers, ", ")
	}
	if t.bound <= 0.5 {
		return fmt.Sprintf("≤ 1/%.4g of %s", 1/t.bound, whom)
	}
	return fmt.Sprintf("≤ %g × %s", t.bound, whom)
}

func ratioText(ratio float64) string {
	switch {
	case math.IsNaN(ratio):
		return ""
	case ratio > 0 && ratio <= 0.5:
		return "1/" + number(1/ratio)
	default:
		return number(ratio) + " ×"
	}
}
