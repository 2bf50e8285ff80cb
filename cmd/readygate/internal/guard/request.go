package guard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"readygate/gate"
	"readygate/gate/cluster"
)

// A Node is this master, as a guard sees it. Every answer is fresh, and comes in bounded time.
type Node interface {
	Plan(target gate.Unit) (Plan, error)
	Observe(ctx context.Context) cluster.Report
	// CanStart returns why the target would not start behind these gates, or
	// what its start would destroy. Bypasses count as they would for that start.
	CanStart(ctx context.Context, target gate.Unit, gates []gate.Name, limit time.Duration) error
	// Open returns the cause if one of the gates is closed. It leaves out start_only checks, and no bypass counts.
	Open(ctx context.Context, gates []gate.Name) error
	// State is zero for a target that neither systemd nor the container runtime knows. The node's Run is its boot.
	State(ctx context.Context, target gate.Unit) (gate.RunState, error)
	// Running lists the control plane's programs that run now.
	Running(ctx context.Context) []Program
	// CanSpareOtherClusters is step 2 for each further etcd cluster that has a member here.
	CanSpareOtherClusters(ctx context.Context, plan Plan, main cluster.ID) error
}

// A Master is what guards and followers work with.
type Master struct {
	Node     Node
	Store    Store
	Claims   Claims
	Hostname string
	Boot     gate.BootID
	Record   func(gate.Event)
}

// A Request is one run of guard.
type Request struct {
	Target gate.Unit
	// Timeout bounds the wait until it is safe, and then the wait for the target's return.
	Timeout     time.Duration
	StableFor   time.Duration
	Once        bool
	AllowOutage bool
	// StepDown has this node's member hand etcd's lead to another before the command.
	StepDown bool
	// Within is the reservation of the guard whose command started this one, if there is one.
	Within gate.EventID
	// Next is the node as the command will leave it, if that is known to differ.
	Next Node
	// Command does the disruption. An error means that it did not start. Without one, guard only looks.
	Command func(Claim) (Exit, error)
	// Undo, if set, takes the command back. It is told whether the target may have run since.
	Undo func(hasRun bool) error
	// Progress hears what is being waited for, and Say hears lines that are to stay.
	Progress func(what, cause string)
	Say      func(line string)
}

// An Exit is how a command ended.
type Exit struct {
	Code    int
	Killed  bool // by a signal
	Lingers bool // a process that it started still runs
}

// An Outcome is how a guard ended.
type Outcome string

// The outcomes.
const (
	Safe        Outcome = "safe"        // and there was no command
	Refused     Outcome = "refused"     // the command was not run
	Back        Outcome = "back"        // the command ran, and the target works
	NotBack     Outcome = "not-back"    // the command ran, and the target did not work in time
	Rebooting   Outcome = "rebooting"   // the command ran, and the reservation is left for the next boot
	Interrupted Outcome = "interrupted" // by a signal
)

// A Result is the end of a guard, and the document that --json prints.
type Result struct {
	Target  gate.Unit `json:"target"`
	Outcome Outcome   `json:"outcome"`
	Cause   string    `json:"cause"`
	// Try is the command that mends the cause, where there is a sure one.
	Try string `json:"try,omitempty"`
	// WouldNotStart says that the refusal is that of step 1.
	WouldNotStart bool `json:"-"`
	// CommandExit is nil unless the command ran.
	CommandExit *int `json:"command_exit,omitempty"`
	// Undone says that the old manifest was put back, and that the target works with it.
	Undone  bool           `json:"undone,omitempty"`
	Cluster cluster.Report `json:"cluster"`
}

// errWouldNotStart is the refusal of step 1.
var errWouldNotStart = errors.New("it would not start again")

func (m Master) newRun(req Request) (*run, error) {
	req.Next = cmp.Or(req.Next, m.Node)
	plan, err := req.Next.Plan(req.Target)
	if err != nil {
		return nil, err
	}
	if req.Target != WholeNode && len(plan.Holding) == 0 {
		req.Say(fmt.Sprintf("no gate holds %s, so nothing tells whether it would start again", req.Target))
	}
	r := &run{Master: m, Request: req, deadline: time.Now().Add(req.Timeout), downs: downs{}}
	r.reservation = Reservation{
		ID: gate.NewEventID(), Node: m.Hostname, Boot: m.Boot, Claims: m.Claims,
		Target: req.Target, Timeout: req.Timeout, StableFor: req.StableFor,
	}
	if req.Timeout == gate.Never { // or a master that is gone for good would never be reported
		r.reservation.Timeout = gate.DefaultTimeout
	}
	return r, nil
}

func (r *run) onlyAsks() bool { return r.Once && r.Command == nil }

func (r *run) result(outcome Outcome, cause error) Result {
	result := Result{Target: r.Target, Outcome: outcome, Cluster: r.report, WouldNotStart: errors.Is(cause, errWouldNotStart)}
	if cause != nil {
		result.Cause = gate.OneLine(cause.Error())
	}
	if closed, ok := errors.AsType[closedError](cause); ok {
		result.Try = closed.NextStep()
	}
	return result
}
