package host

import (
	"context"
	"slices"
	"time"

	"readygate/gate"
	"readygate/gate/api"
	"readygate/gate/config"
	"readygate/gate/disk"
)

const (
	// refreshTimeout is how long the daemon's status waits for fresh results. A slower check shows its last one.
	refreshTimeout = time.Second
	// settleTimeout is how long any other status watches for a stable_for.
	settleTimeout = 10 * time.Second
	settlePoll    = 50 * time.Millisecond
)

// Status looks at the named gates, or all.
func (h *Host) Status(ctx context.Context, req api.StatusRequest) (status api.Status, err error) {
	if err := h.prepare(req.Config, true); err != nil {
		return status, err
	}
	cfg, refused := h.Config()
	if h.opts.Role == Daemon {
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
	settling := func(g gate.Status) bool { return g.Settling && h.opts.Role != Daemon }
	for began := time.Now(); ; {
		status.Gates, err = h.Engine.Status(req.Gates)
		if !slices.ContainsFunc(status.Gates, settling) || time.Since(began) > settleTimeout || !gate.Sleep(ctx, settlePoll) {
			break
		}
	}
	for _, b := range h.ReadBypasses() {
		status.Bypasses = append(status.Bypasses, api.Bypass{Gate: b.Gate, Reason: b.Reason, Until: time.Now().Add(b.Left())})
	}
	if err := h.refusedEdit(); err != nil {
		status.ConfigError = Flatten(err)
	}
	return status, err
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
	edited, _ := disk.Within(disk.Glance, h.opts.Paths.Config, func() (bool, error) {
		h.glanceMu.Lock()
		defer h.glanceMu.Unlock()
		return !cfg.Sources.Match(h.opts.Paths.Config), nil
	})
	return edited
}
