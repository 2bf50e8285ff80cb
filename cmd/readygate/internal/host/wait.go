package host

import (
	"cmp"
	"context"
	"os"
	"slices"
	"time"

	"readygate/gate"
	"readygate/gate/socket"
	"readygate/units"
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
func (h *Host) prepare(reach reach) {
	h.ReadBypasses()
	if cfg, _ := h.Config(); cfg == nil && !h.opts.Daemon {
		cfg, refused := h.opts.Paths.readOrLastGood()
		h.use(cfg, refused, reach)
	} else {
		h.refresh(reach, time.Now())
	}
}

func badConfig(refused error) error {
	return &socket.Error{Code: socket.BadConfig, Message: refused.Error()}
}

// Timeout returns the timeout of a wait, 0 if that is not settled yet, or why this host cannot run it.
func (h *Host) Timeout(req socket.WaitRequest) (time.Duration, error) {
	s, err := h.admit(req)
	if err != nil {
		return 0, err
	}
	return h.firstTimeout(req, s), nil
}

// firstTimeout is 0 for a hold that has not learnt its gates at once. Their timeout runs from when it does.
func (h *Host) firstTimeout(req socket.WaitRequest, s scope) time.Duration {
	if s.fault != "" || slices.ContainsFunc(req.Spent, func(span gate.Span) bool { return span.Gate == gate.NoConfig }) {
		return req.Timeout
	}
	return cmp.Or(req.Timeout, h.Engine.Timeout(s.gates))
}

// admit settles what a wait is for.
func (h *Host) admit(req socket.WaitRequest) (scope, error) {
	if !req.Once {
		h.watching.Store(true)
	}
	if err := h.RequireConfig(req.Config); err != nil {
		return scope{}, err
	}
	if len(req.Gates) > 0 || req.Hold {
		h.prepare(likelyUnits)
	}
	if !req.Hold {
		return h.admitNamed(req)
	}
	if h.opts.Daemon {
		h.CatchUp()
	}
	s := h.holdOnStart(req)
	if h.awaitsReload(s) {
		return s, socket.Errorf(socket.UnknownGate, "no gate holds %s", req.Unit)
	}
	return s, nil
}

func (h *Host) admitNamed(req socket.WaitRequest) (scope, error) {
	cfg, refused := h.Config()
	req.Gates = units.Expand(gatesOf(cfg), req.Gates)
	s, unknown := scope{gates: req.Gates, turns: h.TurnsOf(req)}, h.Engine.Knows(req.Gates)
	switch {
	case h.opts.OneOff != nil && slices.Contains(cfg.Names(), h.opts.OneOff.Name):
		return s, socket.Errorf(socket.BadRequest, "--name %s is the name of a gate", h.opts.OneOff.Name)
	case unknown != nil && cfg == nil && !h.opts.Daemon:
		return s, badConfig(refused)
	case unknown != nil:
		return s, unknown
	case !req.Turn || slices.ContainsFunc(req.Gates, h.lacks): // a gate that is unknown here is bypassed
	case !h.opts.Daemon && os.Geteuid() != 0:
		return s, socket.Errorf(socket.Forbidden, "only root may take a turn")
	case len(s.turns) == 0:
		return s, socket.Errorf(socket.BadRequest, "--turn: there is no one_at_a_time in %s", gate.DescribeGates(req.Gates))
	}
	return s, nil
}

func (h *Host) lacks(name gate.Name) bool {
	_, err := h.Engine.Gate(name)
	return err != nil
}

// TurnsOf returns the gates at which a wait must queue: those with one_at_a_time
// that hold its unit, or all such if it asks to.
func (h *Host) TurnsOf(req socket.WaitRequest) []gate.Gate {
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

// Wait runs a wait in this process, as socket.Client has the daemon run one. It takes no turn.
func (h *Host) Wait(ctx context.Context, req socket.WaitRequest, hear func(socket.WaitMessage)) error {
	return h.WaitInTurn(ctx, req, nil, hear)
}

// poll stands in for the messages with which the daemon is told of a bypass or a new config.
func (h *Host) poll(ctx context.Context, p *progress, began time.Time) {
	for {
		req := p.request()
		pause := gate.Backstop(min(time.Since(began), req.Limit()-time.Since(began)))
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
// It ends with a result or an error.
func (h *Host) WaitInTurn(ctx context.Context, req socket.WaitRequest, queue func([]gate.Gate) gate.Queue, hear func(socket.WaitMessage)) error {
	began, news := time.Now().Add(-req.Elapsed), &progress{hear: hear, req: req}
	if !h.opts.Daemon && (len(req.Gates) > 0 || req.Hold) {
		defer gate.Go(ctx, func(ctx context.Context) { h.poll(ctx, news, began) })()
	}
	if req.Hold {
		defer h.judgeStart(req)()
	}
	_, changed := h.Gates()
	s, err := h.admit(req)
	if err != nil {
		return err
	}
	news.send(socket.WaitMessage{Timeout: h.firstTimeout(req, s), Notice: h.configNotice(req), Scope: &socket.Scope{Gates: s.gates, Hold: req.Hold}})
	h.observe(ctx, req, s.observed, hear)
	stopGlancing := gate.Go(ctx, func(ctx context.Context) { h.glance(ctx, news) })
	wasHeld := len(s.gates) > 0
	attempt := func(ctx context.Context, now scope) (gate.Result, error) {
		if s = now; !slices.Equal(s.gates, news.request().Gates) {
			news.send(socket.WaitMessage{Scope: &socket.Scope{Gates: s.gates, Hold: req.Hold}})
		}
		if spent := time.Since(began); news.request().Timeout == 0 && s.fault == "" {
			news.send(socket.WaitMessage{Timeout: spent + min(h.Engine.Timeout(s.gates), gate.Never-spent)})
		}
		limit := news.request().Limit()
		request := gate.Request{
			Timeout: max(limit-time.Since(began), min(leastLook, limit)), StableFor: req.StableFor, Once: req.Once,
			Progress: func(span gate.Span) { news.send(socket.WaitMessage{Progress: &span}) },
		}
		if queue != nil && len(s.turns) > 0 {
			request.Queue = queue(s.turns)
		}
		return h.await(ctx, s, request)
	}
	var result gate.Result
	if req.Hold {
		result = h.follow(ctx, s, changed, func() scope { return h.holdOnStart(req) }, attempt)
	} else {
		result, err = attempt(ctx, s)
	}
	stopGlancing()
	if news.end(); err != nil {
		return err // a reload has just taken the gate away
	}
	if result.Cause.Phase == gate.PhaseCheck {
		if provider := h.provider(ctx, result.Cause.Gate); provider != "" {
			result.Cause.Cause = gate.OneLine(result.Cause.Cause + "; " + provider)
		}
	}
	if req.Hold && result.Outcome == gate.Passed && s.empty() {
		h.tellWhyUnheld(req.Unit, wasHeld, hear)
	}
	skipped := queue == nil && slices.ContainsFunc(s.turns, func(g gate.Gate) bool { return !slices.Contains(result.Bypassed, g.Name) })
	hear(socket.WaitMessage{Result: &result, SkippedTurn: skipped})
	return nil
}

// tellWhyUnheld names what kept a start from being judged. A hold that it ends goes on the record.
func (h *Host) tellWhyUnheld(unit gate.Unit, wasHeld bool, hear func(socket.WaitMessage)) {
	for _, note := range h.Notes() {
		if (note.Kind == gate.CannotTell || note.Kind == gate.NotHeld) && (note.Unit == unit || wasHeld && note.Unit == "") {
			hear(socket.WaitMessage{Notice: string(unit) + " is not held: " + note.Text})
			if wasHeld {
				h.opts.Record(gate.Event{Type: gate.StartedUnheld, Unit: unit, Message: note.Text})
			}
			return
		}
	}
}

// configNotice says so if a wait does not run on the config on disk. For a command, that is a fallback.
func (h *Host) configNotice(req socket.WaitRequest) string {
	cfg, refused := h.Config()
	switch {
	case h.opts.Daemon && cfg != nil && !h.ConfigOK():
		return "the daemon is using the last good config: " + Flatten(refused)
	case h.opts.Daemon && h.editedSince(cfg):
		return "warning: the config " + socket.AwaitsReload
	case h.opts.Daemon || refused == nil:
	case cfg != nil:
		h.opts.Record(req.Fallback(gate.LastGoodConfig, "using the last good config: "+Flatten(refused)))
	case !req.Hold || h.holdOn(req.Unit, req.Gates).fault == "":
		h.opts.Record(req.Fallback(gate.BypassOnItsOwn, "passing on the bypass alone: "+Flatten(refused)))
	}
	return ""
}
