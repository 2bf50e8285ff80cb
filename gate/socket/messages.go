// Package socket carries requests over the daemon's unix socket, as HTTP with JSON bodies.
package socket

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"readygate/gate"
	"readygate/gate/cluster"
)

// socketName is the socket's name in the runtime directory.
const socketName = "readygate.sock"

// Each route is a method and a path.
const (
	waitRoute     = "POST /v1/wait"
	statusRoute   = "GET /v1/status"
	clusterRoute  = "POST /v1/cluster"
	unmetRoute    = "GET /v1/unmet"
	eventsRoute   = "POST /v1/events"
	reloadRoute   = "POST /v1/reload"
	bypassesRoute = "POST /v1/bypasses/reload"
)

// A Peer is the process at the other end, as the kernel names it.
type Peer struct {
	UID uint32
	PID int
}

// A WaitRequest starts a wait, or continues one after the connection was lost.
type WaitRequest struct {
	ID    gate.EventID `json:"id"`
	Gates []gate.Name  `json:"gates"`
	// Timeout is that of the whole wait, or 0 for the gates' own. Elapsed of
	// it has gone by, on the things in Spent.
	Timeout    time.Duration `json:"timeout_ns,omitempty"`
	Elapsed    time.Duration `json:"elapsed_ns,omitempty"`
	Spent      []gate.Span   `json:"spent,omitempty"`
	StableFor  time.Duration `json:"stable_for_ns,omitempty"`
	Once       bool          `json:"once,omitempty"`
	Unit       gate.Unit     `json:"unit,omitempty"`
	Invocation string        `json:"invocation,omitempty"`
	Turn       bool          `json:"turn,omitempty"` // exec --turn
	// Config, if set, must be the daemon's: another file's gate of the same name is another gate.
	Config string `json:"config,omitempty"`
	// Hold asks for whatever gates hold Unit. Gates are then the last that were known to.
	Hold bool `json:"hold,omitempty"`
	// Launch comes with the hold of a pod.
	Launch *gate.Launch `json:"launch,omitempty"`
}

// A Scope is what a wait has turned out to be for.
type Scope struct {
	Gates []gate.Name `json:"gates"`
	Hold  bool        `json:"hold,omitempty"`
}

// Limit returns how long the wait may last. Until its timeout is settled, that is the default.
func (r WaitRequest) Limit() time.Duration { return cmp.Or(r.Timeout, gate.DefaultTimeout) }

// Adopt takes over what a message settles. The first timeout stands.
func (r *WaitRequest) Adopt(message WaitMessage) {
	if message.Timeout != 0 && r.Timeout == 0 {
		r.Timeout = message.Timeout
	}
	if scope := message.Scope; scope != nil {
		r.Gates, r.Hold = scope.Gates, scope.Hold
	}
}

// Fallback returns the event of a fallback that the wait takes.
func (r WaitRequest) Fallback(reason gate.Fallback, message string) gate.Event {
	return gate.Event{Type: gate.FallbackTaken, Fallback: reason, Gates: r.Gates, Unit: r.Unit, Message: gate.OneLine(message)}
}

// Event returns the record of the wait, without its stamp.
func (r WaitRequest) Event(result gate.Result, took time.Duration) gate.Event {
	event := result.Event(gate.Request{Gates: r.Gates, StableFor: r.StableFor}, took)
	event.ID, event.Unit, event.Wait.Invocation, event.Wait.AskedTurn = r.ID, r.Unit, r.Invocation, r.Turn
	event.Wait.Hold = r.Hold
	return event
}

// A WaitMessage is one line of the answer to a wait. One with no news is a
// heartbeat, by which the client tells a quiet daemon from a stuck one.
type WaitMessage struct {
	Next     time.Duration `json:"next_ns"`              // the next line comes within this
	Uptime   time.Duration `json:"uptime_ns"`            // when this one was written
	Timeout  time.Duration `json:"timeout_ns,omitempty"` // once, as soon as the gates are known
	Notice   string        `json:"notice,omitempty"`     // a fallback to announce
	Scope    *Scope        `json:"scope,omitempty"`      // in the first line, and when it changes
	Progress *gate.Span    `json:"progress,omitempty"`
	Result   *gate.Result  `json:"result,omitempty"`
	Receipt  *Receipt      `json:"receipt,omitempty"` // follows the result of a timeout, once that is recorded
	// SkippedTurn comes with a result from a host that hands out no turns.
	SkippedTurn bool `json:"-"`
}

// A StatusRequest asks for the named gates, or all.
type StatusRequest struct {
	Gates  []gate.Name
	Config string // as in WaitRequest
}

// A Status is the document that status --json prints.
type Status struct {
	Gates    []gate.Status `json:"gates"`
	Holds    []Hold        `json:"holds,omitempty"`
	Waiting  []Waiting     `json:"waiting,omitempty"`
	Turns    []HeldTurn    `json:"turns,omitempty"`
	Bypasses []Bypass      `json:"bypasses,omitempty"`
	Unmet    []gate.Event  `json:"unmet"`
	Notes    []gate.Note   `json:"notes,omitempty"` // on the derived gates
	// ConfigError is why the config on disk is not the one in use.
	ConfigError string `json:"config_error,omitempty"`
	// ConfigChanged says that the config on disk has been edited since the daemon read it.
	ConfigChanged bool `json:"config_changed,omitempty"`
}

// AwaitsReload is what users are told of a config that has been edited.
const AwaitsReload = "has changed on disk, but the daemon uses the old one until: systemctl reload readygate"

// NeedsReload follows the daemon's answer that it does not know a gate of the config on disk.
const NeedsReload = " at the daemon, which needs: systemctl reload readygate"

// A Hold is one unit or pod in one gate's holds.
type Hold struct {
	Unit     gate.Unit `json:"unit"`
	Gate     gate.Name `json:"gate"`
	Enforced bool      `json:"enforced"`
	// Fault is why its starts do not come to the gate at all.
	Fault    string `json:"fault,omitempty"`
	Failures int    `json:"failures,omitempty"` // as in gate.RunState
}

// Waiting describes a wait in progress.
type Waiting struct {
	Gates []gate.Name `json:"gates"`
	Unit  gate.Unit   `json:"unit,omitempty"`
	Since time.Time   `json:"since"`
	Cause string      `json:"cause"`
}

// A HeldTurn is a turn that this node has.
type HeldTurn struct {
	Gate  gate.Name `json:"gate"`
	Unit  gate.Unit `json:"unit,omitempty"`
	Until gate.Name `json:"until"`
	Since time.Time `json:"since"`
}

// A Bypass is an active bypass.
type Bypass struct {
	Gate   gate.Name `json:"gate"` // or the unit or pod
	Reason string    `json:"reason"`
	Until  time.Time `json:"until"`
}

// A ClusterRequest has the daemon observe the cluster, for a user who cannot
// read the keys that this needs. With a Target it looks once as a guard does, and takes no turn.
type ClusterRequest struct {
	Target      gate.Unit `json:"target,omitempty"`
	AllowOutage bool      `json:"allow_outage,omitempty"`
	Config      string    `json:"config,omitempty"` // as in WaitRequest
}

// A ClusterAnswer is what the daemon found.
type ClusterAnswer struct {
	Cluster cluster.Report `json:"cluster"`
	Safe    bool           `json:"safe"`  // to restart the target
	Cause   string         `json:"cause"` // why not
}

// A Receipt answers an event. The daemon has it, whether or not the disk does.
type Receipt struct {
	StoreError string `json:"store_error,omitempty"`
}

// Err returns why the event is not in the state directory, or nil.
func (r Receipt) Err() error {
	if r.StoreError == "" {
		return nil
	}
	return errors.New("the daemon has it, but: " + r.StoreError)
}

// A Code is the sort of an Error.
type Code string

// The reasons for which the daemon refuses a request.
const (
	BadRequest  Code = "bad_request"
	UnknownGate Code = "unknown_gate"
	OtherConfig Code = "other_config"
	BadConfig   Code = "bad_config"
	Forbidden   Code = "forbidden"
	TooLarge    Code = "too_large"
	TooMany     Code = "too_many_connections"
)

// An Error is why a request is turned down.
type Error struct {
	Code    Code        `json:"code"`
	Message string      `json:"message"`
	Gate    gate.Name   `json:"gate,omitempty"`  // with UnknownGate
	Known   []gate.Name `json:"known,omitempty"` // with UnknownGate
}

func (p *Error) Error() string { return p.Message }

// Errorf returns an Error with a message of one line.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: gate.OneLine(fmt.Sprintf(format, args...))}
}

// HasCode reports whether err is an Error with one of these codes.
func HasCode(err error, codes ...Code) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && slices.Contains(codes, e.Code)
}

// UnknownGateOf returns the daemon's answer as the engine gave it, if it is that a gate is unknown.
func UnknownGateOf(err error) (*gate.UnknownGateError, bool) {
	if e, ok := errors.AsType[*Error](err); ok && e.Code == UnknownGate {
		return &gate.UnknownGateError{Name: e.Gate, Known: e.Known}, true
	}
	return nil, false
}

var httpStatuses = map[Code]int{
	BadRequest:  http.StatusBadRequest,
	UnknownGate: http.StatusNotFound,
	OtherConfig: http.StatusConflict,
	BadConfig:   http.StatusUnprocessableEntity,
	Forbidden:   http.StatusForbidden,
	TooLarge:    http.StatusRequestEntityTooLarge,
	TooMany:     http.StatusTooManyRequests,
}
