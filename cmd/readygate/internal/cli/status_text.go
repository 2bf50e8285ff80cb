package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"readygate/gate"
	"readygate/gate/api"
)

// renderStatus writes what is wrong first, and then every gate, closed ones first.
func renderStatus(status api.Status, now time.Time) []byte {
	var out bytes.Buffer
	line := func(format string, args ...any) { fmt.Fprintf(&out, format+"\n", args...) }
	ago := func(t time.Time) string { return gate.FormatDuration(max(now.Sub(t), 0)) }

	// Gates come needs first, so the first with a cause is where that cause is.
	told := map[string]bool{}
	for _, g := range status.Gates {
		if g.State == gate.Closed && !told[g.Cause] {
			told[g.Cause] = true
			line("cause: %s: %s", g.Name, strings.TrimSuffix(g.Cause+"; "+g.Provider, "; "))
		}
	}
	if status.ConfigError != "" {
		line("config: refused, so the last good one is in use: %s", status.ConfigError)
	}
	if status.ConfigChanged {
		line("config: %s", api.AwaitsReload)
	}
	unheld := map[gate.Unit]bool{}
	for _, hold := range status.Holds {
		if hold.Fault != "" && !unheld[hold.Unit] {
			unheld[hold.Unit] = true
			line("hold: not in force for %s: %s", hold.Unit, hold.Fault)
		}
	}
	for _, b := range status.Bypasses {
		line("bypass: %s, for %s more: %s", b.Gate, gate.FormatDuration(b.Until.Sub(now)), b.Reason)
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
	rank := map[gate.State]int{gate.Closed: 0, gate.Bypassed: 1, gate.Open: 2}
	slices.SortStableFunc(gates, func(a, b gate.Status) int { return rank[a.State] - rank[b.State] })
	for _, g := range gates {
		line("%s", gateHeading(g, ago(g.Since), unheld))
		checks := slices.Clone(g.Checks)
		rank := map[gate.CheckState]int{gate.Failing: 0, gate.Unknown: 1, gate.Passing: 2}
		slices.SortStableFunc(checks, func(a, b gate.CheckStatus) int { return rank[a.State] - rank[b.State] })
		for _, check := range checks {
			line("  %s  %s", check.State, checkLine(check))
		}
	}
	return out.Bytes()
}

func gateHeading(g gate.Status, age string, unheld map[gate.Unit]bool) string {
	heading := fmt.Sprintf("%s: %s", g.Name, g.State)
	if g.State != gate.Bypassed {
		heading += " for " + age
	}
	if len(g.Needs) > 0 {
		heading += "; needs " + gate.Join(g.Needs, ", ")
	}
	holds := slices.Clone(g.Holds)
	for i, unit := range holds {
		if unheld[unit] {
			holds[i] += " (not in force)"
		}
	}
	if len(holds) > 0 && g.Observe {
		heading += "; only observes " + gate.Join(holds, ", ")
	} else if len(holds) > 0 {
		heading += "; holds " + gate.Join(holds, ", ")
	}
	return heading
}

func checkLine(check gate.CheckStatus) string {
	text := gate.OneLine(string(check.ID)) + checkRole(check.Advisory, check.StartOnly)
	if check.Message != "" {
		text += "\n           " + check.Message
	}
	if check.Try != "" {
		text += "\n           try: " + check.Try
	}
	return text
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
