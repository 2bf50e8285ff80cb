// Package gate decides when gates open, close or time out.
//
// Like every package here it is the program's inside, not a library: the
// stable interfaces are the commands, the config and the metrics.
package gate

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

// A Name names a gate, or a one-off wait.
type Name string

// Adhoc is the name of a one-off wait that was given none. No gate may have it.
const Adhoc Name = "adhoc"

// NoConfig stands for the gates of a held unit while there is no config to name them.
const NoConfig Name = "config"

// A Kind is a kind of check, such as "file".
type Kind string

// A CheckID names a check within its gate, such as "file:/pki/etcd.key".
type CheckID string

const (
	// Never is the timeout of a wait that does not end by itself.
	Never time.Duration = math.MaxInt64
	// DefaultTimeout ends a wait when neither it nor its gates name a timeout.
	DefaultTimeout = 10 * time.Minute
	// DefaultCheckTimeout leaves an apiserver the 2 s it takes to report a dead etcd.
	DefaultCheckTimeout = 5 * time.Second
	// DefaultMaxTurn ends a turn whose config names no max_turn.
	DefaultMaxTurn = 5 * time.Minute
)

// A Gate is open while all its checks pass and every gate it needs is open.
type Gate struct {
	Name       Name
	Checks     []Check
	Needs      []Name
	StableFor  time.Duration
	Timeout    time.Duration // 0 if the config names none
	Holds      []Unit
	Observe    bool  // enforce: false. Its holds look once, and let the start go on
	ProvidedBy Unit  // what makes its checks pass on this node, or ""
	Turn       *Turn // nil without one_at_a_time
	// Absent says why a derived gate has nothing to check, as that no apiserver is configured yet.
	// A wait for such a gate waits, but it is not closed for status, the alerts or guard.
	Absent string
	Source Position
}

// Names returns the names of gates, in their order.
func Names(gates []Gate) (names []Name) {
	for _, g := range gates {
		names = append(names, g.Name)
	}
	return names
}

// A Check is a probe and the part that it plays in its gate.
type Check struct {
	ID    CheckID
	Kind  Kind
	Probe Probe
	// Fingerprint is the same for checks of the same kind, options, interval
	// and timeout. Such checks share their runs, also across a reload.
	Fingerprint string
	Advisory    bool
	StartOnly   bool
	Interval    time.Duration // 0 leaves the pace to the engine
	Timeout     time.Duration // 0 means DefaultCheckTimeout
	Source      Position
	// From is the file and the flag that a derived check came from.
	From string
	// Redact, if set, marks the values of private variables in all that the probe says.
	Redact func(string) string
}

// A Turn says how masters take turns to start the units that a gate holds.
type Turn struct {
	Lock    string
	Until   Name
	MaxTurn time.Duration
	Source  Position
}

// A Position is a line in a file.
type Position struct {
	File string
	Line int
}

func (p Position) String() string {
	if p.Line == 0 {
		return Printable(p.File)
	}
	return fmt.Sprintf("%s:%d", Printable(p.File), p.Line)
}

// An absence is the check that keeps a wait from passing an absent gate.
type absence string

func (a absence) Check(context.Context) error { return errors.New(string(a)) }

func (a absence) check() Check {
	return Check{ID: "configured", Kind: "configured", Probe: a, Fingerprint: "absent: " + string(a), Interval: time.Hour}
}

// WithNeeds returns names and all that those gates need, each once and depth first.
func WithNeeds(gates []Gate, names ...Name) (found []Name) {
	needs, seen := map[Name][]Name{}, map[Name]bool{}
	for _, g := range gates {
		needs[g.Name] = g.Needs
	}
	for len(names) > 0 {
		name := names[0]
		if names = names[1:]; !seen[name] {
			seen[name] = true
			found, names = append(found, name), slices.Concat(needs[name], names)
		}
	}
	return found
}
