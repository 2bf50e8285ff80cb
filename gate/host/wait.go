package host

import (
	"cmp"
	"context"
	"os"
	"slices"
	"time"

	"readygate/gate"
	"readygate/gate/api"
	"readygate/units"
	"readygate/units/dropin"
)

const (
	// leastLook is given to the checks even past a wait's deadline, which a silent
	// or restarting daemon may have used up, so that the wait can name its cause.
	leastLook = 250 * time.Millisecond
	// clearPoll is how soon a wait with no daemon notices that a bypass was cleared.
	clearPoll = 250 * time.Millisecond
	// openRetry is the pause before awaitOpen tries a gate that the config lacks again.
	openRetry = 2 * time.Second
)

// prepare catches up with all that decides what may pass. A command reads the
// config only now, if it needs one.
func (h *Host) prepare(wantedConfig string, needsConfig bool) error {
	if cfg, _ := h.Config(); cfg == nil && needsConfig && h.opts.Role != Daemon {
		h.Start(h.opts.Paths.LoadOrLastGood())
	} else if needsConfig {
		h.ReadBypasses()
		h.followHostname()
	}
	return h.RequireConfig(wantedConfig)
}

func badConfig(refused error) error { return &api.Error{Code: api.BadConfig, Message: refused.Error()} }

// Timeout returns the timeout of a wait, or why this host cannot run it.
func (h *Host) Timeout(req api.WaitRequest) (time.Duration, error) {
	req, _, err := h.admit(req)
	return req.Timeout, err
}

// admit settles what a wait is for and how long it may take.
func (h *Host) admit(req api.WaitRequest) (admitted api.WaitRequest, s scope, err error) {
	req.Hold = h.isHold(req)
	if err := h.prepare(req.Config, len(req.Gates) > 0 || req.Hold); err != nil {
		return admitted, s, err
	}
	if req.Hold {
		s, err = h.admitHold(req)
	} else {
		s, err = h.admitNamed(req)
	}
	if err != nil {
		return admitted, s, err
	}
	req.Timeout = cmp.Or(req.Timeout, h.Engine.Timeout(s.gates))
	return req, s, nil
}

// isHold also knows a drop-in of format 1, which names the gates that held its unit when it was written.
func (h *Host) isHold(req api.WaitRequest) bool {
	return req.Hold || req.Invocation != "" && h.opts.OneOff == nil && !req.Once && !req.Turn && req.StableFor == 0 && dropin.Names(req.Unit, req.Gates)
}

func (h *Host) admitNamed(req api.WaitRequest) (scope, error) {
	cfg, refused := h.Config()
	req.Gates = units.Expand(gatesOf(cfg), req.Gates)
	s, unknown := scope{gates: req.Gates, turns: h.TurnsOf(req)}, h.Engine.Knows(req.Gates)
	switch {
	case h.opts.OneOff != nil && slices.Contains(cfg.Names(), h.opts.OneOff.Name):
		return s, api.Errorf(api.BadRequest, "--name %s is the name of a gate", h.opts.OneOff.Name)
	case unknown != nil && cfg == nil && h.opts.Role != Daemon:
		return s, badConfig(refused)
	case unknown != nil:
		return s, unknown
	case !req.Turn || slices.ContainsFunc(req.Gates, h.lacks): // a gate that is unknown here is bypassed
	case h.opts.Role != Daemon && os.Geteuid() != 0:
		return s, api.Errorf(api.Forbidden, "only root may take a turn")
	case len(s.turns) == 0:
		return s, api.Errorf(api.BadRequest, "--turn: there is no one_at_a_time in %s", gate.DescribeGates(req.Gates))
	}
	return s, nil
}

func (h *Host) lacks(name gate.Name) bool {
	_, err := h.Engine.Gate(name)
	return err != nil
}

// TurnsOf returns the gates at which a wait must queue: those with one_at_a_time
// that hold its unit, or all such if it asks to.
func (h *Host) TurnsOf(req api.WaitRequest) []gate.Gate {
	var gates []gate.Gate
	for _, name := range req.Gates {
		if g, _ := h.Engine.Gate(name); g.Turn != nil && !req.Once {
			gates = append(gates, g)
		}
	}
	if len(gates) > 0 && !req.Turn {
		gates, _ = units.Holding(gates, req.Unit) // with no unit files there is no unit to hold
	}
	return gates
}

// Wait runs a wait in this process, as api.Client has the daemon run one. It takes no turn.
func (h *Host) Wait(ctx context.Context, req api.WaitRequest, hear func(api.WaitMessage)) error {
	if req.Hold = h.isHold(req); len(req.Gates) > 0 || req.Hold {
		defer gate.Go(ctx, func(ctx context.Context) { h.poll(ctx, req) })()
	}
	return h.WaitInTurn(ctx, req, nil, hear)
}

// poll stands in for the messages with which the daemon is told of a bypass or a new config.
func (h *Host) poll(ctx context.Context, req api.WaitRequest) {
	for began := time.Now().Add(-req.Elapsed); ; {
		pause := gate.Backstop(min(time.Since(began), cmp.Or(req.Timeout, gate.Never)-time.Since(began)))
		if len(h.ReadBypasses()) > 0 {
			pause = clearPoll
		}
		if !gate.Sleep(ctx, pause) {
			return
		}
		if req.Hold {
			h.CatchUp()
		}
	}
}

// WaitInTurn is Wait with a queue, if not nil, for the gates that take turns.
// An error comes before the first message.
func (h *Host) WaitInTurn(ctx context.Context, req api.WaitRequest, queue func([]gate.Gate) gate.Queue, hear func(api.WaitMessage)) error {
	began := time.Now().Add(-req.Elapsed)
	_, changed := h.Gates()
	req, s, err := h.admit(req)
	if err != nil {
		return err
	}
	hear(api.WaitMessage{Timeout: req.Timeout, Notice: h.configNotice(req), Scope: &api.Scope{Gates: s.gates, Hold: req.Hold}})
	h.observe(ctx, req, s.observed, hear)
	told := s.gates
	attempt := func(ctx context.Context, now scope) (gate.Result, error) {
		if s = now; !slices.Equal(s.gates, told) {
			told = s.gates
			hear(api.WaitMessage{Scope: &api.Scope{Gates: told, Hold: req.Hold}})
		}
		request := gate.Request{
			Timeout: max(req.Timeout-time.Since(began), min(leastLook, req.Timeout)), StableFor: req.StableFor, Once: req.Once,
			Progress: func(span gate.Span) { hear(api.WaitMessage{Progress: &span}) },
		}
		if queue != nil && len(s.turns) > 0 {
			request.Queue = queue(s.turns)
		}
		return h.await(ctx, s, request)
	}
	var result gate.Result
	if req.Hold {
		result = h.follow(ctx, s, changed, func() scope { return h.holdOn(req.Unit, req.Gates) }, attempt)
	} else if result, err = attempt(ctx, s); err != nil {
		return nil //nolint:nilerr // a reload has just taken the gate away; the client asks again and is told
	}
	if result.Outcome != gate.Passed && result.Cause.Phase == gate.PhaseCheck {
		if provider := h.provider(ctx, result.Cause.Gate); provider != "" {
			result.Cause.Cause = gate.OneLine(result.Cause.Cause + "; " + provider)
		}
	}
	skipped := queue == nil && slices.ContainsFunc(s.turns, func(g gate.Gate) bool { return !slices.Contains(result.Bypassed, g.Name) })
	hear(api.WaitMessage{Result: &result, SkippedTurn: skipped})
	return nil
}

// configNotice says so if a wait does not run on the config on disk. For a command, that is a fallback.
func (h *Host) configNotice(req api.WaitRequest) string {
	cfg, refused := h.Config()
	switch {
	case h.opts.Role == Daemon && cfg != nil && !h.ConfigOK():
		return "the daemon is using the last good config: " + Flatten(refused)
	case h.opts.Role == Daemon && h.editedSince(cfg):
		return "warning: the config " + api.AwaitsReload
	case h.opts.Role == Daemon || refused == nil:
	case cfg != nil:
		h.opts.Record(req.Fallback(gate.LastGoodConfig, "using the last good config: "+Flatten(refused)))
	case !req.Hold || h.holdOn(req.Unit, req.Gates).fault == "":
		h.opts.Record(req.Fallback(gate.BypassOnItsOwn, "passing on the bypass alone: "+Flatten(refused)))
	}
	return ""
}
