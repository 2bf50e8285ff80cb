// Package inspect reads a node, to propose a config for it and to find the
// traps that a config would set there.
package inspect

import (
	"readygate/cmd/readygate/internal/inspect/traps"
	"readygate/gate"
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

// Drift warns of what this node's held services name and their gates do not check.
func Drift(gates []gate.Gate) ([]Finding, error) { return traps.Drift(gates) }
