// Package inspect reads a node, to propose a config for it and to find the
// traps that a config would set there.
package inspect

import (
	"fmt"
	"slices"

	"readygate/cmd/readygate/internal/inspect/propose"
	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/cmd/readygate/internal/inspect/traps"
	"readygate/gate"
	"readygate/gate/host"
)

type (
	// A Finding is one trap, with the way out.
	Finding = traps.Finding
	// A Severity is Error or Warning.
	Severity = traps.Severity
)

// A deadlock is an Error, and what only hides or delays a failure is a Warning.
// A Note says what was not looked at.
const (
	Error   = traps.Error
	Warning = traps.Warning
	Note    = traps.Note
)

// Options say where Traps looks.
type Options = traps.Options

// Traps returns the traps that gates would set, errors first.
func Traps(gates []gate.Gate, opts Options) ([]Finding, error) { return traps.Find(gates, opts) }

// Propose returns a commented config for the node under root, or for this one
// if root is "". The config loads, and its holds set no trap that is an Error.
func Propose(root string) ([]byte, error) {
	node, err := survey.Read(root)
	if err != nil {
		return nil, err
	}
	proposal, err := propose.For(node)
	if err != nil {
		return nil, err
	}
	for {
		text := proposal.YAML()
		loaded, err := host.Loader(root).Parse("the proposed config", text)
		if err != nil {
			return nil, fmt.Errorf("cannot write a valid config from what the node says: %w", err)
		}
		findings, err := Traps(loaded.Gates, Options{Root: root})
		if err != nil {
			return nil, err
		}
		// The node's own ordering may turn a usual hold into a deadlock.
		if !slices.ContainsFunc(findings, func(f Finding) bool { return f.Severity == Error && proposal.Disarm(f.Gate, f.Message) }) {
			return text, nil
		}
	}
}
