package guard

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"readygate/gate"
	"readygate/gate/cluster"
)

// A Reservation is a guard's word to the other masters that its target may go down.
// As JSON it is the value in etcd, and all that it takes to finish that guard's work.
type Reservation struct {
	ID        gate.EventID  `json:"-"` // the end of its key
	Node      string        `json:"node"`
	Member    cluster.ID    `json:"member,omitzero"` // the node's, if it has one
	Boot      gate.BootID   `json:"boot"`
	Claims    Claims        `json:"claims,omitempty"`
	Target    gate.Unit     `json:"target"`
	Since     time.Time     `json:"since"`
	Timeout   time.Duration `json:"timeout_ns"`
	StableFor time.Duration `json:"stable_for_ns,omitempty"`
	// Run is the target's before the command, as in gate.RunState.
	Run string `json:"run"`
	// Awaits is what must work again, beside the gates that the target provides.
	Awaits cluster.Parts `json:"awaits"`
	// Peers are the other voters that were up. The member must come back to a cluster that has them.
	Peers []cluster.ID `json:"peers,omitempty"`
	// Beside is what ran on the node. What the command disturbs of it must come back too.
	Beside []Program `json:"beside,omitempty"`
	// Failed is why the target was not back in time, once its master knows that.
	Failed string `json:"failed,omitempty"`
	// Overdue says that the reservation has not been renewed for its whole timeout.
	Overdue bool `json:"-"`
}

// A Program is one run of a unit or pod.
type Program struct {
	Unit gate.Unit `json:"unit"`
	Run  string    `json:"run"`
	// Manifest is a pod's file, and Sum the checksum that it had.
	Manifest string `json:"manifest,omitempty"`
	Sum      string `json:"sum,omitempty"`
}

func (r Reservation) event(kind gate.EventType, format string, args ...any) gate.Event {
	return gate.Event{ID: r.ID, Type: kind, Unit: r.Target, Message: gate.OneLine(fmt.Sprintf(format, args...))}
}

func (r Reservation) notBack(cause error) gate.Event {
	return r.event(gate.GuardExpired, "it was not back within %s: %v", gate.FormatDuration(r.Timeout), cause)
}

// fail notes the cause for the other masters, whose users may all read it. From
// then on the operator is at work, and may well change the members.
func (r *Reservation) fail(cause error) {
	r.Failed, r.Peers = gate.OneLine(gate.Public(cause.Error())), nil
}

func (r Reservation) isLate() bool { return r.Overdue || r.Failed != "" }

func (r Reservation) holder() string { return gate.OneLine(cmp.Or(r.Node, "an unnamed etcd client")) }

// holderIsRemoved reports whether the reservation's master is surely no longer one of the cluster's.
func (r Reservation) holderIsRemoved(report cluster.Report) bool {
	return r.Member != 0 && report.HasQuorum && !report.Split &&
		!slices.ContainsFunc(report.Members, func(m cluster.Member) bool { return m.ID == r.Member })
}

// owns reports whether a reservation is this master's. It goes by the member
// where there is one, since hostnames may be alike, or change.
func (m Master) owns(r Reservation, report cluster.Report) bool {
	member, _ := report.OwnMember()
	return r.Member == member.ID && (r.Member != 0 || r.Node == m.Hostname)
}

// refusal is what a reservation says to the guards that it keeps out.
func (r Reservation) refusal() error {
	text := fmt.Sprintf("%s has had the turn for %s since %s", r.holder(), cmp.Or(r.Target, "something"), r.Since.Format(time.RFC3339))
	if r.Failed != "" {
		text += fmt.Sprintf(", and it has not come back (%s); mend it there, or run: %s", r.Failed, ClearCommand)
	} else if r.Overdue {
		text += fmt.Sprintf("; it is overdue, but only readygate on %s can tell that it is back: start its daemon, or run: %s", r.holder(), ClearCommand)
	}
	return errors.New(text)
}

// ClearCommand is how root ends a turn.
const ClearCommand = "readygate guard --clear --reason TEXT"

// Reservations are those of all masters.
type Reservations []Reservation

// Shown returns them as status prints them.
func (list Reservations) Shown() (shown []cluster.Reservation) {
	for _, r := range list {
		shown = append(shown, cluster.Reservation{
			Node: r.holder(), Target: gate.Unit(gate.OneLine(string(r.Target))), Since: r.Since,
			Expired: r.isLate(), Cause: gate.OneLine(r.Failed),
		})
	}
	return shown
}
