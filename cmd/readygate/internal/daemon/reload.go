package daemon

import (
	"fmt"
	"strings"
	"time"

	"readygate/cmd/readygate/internal/setup"
	"readygate/gate"
	"readygate/gate/api"
	"readygate/gate/bypass"
	"readygate/gate/config"
	"readygate/gate/disk"
	"readygate/units/notify"
)

// start puts the first config to use: the one on disk, the last good one, or none.
func (d *daemon) start(cfg *config.Config, refused error) {
	switch {
	case cfg == nil:
		d.log.write(notify.Info(fmt.Sprintf("no gates until %s is written and the daemon is reloaded", d.opts.Paths.Config)))
		d.use(&config.Config{}, nil)
	case refused != nil:
		d.record(gate.Event{Type: gate.FallbackTaken, Fallback: gate.LastGoodConfig, Message: "starting with the last good config: " + flatten(refused)})
		d.use(cfg, refused)
	default:
		d.use(cfg, nil)
		d.keep(cfg)
	}
}

// Reload implements api.Service.
func (d *daemon) Reload() error {
	d.configMu.Lock()
	defer d.configMu.Unlock()
	notify.Send(notify.Reloading)
	defer func() { notify.Send(notify.Ready, d.statusLine()) }()

	old, _ := d.currentConfig()
	cfg, err := d.opts.Paths.Load()
	if setup.IsAbsent(err) && old.Path == "" {
		return nil // still none, as after an install
	}
	if err != nil {
		d.use(old, err)
		d.record(gate.Event{Type: gate.ConfigRefused, Message: flatten(err)})
		return err
	}
	d.use(cfg, nil)
	d.keep(cfg)
	d.record(gate.Event{Type: gate.ConfigReloaded, Message: countGates(cfg)})
	return nil
}

// followHostname renews a config that uses ${HOSTNAME}, which cloud-init may set after the daemon has started.
func (d *daemon) followHostname() {
	if cfg, _ := d.currentConfig(); !cfg.HostRenamed() {
		return
	}
	d.configMu.Lock()
	defer d.configMu.Unlock()
	old, refused := d.currentConfig()
	if !old.HostRenamed() {
		return
	}
	cfg, err := setup.Loader("").Restore(old.Sources)
	if err != nil {
		d.use(old, err)
		return
	}
	d.use(cfg, refused)
	d.record(gate.Event{Type: gate.ConfigReloaded, Message: "the host is now called " + cfg.Sources.Hostname})
}

func (d *daemon) use(cfg *config.Config, refused error) {
	d.stateMu.Lock()
	defer d.stateMu.Unlock()
	if cfg != d.config {
		d.engine.Load(cfg.Gates)
	}
	d.config, d.configErr = cfg, refused
}

func (d *daemon) keep(cfg *config.Config) {
	if err := d.opts.Paths.KeepLastGood(cfg); err != nil {
		d.log.write(notify.Warning("cannot keep a copy of this config to fall back on: " + err.Error()))
	}
}

// currentConfig returns the config in use and, if it is not the one on disk, why not.
func (d *daemon) currentConfig() (*config.Config, error) {
	d.stateMu.Lock()
	defer d.stateMu.Unlock()
	return d.config, d.configErr
}

// editedSince reports whether the config on disk is no longer cfg. If the disk does not say, it still is.
func (d *daemon) editedSince(cfg *config.Config) bool {
	edited, _ := disk.Within(diskGlance, d.opts.Paths.Config, func() (bool, error) {
		d.glanceMu.Lock()
		defer d.glanceMu.Unlock()
		return !cfg.Sources.Match(d.opts.Paths.Config), nil
	})
	return edited
}

// requireConfig refuses a client that means another config than the daemon's.
func (d *daemon) requireConfig(path string) error {
	own := d.opts.Paths.Config
	if path == "" || path == own {
		return nil
	}
	return &api.RefusalError{Code: api.OtherConfig, Message: gate.OneLine(fmt.Sprintf("the daemon runs %s, not %s", own, path))}
}

func (d *daemon) statusLine() notify.Message {
	cfg, refused := d.currentConfig()
	if refused != nil {
		return notify.Status("Using the last good config: " + flatten(refused))
	}
	return notify.Status("Watching " + countGates(cfg))
}

func countGates(cfg *config.Config) string {
	if len(cfg.Gates) == 1 {
		return "1 gate"
	}
	return fmt.Sprintf("%d gates", len(cfg.Gates))
}

// flatten puts a config's errors on one line.
func flatten(err error) string { return gate.OneLine(strings.ReplaceAll(err.Error(), "\n", "; ")) }

// ReloadBypasses implements api.Service.
func (d *daemon) ReloadBypasses() {
	d.bypassMu.Lock()
	defer d.bypassMu.Unlock()
	// An expired bypass's file stays: removing it could take a new one with it.
	active, expired := bypass.In(d.opts.Paths.RuntimeDir).List()
	next := bypass.Apply(d.engine, active)
	for _, b := range expired {
		d.record(b.Ended("it expired"))
	}
	if d.bypassTimer != nil {
		d.bypassTimer.Stop()
	}
	if len(active) > 0 {
		d.bypassTimer = time.AfterFunc(next, d.ReloadBypasses)
	}
}
