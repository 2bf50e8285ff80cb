// Package host keeps an engine in step with this node: its config, the last
// good copy of that, its hostname and its bypasses. It is the one place that
// builds an engine, for the daemon and for a command on its own alike.
package host

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"readygate/gate"
	"readygate/gate/api"
	"readygate/gate/bypass"
	"readygate/gate/config"
	"readygate/probes/watch"
	"readygate/units"
	"readygate/units/systemd"
)

// A Role is what a host's engine is for.
type Role int

// The roles.
const (
	Look   Role = iota // run checks when asked
	Wait               // also have kernel events wake them
	Daemon             // keep them running, let them repair, and keep the last good config
)

// Options connect a host to its process. The functions are optional, and may not block.
type Options struct {
	Paths   Paths
	Role    Role
	OneOff  *gate.Gate       // a wait's own checks
	Systemd *systemd.Manager // if the process has one
	Record  func(gate.Event)
	Warn    func(string)
	OnRun   func(gate.Kind, time.Duration)
}

// A Host is an engine and what it runs on.
type Host struct {
	Engine   *gate.Engine
	Runtimes units.Runtimes
	opts     Options
	hub      *watch.Hub // nil under Look

	loadMu   sync.Mutex // orders changes of the config
	glanceMu sync.Mutex // lets a dead disk under the config block one thread, not one for each wait

	mu            sync.Mutex     // guards the rest
	config        *config.Config // nil if there is none to use
	refused       error          // why the config on disk is not the one in use
	changed       chan struct{}  // closed and replaced when the config or a bypass changes
	unwatchName   func()
	bypasses      []bypass.Bypass
	bypassTimeout *time.Timer
}

// New returns a host that has read nothing yet.
func New(opts Options) *Host {
	if opts.Record == nil {
		opts.Record = func(gate.Event) {}
	}
	h := &Host{opts: opts, Runtimes: opts.Paths.Runtimes(opts.Systemd), bypassTimeout: time.NewTimer(gate.Never), changed: make(chan struct{})}
	engine := gate.Options{Monitor: opts.Role == Daemon, Renew: h.followHostname, OnRun: opts.OnRun}
	if opts.Role != Look {
		h.hub = watch.New()
		engine.Watcher = h.hub
	}
	if opts.Role == Daemon {
		h.hub.Degraded = func(err error) { opts.Warn(err.Error()) }
		engine.OnEvent = opts.Record
	}
	h.Engine = gate.New(engine)
	h.use(nil, nil)
	return h
}

// Close stops every check.
func (h *Host) Close() {
	h.mu.Lock()
	h.bypassTimeout.Stop()
	if h.unwatchName != nil {
		h.unwatchName()
	}
	h.mu.Unlock()
	h.Engine.Close()
}

// Config returns the config in use, if any, and why it is not the one on disk, if it is not.
func (h *Host) Config() (*config.Config, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.config, h.refused
}

// Start puts to use what LoadOrLastGood returned.
func (h *Host) Start(cfg *config.Config, refused error) {
	h.ReadBypasses()
	if h.use(cfg, refused); refused == nil {
		h.keep(cfg)
	}
	h.followHostname() // it may have changed before it was watched
}

// Reload puts the config on disk to use, unless it is refused.
func (h *Host) Reload() error {
	h.loadMu.Lock()
	defer h.loadMu.Unlock()
	old, _ := h.Config()
	cfg, err := h.opts.Paths.Load()
	if IsAbsent(err) && old == nil {
		return nil // still none, as after an install
	}
	if err != nil {
		h.use(old, err)
		h.opts.Record(gate.Event{Type: gate.ConfigRefused, Message: Flatten(err)})
		return err
	}
	h.use(cfg, nil)
	h.keep(cfg)
	h.opts.Record(gate.Event{Type: gate.ConfigReloaded, Message: CountGates(cfg)})
	return nil
}

// Stale reports whether a reload would come to another result than the last reading did.
func (h *Host) Stale() bool {
	old, refused := h.Config()
	cfg, err := h.opts.Paths.Load()
	if err != nil || refused != nil {
		return (err == nil) != (refused == nil)
	}
	return !reflect.DeepEqual(cfg.Sources, old.Sources)
}

// followHostname renews a config that uses ${HOSTNAME}, which cloud-init may set late.
func (h *Host) followHostname() {
	if cfg, _ := h.Config(); cfg == nil || !cfg.HostRenamed() {
		return
	}
	h.loadMu.Lock()
	defer h.loadMu.Unlock()
	old, refused := h.Config()
	if !old.HostRenamed() {
		return
	}
	cfg, err := Loader("").Restore(old.Sources)
	if err != nil {
		h.use(old, err)
		return
	}
	if h.use(cfg, refused); h.opts.Role == Daemon {
		h.opts.Record(gate.Event{Type: gate.ConfigReloaded, Message: "the host is now called " + cfg.Sources.Hostname})
	}
}

func (h *Host) use(cfg *config.Config, refused error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if cfg != h.config || cfg == nil {
		gates := gatesOf(cfg)
		if h.opts.OneOff != nil {
			gates = append(slices.Clip(gates), *h.opts.OneOff)
		}
		h.opts.Paths.lendStateDir(gates)
		h.Engine.Load(gates)
		h.announceChange()
	}
	h.config, h.refused = cfg, refused
	if cfg != nil && cfg.UsesHostname && h.hub != nil && h.unwatchName == nil {
		h.unwatchName = h.hub.Watch(gate.Hints{Hostname: true}, func() { go h.followHostname() })
	}
}

// announceChange is called under mu.
func (h *Host) announceChange() {
	close(h.changed)
	h.changed = make(chan struct{})
}

// Gates returns those of the config in use, and a channel that is closed when they or the bypasses change.
func (h *Host) Gates() ([]gate.Gate, <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return gatesOf(h.config), h.changed
}

// CatchUp takes the config on disk if the host has none, or is a command, which no one reloads.
func (h *Host) CatchUp() {
	h.loadMu.Lock()
	defer h.loadMu.Unlock()
	old, _ := h.Config()
	if old != nil && (h.opts.Role == Daemon || !h.editedSince(old)) {
		return
	}
	cfg, err := h.opts.Paths.Load()
	if err == nil {
		h.use(cfg, nil)
		h.keep(cfg)
	} else if old == nil {
		h.mu.Lock()
		h.refused = err
		h.mu.Unlock()
	}
	if err == nil && h.opts.Role == Daemon {
		h.opts.Record(gate.Event{Type: gate.ConfigReloaded, Message: CountGates(cfg)})
	}
}

func (h *Host) keep(cfg *config.Config) {
	if h.opts.Role != Daemon {
		return
	}
	if err := h.opts.Paths.keepLastGood(cfg); err != nil {
		h.opts.Warn("cannot keep a copy of this config to fall back on: " + err.Error())
	}
}

// ReadBypasses puts the bypasses on disk in force, and returns them.
func (h *Host) ReadBypasses() []bypass.Bypass {
	h.mu.Lock()
	defer h.mu.Unlock()
	// An expired bypass's file stays: removing it could take a new one with it.
	active, expired := bypass.In(h.opts.Paths.RuntimeDir).List()
	var names []gate.Name
	firstEnd := gate.Never
	for _, b := range active {
		if firstEnd = min(firstEnd, b.Left()); b.Gate != "" && (h.opts.OneOff == nil || b.Gate != h.opts.OneOff.Name) {
			names = append(names, b.Gate)
		}
	}
	if !slices.Equal(active, h.bypasses) {
		h.announceChange()
	}
	h.Engine.SetBypassed(names)
	h.bypassTimeout.Stop()
	h.bypasses, h.bypassTimeout = active, time.AfterFunc(firstEnd, func() { h.ReadBypasses() })
	if h.opts.Role == Daemon {
		for _, b := range expired {
			h.opts.Record(b.Ended("it expired"))
		}
	}
	return active
}

// RequireConfig refuses a client that means another config than this host's.
func (h *Host) RequireConfig(path string) error {
	if own := h.opts.Paths.Config; path != "" && path != own {
		return api.Errorf(api.OtherConfig, "the daemon runs %s, not %s", own, path)
	}
	return nil
}

func gatesOf(cfg *config.Config) []gate.Gate {
	if cfg == nil {
		return nil
	}
	return cfg.Gates
}

// CountGates writes "1 gate" or "N gates".
func CountGates(cfg *config.Config) string {
	if n := len(gatesOf(cfg)); n != 1 {
		return fmt.Sprintf("%d gates", n)
	}
	return "1 gate"
}

// Flatten puts a config's errors on one line that any user may read.
func Flatten(err error) string {
	return gate.OneLine(strings.ReplaceAll(config.Public(err), "\n", "; "))
}
