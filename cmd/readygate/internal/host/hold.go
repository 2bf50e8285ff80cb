package host

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"readygate/gate"
	"readygate/gate/bypass"
	"readygate/gate/socket"
	"readygate/units"
)

// configRetry is how often a hold looks for a config that is not there.
const configRetry = time.Second

// A scope is what one wait must see, under the config and the bypasses of the moment.
type scope struct {
	gates    []gate.Name
	turns    []gate.Gate
	observed []gate.Name // would hold the unit, but for enforce: false
	bypassed []gate.Name // would hold the unit, but for its own bypass
	fault    string      // why no one can tell what holds the unit
	// needsTurn is for a wait that timed out in a queue: open gates alone do not make up for that.
	needsTurn bool
}

func (s scope) empty() bool { return len(s.gates)+len(s.observed)+len(s.bypassed) == 0 }

// equal leaves out what the engine follows by itself, so that a reload costs no wait its place in a queue.
func (s scope) equal(other scope) bool {
	sameTurn := func(a, b gate.Gate) bool {
		return a.Name == b.Name && a.Turn.Lock == b.Turn.Lock && a.Turn.Until == b.Turn.Until && a.Turn.MaxTurn == b.Turn.MaxTurn
	}
	return slices.Equal(s.gates, other.gates) && slices.EqualFunc(s.turns, other.turns, sameTurn) && (s.fault == "") == (other.fault == "")
}

// holdOn is the one place that says what holds a unit or pod now. With no config it goes by lastKnown.
func (h *Host) holdOn(unit gate.Unit, lastKnown []gate.Name) (s scope) {
	h.mu.Lock()
	cfg, refused, underived := h.config, h.refused, h.err
	passes := slices.ContainsFunc(h.bypasses, func(b bypass.Bypass) bool { return b.Unit == unit })
	h.mu.Unlock()
	holding, err := units.Holding(gatesOf(cfg), unit)
	if cfg == nil {
		err = fmt.Errorf("there is no config to say what holds it: %w", refused)
	} else if underived != nil && !cfg.ControlPlane.Observe { // any unit may be one that it would hold
		err = underived
	}
	switch {
	case passes && err != nil:
		return scope{bypassed: []gate.Name{gate.NoConfig}}
	case cfg == nil && len(lastKnown) > 0 && h.Engine.Knows(lastKnown) == nil: // all are bypassed
		return scope{gates: lastKnown}
	case err != nil:
		return scope{gates: lastKnown, fault: fmt.Sprintf("%s; to start it anyway: readygate bypass %s --for 30m --reason TEXT", Flatten(err), unit)}
	}
	for _, g := range holding {
		switch {
		case g.Observe:
			s.observed = append(s.observed, g.Name)
		case passes:
			s.bypassed = append(s.bypassed, g.Name)
		default:
			if s.gates = append(s.gates, g.Name); g.Turn != nil {
				s.turns = append(s.turns, g)
			}
		}
	}
	return s
}

// holdOnStart is holdOn for a start that the gates of the moment may not be about.
func (h *Host) holdOnStart(req socket.WaitRequest) scope {
	s := h.holdOn(req.Unit, req.Gates)
	h.mu.Lock()
	defer h.mu.Unlock()
	if judged := h.launches[req.Unit]; req.Launch != nil && judged != nil && len(s.gates) > 0 && !reflect.DeepEqual(req.Launch, judged) {
		return scope{gates: s.gates, fault: fmt.Sprintf("a newer start of %s, with other flags or volumes, has taken over", req.Unit)}
	}
	return s
}

// awaitsReload reports whether a daemon finds no hold only because it has yet to read the config on disk.
func (h *Host) awaitsReload(s scope) bool {
	cfg, _ := h.Config()
	return h.opts.Daemon && s.fault == "" && s.empty() && h.ConfigOK() && h.editedSince(cfg)
}

// observe records which of the gates that only observe would hold this start.
func (h *Host) observe(ctx context.Context, req socket.WaitRequest, names []gate.Name, hear func(socket.WaitMessage)) {
	for i, g := range h.look(ctx, names) {
		if cause := g.Obstacle(); cause != "" && ctx.Err() == nil {
			// The id is the same if the wait goes on elsewhere, so that it counts once.
			event := gate.Event{ID: gate.EventID(fmt.Sprintf("%.40s-would-%d", req.ID, i)), Type: gate.WouldHold, Gates: []gate.Name{g.Name}, Unit: req.Unit, Message: cause}
			h.opts.Record(event)
			hear(socket.WaitMessage{Notice: event.String()})
		}
	}
}

// await runs request on a scope.
func (h *Host) await(ctx context.Context, s scope, request gate.Request) (gate.Result, error) {
	if request.Gates = s.gates; h.opts.OneOff != nil {
		request.Gates = append(slices.Clip(s.gates), h.opts.OneOff.Name)
	}
	switch {
	case s.fault != "":
		return awaitConfig(ctx, s.fault, request), nil
	case len(request.Gates) == 0:
		return gate.Result{Outcome: gate.Passed, Gates: []gate.Status{}, Bypassed: s.bypassed}, nil
	}
	return h.Engine.Wait(ctx, request)
}

// awaitConfig never passes: a config that comes changes the scope.
func awaitConfig(ctx context.Context, fault string, request gate.Request) gate.Result {
	began, cause := time.Now(), gate.Span{Phase: gate.PhaseCheck, Gate: gate.NoConfig, Cause: gate.OneLine(fault)}
	if request.Progress != nil {
		request.Progress(cause)
	}
	outcome := gate.TimedOut
	if !gate.Sleep(ctx, request.Timeout) {
		outcome = gate.Cancelled
	}
	cause.Took = time.Since(began)
	return gate.Result{Outcome: outcome, Cause: cause, Spent: []gate.Span{cause}, Gates: []gate.Status{}}
}

// follow makes an attempt on s, and a new one whenever a change makes find give
// another scope. changed is from before s was found.
func (h *Host) follow(ctx context.Context, s scope, changed <-chan struct{}, find func() scope, attempt func(context.Context, scope) (gate.Result, error)) gate.Result {
	var spent []gate.Span
	for {
		current, outdated := context.WithCancel(ctx)
		go h.onChange(current, changed, s, find, outdated)
		result, err := attempt(current, s)
		outdated()
		spent = gate.JoinSpans(spent, result.Spent)
		ended := err == nil && result.Outcome != gate.Cancelled
		if _, now := h.Gates(); now != changed || !ended && ctx.Err() == nil {
			next := find()
			changed, s, ended = now, next, ended && next.equal(s)
		}
		if ended || ctx.Err() != nil {
			if result.Spent = spent; !ended {
				result.Outcome = gate.Cancelled
			}
			return result
		}
	}
}

func (h *Host) onChange(ctx context.Context, changed <-chan struct{}, s scope, find func() scope, outdated func()) {
	var retry <-chan time.Time
	if s.fault != "" { // it may pass unannounced, as a lack of descriptors does
		retry = time.Tick(configRetry)
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-retry:
			h.CatchUp()
			h.Refresh()
		case <-changed:
		}
		if _, changed = h.Gates(); !find().equal(s) {
			outdated()
		}
	}
}

// AwaitAgain implements record.AwaitAgain. A hold, and a start's wait for a gate that
// has since left the config, want whatever holds their unit now.
func (h *Host) AwaitAgain(ctx context.Context, failed gate.Event, request gate.Request) (gate.Result, error) {
	return h.awaitOpen(ctx, request, func() scope {
		s := scope{gates: failed.Gates}
		// A wait on its own may have known more than a daemon that has not been reloaded.
		if cfg, refused := h.Config(); slices.ContainsFunc(s.gates, h.lacks) && cfg != nil && refused == nil && !h.editedSince(cfg) {
			s.gates = slices.DeleteFunc(slices.Clone(s.gates), h.lacks)
		}
		s.turns = h.TurnsOf(socket.WaitRequest{Gates: s.gates, Turn: true})
		if failed.Wait.Hold || len(s.gates) < len(failed.Gates) && failed.Wait.Invocation != "" {
			if hold := h.holdOn(failed.Unit, failed.Gates); !h.awaitsReload(hold) {
				s = hold
			}
		}
		s.needsTurn = request.Idle && failed.Wait.Queued && len(s.turns) > 0
		return s
	})
}

// AwaitUntil waits without a deadline for the gate that ends a turn, whatever it is called by now.
func (h *Host) AwaitUntil(ctx context.Context, turn socket.HeldTurn, request gate.Request) (until gate.Name) {
	result, _ := h.awaitOpen(ctx, request, func() scope { // the caller looks at ctx
		if g, err := h.GateOfTurn(turn); err == nil && g.Turn != nil && h.lacks(turn.Until) {
			return scope{gates: []gate.Name{g.Turn.Until}}
		}
		return scope{gates: []gate.Name{turn.Until}}
	})
	if n := len(result.Gates); n > 0 { // those that it needs come first
		return result.Gates[n-1].Name
	}
	return turn.Until
}

// GateOfTurn returns the gate at which a turn was taken or, after a rename, the one at which its unit now queues.
func (h *Host) GateOfTurn(turn socket.HeldTurn) (gate.Gate, error) {
	g, err := h.Engine.Gate(turn.Gate)
	if err != nil {
		if turns := h.holdOn(turn.Unit, nil).turns; len(turns) == 1 {
			return turns[0], nil
		}
	}
	return g, err
}

// awaitOpen waits without a deadline for what find gives, even for a gate that only a later config has.
func (h *Host) awaitOpen(ctx context.Context, request gate.Request, find func() scope) (gate.Result, error) {
	request.Timeout = gate.Never
	_, changed := h.Gates()
	result := h.follow(ctx, find(), changed, find, func(ctx context.Context, s scope) (gate.Result, error) {
		if s.needsTurn {
			<-ctx.Done()
			return gate.Result{}, ctx.Err()
		}
		for {
			result, err := h.await(ctx, s, request)
			if err == nil && result.Outcome == gate.Passed {
				return result, nil
			}
			if !gate.Sleep(ctx, openRetry) { // a failure marker may be taken away again
				return result, ctx.Err()
			}
		}
	})
	return result, ctx.Err()
}

// LookAtHold runs the gates that hold a unit once, and returns what a wait that ended now would record.
func (h *Host) LookAtHold(ctx context.Context, unit gate.Unit) (event gate.Event, closed bool) {
	s, result := h.holdOn(unit, nil), gate.Result{Outcome: gate.TimedOut}
	for _, g := range h.look(ctx, s.gates) {
		if cause := g.Obstacle(); cause != "" {
			g.State, result.Cause.Cause = gate.Closed, cmp.Or(result.Cause.Cause, cause)
			result.Gates = append(result.Gates, g)
		}
	}
	event = socket.WaitRequest{Gates: s.gates, Unit: unit, Hold: true}.Event(result, 0)
	event.Wait.Config = h.opts.Paths.Config
	return event, len(result.Gates) > 0
}
