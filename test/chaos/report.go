package chaos

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A score counts one counter's findings by verdict.
type score [broken + 1]int

func (s score) judged() int { return s[kept] + s[excused] + s[ambiguous] + s[broken] }

// decisive reports whether there are clear findings, and at most 1% of unclear ones, rounded up.
func (s score) decisive() bool { return s[kept]+s[broken] > 0 && s[ambiguous] <= (s.judged()+99)/100 }

func tally(findings []finding) map[counter]score {
	scores := map[counter]score{}
	for _, f := range findings {
		s := scores[f.counter]
		s[f.verdict]++
		scores[f.counter] = s
	}
	return scores
}

// report returns the tables of waits, faults and counts.
func report(seen *observations, faults map[string]int, scores map[counter]score) string {
	var out strings.Builder
	const waitRow = "%-34s %7v %7v %10v %7v %15v\n"
	fmt.Fprintf(&out, waitRow, "Waits", "all", "passed", "timed out", "other", "daemon failed")
	for _, kind := range []workload{plainWait, oneOff, heldUnit, editedHold, turnUnit, "all"} {
		var all, passed, timedOut, alone int
		for _, w := range seen.waits {
			if kind != w.workload && kind != "all" {
				continue
			}
			all++
			switch w.exit {
			case 0:
				passed++
			case exitTimeout:
				timedOut++
			}
			if strings.Contains(w.stderr, "checking in this process") {
				alone++
			}
		}
		fmt.Fprintf(&out, waitRow, kind, all, passed, timedOut, all-passed-timedOut, alone)
	}
	fmt.Fprintf(&out, "%-34s %7v\n", "held pods, besides", len(seen.pods))

	const faultRow = "%-34s %7v\n"
	fmt.Fprintf(&out, "\n"+faultRow, "Faults", "times")
	for _, name := range slices.Sorted(maps.Keys(faults)) {
		fmt.Fprintf(&out, faultRow, name, faults[name])
	}

	const countRow = "%-34s %7v %7v %10v %19v\n"
	fmt.Fprintf(&out, "\n"+countRow, "Broken promises", "count", "out of", "ambiguous", "announced fallback")
	for _, c := range counters {
		s := scores[c]
		fmt.Fprintf(&out, countRow, c, s[broken], s.judged(), s[ambiguous], s[excused])
	}
	return out.String()
}
