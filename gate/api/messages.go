// Package api carries requests over the daemon's unix socket, as HTTP with JSON bodies.
package api

import (
	"net/http"
	"time"

	"readygate/gate"
	"readygate/gate/bypass"
)

// socketName is the socket's name in the runtime directory.
const socketName = "readygate.sock"

const (
	waitRoute     = "/v1/wait"
	statusRoute   = "/v1/status"
	unmetRoute    = "/v1/unmet"
	eventsRoute   = "/v1/events"
	reloadRoute   = "/v1/reload"
	bypassesRoute = "/v1/bypasses/reload"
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
}

// A WaitMessage is one line of the answer to a wait. One with no news is a
// heartbeat, by which the client tells a quiet daemon from a stuck one.
type WaitMessage struct {
	Next     time.Duration `json:"next_ns"`              // the next line comes within this
	Uptime   time.Duration `json:"uptime_ns"`            // when this one was written
	Timeout  time.Duration `json:"timeout_ns,omitempty"` // in the first line
	Notice   string        `json:"notice,omitempty"`     // a fallback to announce
	Progress *gate.Span    `json:"progress,omitempty"`
	Result   *gate.Result  `json:"result,omitempty"` // in the last line
}

// A StatusRequest asks for the named gates, or all.
type StatusRequest struct {
	Gates  []gate.Name
	Config string // as in WaitRequest
}

// A Status is the document that status --json prints.
type Status struct {
	Gates    []gate.Status `json:"gates"`
	Waiting  []Waiting     `json:"waiting,omitempty"`
	Turns    []HeldTurn    `json:"turns,omitempty"`
	Bypasses []Bypass      `json:"bypasses,omitempty"`
	Unmet    []gate.Event  `json:"unmet"`
	// ConfigError is why the config on disk is not the one in use.
	ConfigError string `json:"config_error,omitempty"`
	// ConfigChanged says that the config on disk has been edited since the daemon read it.
	ConfigChanged bool `json:"config_changed,omitempty"`
}

// AwaitsReload is what users are told of a config that has been edited.
const AwaitsReload = "has changed on disk, but the daemon uses the old one until: systemctl reload readygate"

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
	Gate   gate.Name `json:"gate"`
	Reason string    `json:"reason"`
	Until  time.Time `json:"until"`
}

// DescribeBypasses returns bypasses as status shows them.
func DescribeBypasses(active []bypass.Bypass) []Bypass {
	var described []Bypass
	for _, b := range active {
		described = append(described, Bypass{Gate: b.Gate, Reason: b.Reason, Until: time.Now().Add(b.Left())})
	}
	return described
}

// A Receipt answers an event. The daemon has it, whether or not the disk does.
type Receipt struct {
	StoreError string `json:"store_error,omitempty"`
}

// A Code is the sort of a RefusalError.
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

// A RefusalError is the daemon's refusal of a request.
type RefusalError struct {
	Code    Code        `json:"code"`
	Message string      `json:"message"`
	Gate    gate.Name   `json:"gate,omitempty"`  // with UnknownGate
	Known   []gate.Name `json:"known,omitempty"` // with UnknownGate
}

func (p *RefusalError) Error() string { return p.Message }

func (c Code) httpStatus() int {
	switch c {
	case UnknownGate:
		return http.StatusNotFound
	case OtherConfig:
		return http.StatusConflict
	case BadConfig:
		return http.StatusUnprocessableEntity
	case Forbidden:
		return http.StatusForbidden
	case TooLarge:
		return http.StatusRequestEntityTooLarge
	case TooMany:
		return http.StatusTooManyRequests
	default:
		return http.StatusBadRequest
	}
}
