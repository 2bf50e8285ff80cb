// Package validate finds the ways in which gates would make a node's boot worse.
// It reports what the node's files show for sure, and guesses nothing.
package validate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/cloudinit"
	"readygate/gate"
	"readygate/gate/config"
	"readygate/units/unitfile"
)

// A Severity says whether a finding stops a config from being used.
type Severity string

// A deadlock is an Error, and what only hides or delays a failure is a Warning.
// A Note says what was not looked at.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Note    Severity = "note"
)

// A Finding is one fault, with the way out.
type Finding struct {
	Severity Severity
	At       gate.Position
	Message  string
	Advice   string
	// Gate is the gate whose hold or turn is at fault, or that has drifted.
	Gate gate.Name
}

// onceEnforced turns a finding into what would happen if g's holds did more than observe.
func (f Finding) onceEnforced(g *gate.Gate) Finding {
	f.Severity, f.Message = Warning, fmt.Sprintf("gate %q has enforce: false; once it is enforced: %s", g.Name, f.Message)
	return f
}

// Options say where to look, and for what.
type Options struct {
	Root  string // "" is this node
	Usage Usage  // if nil, the flags of hand-written waits are not checked
	Drift bool   // also warn as Drift does
}

// Config returns what is wrong with a config, and with each file of user-data under
// the config that it leaves on the node, errors first. The last of those configs is returned.
func Config(base *config.Config, userData []string, opts Options) (*config.Config, []Finding, error) {
	cfg := base
	all, err := find(base, nil, opts)
	for i := 0; err == nil && i < len(userData); i++ {
		var more []Finding
		cfg, more, err = findAtFirstBoot(base, userData[i], opts)
		all = append(all, more...)
	}
	return cfg, tidy(all), err
}

// Find is Config for gates alone.
func Find(gates []gate.Gate, opts Options) ([]Finding, error) {
	_, findings, err := Config(&config.Config{Gates: gates}, nil, opts)
	return findings, err
}

func find(cfg *config.Config, userData *cloudinit.UserData, opts Options) ([]Finding, error) {
	b, err := newBoot(cfg, opts.Root)
	if err != nil {
		return nil, err
	}
	b.usage, b.userData = opts.Usage, userData
	b.addUnits()
	b.addHolds()
	b.addEdges()

	findDeadlocks(b)
	findUnknownServers(b)
	findBadTurns(b)
	findBlockedJoins(b)
	findBootDelays(b)
	findMissingUnits(b)
	for _, h := range b.holds {
		if h.call != nil {
			checkHandWritten(b, h)
		}
		if h.unit != nil && h.unit.State == unitfile.Loaded {
			checkSettings(b, h)
		}
	}
	if userData != nil {
		checkUserData(b)
	}
	if opts.Drift {
		findDrift(b)
	}
	for _, n := range cfg.Notes {
		f := Finding{Severity: Warning, Message: n.Text}
		if n.Kind == gate.CannotTell || n.Kind == gate.Stale {
			f.Severity, f.Message = Note, strings.ReplaceAll(string(n.Kind), "_", " ")+": "+n.Text
		}
		b.report(f)
	}
	// A file that no hold depends on seldom hides a deadlock, and a user without root cannot read every one.
	holdsPods := slices.ContainsFunc(b.holds, func(h hold) bool { return h.name.IsPod() || b.stopsPods(h) })
	for _, gap := range b.Gaps {
		if b.isHeld(gap.Unit) || gap.Unit == "" && holdsPods {
			b.warn(b.onHost(gap.At), "cannot look for deadlocks here: "+gap.Err.Error(), "mend the file, or run validate as root")
		}
	}
	return b.findings, nil
}

// tidy puts the errors first, says each thing once, and makes it safe to print.
func tidy(findings []Finding) (tidied []Finding) {
	slices.SortStableFunc(findings, func(a, b Finding) int { return cmp.Compare(a.Severity, b.Severity) })
	seen := map[Finding]bool{}
	for _, f := range findings {
		if f.Message, f.Advice = gate.Printable(f.Message), gate.Printable(f.Advice); !seen[f] {
			seen[f], tidied = true, append(tidied, f)
		}
	}
	return tidied
}

// isWritten tells a gate that the user wrote or adjusted from one that is only derived, which is never an error.
func (b *boot) isWritten(g *gate.Gate) bool {
	return !b.config.IsDerived(g.Name) || b.config.IsWritten(g.Name)
}

func (b *boot) report(f Finding) { b.findings = append(b.findings, f) }

func (b *boot) warn(at gate.Position, message, advice string) {
	b.report(Finding{Severity: Warning, At: at, Message: message, Advice: advice})
}
