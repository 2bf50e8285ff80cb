package host

import (
	"context"
	"slices"
	"time"

	"readygate/gate"
	"readygate/gate/config"
	"readygate/gate/socket"
	"readygate/gate/sys"
	"readygate/units"
)

const (
	// refreshTimeout is how long the daemon's status waits for fresh results. A slower check shows its last one.
	refreshTimeout = time.Second
	// settleTimeout is how long any other status watches for a stable_for.
	settleTimeout = 10 * time.Second
	settlePoll    = 50 * time.Millisecond
)

// Status looks at the named gates, or all.
func (h *Host) Status(ctx context.Context, req socket.StatusRequest) (status socket.Status, err error) {
	if err := h.RequireConfig(req.Config); err != nil {
		return status, err
	}
	h.prepare(allUnits)
	cfg, refused := h.Config()
	req.Gates = units.Expand(gatesOf(cfg), req.Gates)
	asking := ctx
	if h.opts.Daemon {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, refreshTimeout)
		defer cancel()
		status.ConfigChanged = h.refusedEdit() == nil && h.editedSince(cfg)
	} else if cfg == nil {
		return status, badConfig(refused)
	}
	if err := h.Engine.Refresh(ctx, req.Gates); err != nil {
		return status, err
	}
	settling := func(g gate.Status) bool { return g.Settling && !h.opts.Daemon }
	for began := time.Now(); ; {
		status.Gates, err = h.Engine.Status(req.Gates)
		if !slices.ContainsFunc(status.Gates, settling) || time.Since(began) > settleTimeout || !gate.Sleep(ctx, settlePoll) {
			break
		}
	}
	h.ReadBypasses()
	status.Notes = h.Notes()
	status.Bypasses, status.Holds = h.Bypasses(), h.Runtimes.Holds(asking, status.Gates)
	for i, g := range status.Gates {
		if g.State == gate.Closed {
			status.Gates[i].Provider = h.provider(asking, g.Name)
		}
	}
	if err := h.refusedEdit(); err != nil {
		status.ConfigError = Flatten(err)
	}
	return status, err
}

// Bypasses lists those in force.
func (h *Host) Bypasses() (list []socket.Bypass) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, b := range h.bypasses {
		list = append(list, socket.Bypass{Gate: b.Name(), Reason: b.Reason, Until: time.Now().Add(b.Left())})
	}
	return list
}

// provider says what the unit or pod in a gate's provided_by is doing, or "".
func (h *Host) provider(ctx context.Context, name gate.Name) string {
	g, _ := h.Engine.Gate(name) // one that is gone has no provider
	if g.ProvidedBy == "" {
		return ""
	}
	return h.Runtimes.Provider(ctx, g.ProvidedBy, func() (closed []gate.Name) {
		ctx, cancel := context.WithTimeout(ctx, refreshTimeout)
		defer cancel()
		holders := h.holdOn(g.ProvidedBy, nil).gates
		if h.opts.Daemon { // its checks are always running
			cancel()
		}
		for _, holder := range h.look(ctx, holders) {
			if holder.State == gate.Closed || holder.Obstacle() != "" {
				closed = append(closed, holder.Name)
			}
		}
		return closed
	})
}

// look runs the checks of gates once, and describes just those gates.
func (h *Host) look(ctx context.Context, names []gate.Name) []gate.Status {
	if len(names) == 0 || h.Engine.Refresh(ctx, names) != nil {
		return nil
	}
	gates, _ := h.Engine.Status(names) // a reload may have taken one away
	return slices.DeleteFunc(gates, func(g gate.Status) bool { return !slices.Contains(names, g.Name) })
}

// refusedEdit returns why the config on disk is not in use, unless no one has written one yet.
func (h *Host) refusedEdit() error {
	if cfg, refused := h.Config(); cfg != nil || !IsAbsent(refused) {
		return refused
	}
	return nil
}

// ConfigOK reports whether the config on disk, if there is one, was taken.
func (h *Host) ConfigOK() bool { return h.refusedEdit() == nil }

// editedSince reports whether the config on disk is no longer cfg. If the disk does not say, it still is.
func (h *Host) editedSince(cfg *config.Config) bool {
	if cfg == nil {
		cfg = &config.Config{}
	}
	edited, _ := sys.Within(sys.DiskGlance, h.opts.Paths.Config, func() (bool, error) {
		h.glanceMu.Lock()
		defer h.glanceMu.Unlock()
		return !cfg.Sources.Match(h.opts.Paths.Config), nil
	})
	return edited
}
