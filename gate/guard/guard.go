// Package guard runs a disruptive command when the cluster can bear it, on one
// master at a time.
//
// A turn is a key in etcd that only its own master deletes, once the command
// is gone and the target is back or is late without being on its way down. So a
// guard that is killed, cut off or rebooted keeps the others out by doing
// nothing. A Follower on its master finishes its work.
package guard

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"readygate/gate"
	"readygate/gate/cluster"
)

const (
	// lookEvery is the longest pause between two looks.
	lookEvery  = time.Second
	renewEvery = 10 * time.Second
	// leaderYields lets waiting followers go first, so that a round of restarts costs one change of leader, not three.
	leaderYields = 100 * time.Millisecond
)

// A Node is this master, as a guard sees it. Every answer is fresh, and comes in bounded time.
type Node interface {
	Plan(target gate.Unit) (Plan, error)
	Observe(ctx context.Context) cluster.Report
	// Open returns the cause if one of the gates is closed. It leaves out start_only checks.
	// Bypasses count as they would for a start of that unit, and with none not at all.
	Open(ctx context.Context, gates []gate.Name, start gate.Unit) error
	// State is zero for a target that neither systemd nor the container runtime knows. The node's Run is its boot.
	State(ctx context.Context, target gate.Unit) (gate.RunState, error)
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
	Once        bool
	AllowOutage bool
	// Command runs the operator's command, with the file open in it. An error
	// means that it did not start. Without one, guard only looks.
	Command func(inherit *os.File) (Exit, error)
	// Progress hears what is being waited for, and Say hears lines that are to stay.
	Progress func(step Step, cause string)
	Say      func(line string)
}

// An Exit is how a command ended.
type Exit struct {
	Code   int
	Killed bool // by a signal
}

// A Step is something that a guard waits for.
type Step int

// The steps.
const (
	UntilSafe Step = iota
	UntilBack
)

// An Outcome is how a guard ended.
type Outcome string

// The outcomes.
const (
	Safe        Outcome = "safe"        // and there was no command
	Refused     Outcome = "refused"     // the command was not run
	Back        Outcome = "back"        // the command ran, and the target works
	NotBack     Outcome = "not-back"    // the command ran, and the target did not work in time
	Rebooting   Outcome = "rebooting"   // the command ran, and the turn is left for the next boot
	Interrupted Outcome = "interrupted" // by a signal
)

// A Result is the end of a guard, and the document that --json prints.
type Result struct {
	Target  gate.Unit `json:"target"`
	Outcome Outcome   `json:"outcome"`
	Cause   string    `json:"cause"`
	// Try is the command that mends the cause, where there is a sure one.
	Try string `json:"try,omitempty"`
	// CommandExit is nil unless the command ran.
	CommandExit *int           `json:"command_exit,omitempty"`
	Cluster     cluster.Report `json:"cluster"`
}

// A run is one guard in progress.
type run struct {
	Master
	Request
	plan     Plan
	turn     Turn
	report   cluster.Report // the latest
	follower Follower

	written bool         // etcd may have the turn, if only from a write that was not answered
	holder  gate.EventID // the turn that kept this one out when etcd last said
	terms   string       // on which the command may run
}

// Guard takes a request through its steps. With an error, the command did not start.
func (m Master) Guard(ctx context.Context, req Request) (Result, error) {
	plan, err := m.Node.Plan(req.Target)
	if err != nil {
		return Result{}, err
	}
	r := &run{Master: m, Request: req, plan: plan}
	r.turn = Turn{ID: gate.NewEventID(), Node: m.Hostname, Boot: m.Boot, Target: req.Target, Timeout: req.Timeout}
	if req.Timeout == gate.Never { // a master that is gone for good would keep the others out for good
		r.turn.Timeout = gate.DefaultTimeout
	}
	if req.Target != WholeNode && len(r.plan.Holding) == 0 {
		r.Say(fmt.Sprintf("no gate holds %s, so nothing tells whether it would start again", req.Target))
	}
	if req.Command == nil {
		if err := r.awaitSafety(ctx); err != nil {
			return r.refuse(ctx, err), nil
		}
		return r.result(Safe, nil), nil
	}
	claim, err := m.Claims.lock(r.turn.ID)
	if err != nil {
		return Result{}, err
	}
	defer func() {
		if unlock(claim); !r.written {
			m.Claims.remove(r.turn.ID)
		}
	}()
	if err := r.awaitSafety(ctx); err != nil {
		return r.refuse(ctx, err), nil
	}
	return r.runCommand(ctx, claim)
}

func (r *run) result(outcome Outcome, cause error) Result {
	result := Result{Target: r.Target, Outcome: outcome, Cluster: r.report}
	if cause != nil {
		result.Cause = gate.OneLine(cause.Error())
	}
	if closed, ok := errors.AsType[closedError](cause); ok {
		result.Try = closed.NextStep()
	}
	return result
}

func (r *run) refuse(ctx context.Context, cause error) Result {
	result := r.result(Refused, cause)
	if ctx.Err() != nil {
		result.Outcome = Interrupted
	}
	// A reboot daemon may ask every minute, and that is no refusal of anything.
	if !r.onlyAsks() {
		r.Record(r.turn.event(gate.GuardRefused, "%v", cause))
	}
	return result
}

func (r *run) onlyAsks() bool { return r.Once && r.Command == nil }
