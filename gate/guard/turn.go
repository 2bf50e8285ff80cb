package guard

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"readygate/gate"
	"readygate/gate/cluster"
)

// A Turn is a guard's word to the other masters that its target may go down.
// As JSON it is the value in etcd, and all that it takes to finish that guard's work.
type Turn struct {
	ID      gate.EventID  `json:"-"` // the end of its key
	Node    string        `json:"node"`
	Member  cluster.ID    `json:"member,omitzero"` // the node's, if it has one
	Boot    gate.BootID   `json:"boot"`
	Target  gate.Unit     `json:"target"`
	Since   time.Time     `json:"since"`
	Timeout time.Duration `json:"timeout_ns"`
	// Run is the target's before the command, as in gate.RunState.
	Run string `json:"run"`
	// Awaits is what must work again, beside the gates that the target provides.
	Awaits cluster.Parts `json:"awaits"`
	// Overdue says that the turn has not been renewed for its whole timeout.
	Overdue bool `json:"-"`
}

func (t Turn) event(kind gate.EventType, format string, args ...any) gate.Event {
	return gate.Event{ID: t.ID, Type: kind, Unit: t.Target, Message: gate.OneLine(fmt.Sprintf(format, args...))}
}

func (t Turn) notBack(cause error) gate.Event {
	return t.event(gate.GuardExpired, "it was not back within %s: %v", gate.FormatDuration(t.Timeout), cause)
}

// memberIn returns the member of the turn's master, if it is one of the cluster's.
func (t Turn) memberIn(r cluster.Report) (cluster.Member, bool) {
	if i := slices.IndexFunc(r.Members, func(m cluster.Member) bool { return t.Member != 0 && m.ID == t.Member }); i >= 0 {
		return r.Members[i], true
	}
	return cluster.Member{}, false
}

// counts reports whether the turn keeps other guards out. Time alone does not
// show that a master is no longer on its way down. So an overdue turn lets
// others go only by a report that counts that master as lost.
func (t Turn) counts(r cluster.Report) bool {
	member, _ := t.memberIn(r)
	return !t.Overdue || member.State == cluster.Up
}

// A heldError says that another guard has the turn.
type heldError struct{ Turn }

func (e heldError) Error() string {
	node := cmp.Or(e.Node, "an unnamed etcd client")
	text := fmt.Sprintf("%s has had the turn for %s since %s", node, cmp.Or(e.Target, "something"), e.Since.Format(time.RFC3339))
	if e.Overdue {
		text += fmt.Sprintf("; it is overdue, but only readygate on %s can tell that nothing is still going down there: start its daemon, or read its history", node)
	}
	return text
}

// Turns is what etcd had at one revision.
type Turns struct {
	List     []Turn
	Revision int64
}

// keepOut returns a heldError if a turn other than own counts.
func (t Turns) keepOut(own gate.EventID, r cluster.Report) error {
	if i := slices.IndexFunc(t.List, func(t Turn) bool { return t.ID != own && t.counts(r) }); i >= 0 {
		return heldError{t.List[i]}
	}
	return nil
}

func (t Turns) has(id gate.EventID) bool {
	return slices.ContainsFunc(t.List, func(t Turn) bool { return t.ID == id })
}
