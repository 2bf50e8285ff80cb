package host

import (
	"cmp"
	"context"
	"os"
	"slices"
	"time"

	"readygate/gate"
	"readygate/gate/api"
)

const (
	// leastLook is given to the checks even past a wait's deadline, which a silent
	// or restarting daemon may have used up, so that the wait can name its cause.
	leastLook = 250 * time.Millisecond
	// clearPoll is how soon a wait with no daemon notices that a bypass was cleared.
	clearPoll = 250 * time.Millisecond
	// openRetry is the pause before AwaitOpen tries a gate that the config lacks again.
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
	return h.requireConfig(wantedConfig)
}

func badConfig(refused error) error { return &api.Error{Code: api.BadConfig, Message: refused.Error()} }

// Timeout returns the timeout of a wait, or why this host cannot run it.
func (h *Host) Timeout(req api.WaitRequest) (time.Duration, error) {
	if err := h.prepare(req.Config, len(req.Gates) > 0); err != nil {
		return 0, err
	}
	cfg, refused := h.Config()
	unknown := h.Engine.Knows(req.Gates)
	switch {
	case h.opts.OneOff != nil && slices.ContainsFunc(gatesOf(cfg), func(g gate.Gate) bool { return g.Name == h.opts.OneOff.Name }):
		return 0, api.Errorf(api.BadRequest, "--name %s is the name of a gate", h.opts.OneOff.Name)
	case unknown != nil && cfg == nil && h.opts.Role != Daemon:
		return 0, badConfig(refused)
	case unknown != nil:
		return 0, unknown
	case !req.Turn || slices.ContainsFunc(req.Gates, h.lacks): // a gate that is unknown here is bypassed
	case h.opts.Role != Daemon && os.Geteuid() != 0:
		return 0, api.Errorf(api.Forbidden, "only root may take a turn")
	case len(h.TurnsOf(req)) == 0:
		return 0, api.Errorf(api.BadRequest, "--turn: there is no one_at_a_time in %s", gate.DescribeGates(req.Gates))
	}
	return cmp.Or(req.Timeout, h.Engine.Timeout(req.Gates)), nil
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
		if g, _ := h.Engine.Gate(name); g.Turn != nil && !req.Once && (req.Turn || slices.Contains(g.Holds, req.Unit)) {
			gates = append(gates, g)
		}
	}
	return gates
}

// Wait runs a wait in this process, as api.Client has the daemon run one. It takes no turn.
func (h *Host) Wait(ctx context.Context, req api.WaitRequest, hear func(api.WaitMessage)) error {
	if len(req.Gates) > 0 {
		defer gate.Go(ctx, func(ctx context.Context) { h.pollBypasses(ctx, req) })()
	}
	return h.WaitInTurn(ctx, req, nil, hear)
}

// pollBypasses stands in for the message with which the daemon is told of a bypass.
func (h *Host) pollBypasses(ctx context.Context, req api.WaitRequest) {
	for began := time.Now().Add(-req.Elapsed); ; {
		pause := gate.Backstop(min(time.Since(began), cmp.Or(req.Timeout, gate.Never)-time.Since(began)))
		if len(h.ReadBypasses()) > 0 {
			pause = clearPoll
		}
		if !gate.Sleep(ctx, pause) {
			return
		}
	}
}

// WaitInTurn is Wait with a queue, if not nil, for the gates that take turns.
// An error comes before the first message.
func (h *Host) WaitInTurn(ctx context.Context, req api.WaitRequest, queue func([]gate.Gate) gate.Queue, hear func(api.WaitMessage)) error {
	began := time.Now().Add(-req.Elapsed)
	timeout, err := h.Timeout(req)
	if err != nil {
		return err
	}
	hear(api.WaitMessage{Timeout: timeout, Notice: h.configNotice(req)})

	request := gate.Request{
		Gates: req.Gates, Timeout: max(timeout-time.Since(began), min(leastLook, timeout)), StableFor: req.StableFor, Once: req.Once,
		Progress: func(span gate.Span) { hear(api.WaitMessage{Progress: &span}) },
	}
	if h.opts.OneOff != nil {
		request.Gates = append(slices.Clip(req.Gates), h.opts.OneOff.Name)
	}
	turns := h.TurnsOf(req)
	if queue != nil && len(turns) > 0 {
		request.Queue = queue(turns)
	}
	result, err := h.Engine.Wait(ctx, request)
	if err != nil {
		return nil // a reload has just taken the gate away; the client asks again and is told
	}
	skipped := queue == nil && slices.ContainsFunc(turns, func(g gate.Gate) bool { return !slices.Contains(result.Bypassed, g.Name) })
	hear(api.WaitMessage{Result: &result, SkippedTurn: skipped})
	return nil
}

// configNotice says so if a wait does not run on the config on disk. For a command, that is a fallback.
func (h *Host) configNotice(req api.WaitRequest) string {
	cfg, refused := h.Config()
	switch {
	case h.opts.Role == Daemon && !h.ConfigOK():
		return "the daemon is using the last good config: " + Flatten(refused)
	case h.opts.Role == Daemon && h.editedSince(cfg):
		return "warning: the config " + api.AwaitsReload
	case h.opts.Role == Daemon || refused == nil:
	case cfg != nil:
		h.opts.Record(req.Fallback(gate.LastGoodConfig, "using the last good config: "+refused.Error()))
	default:
		h.opts.Record(req.Fallback(gate.BypassOnItsOwn, "passing on the bypass alone: "+refused.Error()))
	}
	return ""
}

// AwaitOpen waits without a deadline, even for a gate that only a later config has.
func (h *Host) AwaitOpen(ctx context.Context, request gate.Request) (gate.Result, error) {
	request.Timeout = gate.Never
	for {
		result, err := h.Engine.Wait(ctx, request)
		if err == nil && result.Outcome == gate.Passed {
			return result, nil
		}
		if !gate.Sleep(ctx, openRetry) { // a failure marker may be taken away again
			return result, ctx.Err()
		}
	}
}
