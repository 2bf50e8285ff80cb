package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"readygate/gate"
	"readygate/gate/socket"
)

// renderStatus writes what is wrong first, and then every gate, closed ones first.
// It says where a derived check came from if it fails, or with inFull.
func renderStatus(status socket.Status, inFull bool) string {
	var out strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&out, format+"\n", args...) }
	detail := func(label, text string) {
		if text != "" {
			line("           %s%s", label, text)
		}
	}
	ago := func(t time.Time) string { return gate.FormatDuration(max(time.Since(t), 0)) }

	// Gates come needs first, so the first with a cause is where that cause is.
	told := map[string]bool{}
	for _, g := range status.Gates {
		if g.State == gate.Closed && !told[g.Cause] {
			told[g.Cause] = true
			line("cause: %s: %s%s", g.Name, g.Cause, clause("", g.Provider))
		}
	}
	if status.ConfigError != "" {
		line("config: refused, so the last good one is in use: %s", status.ConfigError)
	}
	if status.ConfigChanged {
		line("config: %s", socket.AwaitsReload)
	}
	unheld := map[gate.Unit]bool{}
	for _, hold := range status.Holds {
		if hold.Fault != "" && !unheld[hold.Unit] {
			unheld[hold.Unit] = true
			line("hold: not in force for %s: %s", hold.Unit, hold.Fault)
		}
	}
	for _, note := range status.Notes {
		line("%s: %s", strings.ReplaceAll(string(note.Kind), "_", " "), note.Text)
	}
	for _, b := range status.Bypasses {
		line("bypass: %s, for %s more: %s", b.Gate, gate.FormatDuration(time.Until(b.Until)), b.Reason)
	}
	for _, timeout := range status.Unmet {
		line("unmet: %s", timeout)
	}
	for _, turn := range status.Turns {
		line("turn: %s has had that of %s for %s, until %s opens", cmp.Or(turn.Unit, "a command"), turn.Gate, ago(turn.Since), turn.Until)
	}
	const mostWaits = 20
	for _, w := range status.Waiting[:min(len(status.Waiting), mostWaits)] {
		cause := ""
		if w.Cause != "" && !told[w.Cause] {
			cause = ": " + w.Cause
		}
		line("waiting: %s, for %s, since %s ago%s", cmp.Or(w.Unit, "a command"), gate.Join(w.Gates, ", "), ago(w.Since), cause)
	}
	if more := len(status.Waiting) - mostWaits; more > 0 {
		line("waiting: %d more", more)
	}
	if len(status.Gates) == 0 {
		line("no gates are configured")
	} else if out.Len() > 0 {
		line("")
	}

	gates := slices.Clone(status.Gates)
	rank := map[gate.State]int{gate.Closed: 0, gate.Bypassed: 1, gate.Open: 2, gate.Absent: 3}
	slices.SortStableFunc(gates, func(a, b gate.Status) int { return rank[a.State] - rank[b.State] })
	var absent []gate.Name // for one reason, so they share a line
	for i, g := range gates {
		if g.State == gate.Absent {
			if absent = append(absent, g.Name); i+1 == len(gates) || gates[i+1].Cause != g.Cause {
				line("%s: %s: %s", gate.Join(absent, ", "), g.State, g.Cause)
				absent = nil
			}
			continue
		}
		line("%s", gateHeading(g, ago(g.Since), unheld))
		checks := slices.Clone(g.Checks)
		rank := map[gate.CheckState]int{gate.Failing: 0, gate.Unknown: 1, gate.Passing: 2}
		slices.SortStableFunc(checks, func(a, b gate.CheckStatus) int { return rank[a.State] - rank[b.State] })
		for _, check := range checks {
			line("  %s  %s%s", check.State, gate.OneLine(string(check.ID)), checkRole(check.Advisory, check.StartOnly))
			detail("", check.Message)
			detail("try: ", check.Try)
			if inFull || check.State != gate.Passing {
				detail("from: ", gate.OneLine(check.From))
			}
		}
	}
	return out.String()
}

func gateHeading(g gate.Status, age string, unheld map[gate.Unit]bool) string {
	heading := fmt.Sprintf("%s: %s", g.Name, g.State)
	if g.State != gate.Bypassed {
		heading += " for " + age
	}
	holds := slices.Clone(g.Holds)
	for i, unit := range holds {
		if unheld[unit] {
			holds[i] += " (not in force)"
		}
	}
	return heading + clause("needs ", g.Needs...) + holdsClause(holds, g.Observe)
}

// clause goes on with a line about a gate, unless there is nothing to list.
func clause[T ~string](verb string, list ...T) string {
	if text := gate.Join(list, ", "); text != "" {
		return "; " + verb + text
	}
	return ""
}

func holdsClause(holds []gate.Unit, observe bool) string {
	if observe {
		return clause("only observes ", holds...)
	}
	return clause("holds ", holds...)
}

func checkRole(advisory, startOnly bool) string {
	switch {
	case advisory:
		return " (advisory)"
	case startOnly:
		return " (start only)"
	}
	return ""
}
