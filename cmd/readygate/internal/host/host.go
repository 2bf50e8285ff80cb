// Package host keeps an engine in step with this node: its config, the last
// good copy of that, its hostname, its control plane and its bypasses. It is the one place that
// builds an engine, for the daemon and for a command on its own alike.
package host

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"readygate/cmd/readygate/internal/derive"
	"readygate/gate"
	"readygate/gate/bypass"
	"readygate/gate/config"
	"readygate/gate/socket"
	"readygate/gate/sys"
	"readygate/probes/etcd"
	"readygate/probes/watch"
	"readygate/units"
	"readygate/units/systemd"
)

// Options connect a host to its process. The functions are optional, and may not block.
type Options struct {
	Paths Paths
	// Daemon keeps the checks running, lets them repair, and keeps the last good config.
	Daemon  bool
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
	hub      *watch.Hub
	watching atomic.Bool // kernel events are of use: this is the daemon, or a wait has begun
	ctx      context.Context
	stop     context.CancelFunc
	follower sync.Once
	edits    gate.Signal // wakes followNode

	readMu   sync.Mutex // orders readings of the config
	glanceMu sync.Mutex // lets a dead disk under the config block one thread, not one for each wait

	updateMu  sync.Mutex              // orders changes of the gates, and guards these
	updatedAt [allUnits + 1]time.Time // when the last one of at least each reach began
	node      derive.Request          // with the memory and the stand-in, which last from one to the next

	mu            sync.Mutex            // guards the rest
	derivation                          // its config is nil if there is none to use
	refused       error                 // why the config on disk is not the one in use
	changed       chan struct{}         // closed and replaced when what holds a start may have changed
	starts        []*socket.WaitRequest // the holds in progress, oldest first
	bypasses      []bypass.Bypass
	bypassTimeout *time.Timer
}

// New returns a host that has read nothing yet.
func New(opts Options) *Host {
	if opts.Record == nil {
		opts.Record = func(gate.Event) {}
	}
	if opts.Systemd == nil {
		opts.Systemd = systemd.NewManager()
	}
	h := &Host{
		opts: opts, Runtimes: opts.Paths.Runtimes(opts.Systemd), hub: watch.New(),
		bypassTimeout: time.NewTimer(gate.Never), changed: make(chan struct{}), edits: gate.NewSignal(),
	}
	h.ctx, h.stop = context.WithCancel(context.Background())
	engine := gate.Options{Monitor: opts.Daemon, Watcher: h, Renew: h.followHostname, OnRun: opts.OnRun}
	if h.watching.Store(opts.Daemon); opts.Daemon {
		h.hub.Degraded = func(err error) { opts.Warn(err.Error()) }
		engine.OnEvent = opts.Record
	}
	h.Engine = gate.New(engine)
	h.loadEngine()
	return h
}

// Watch implements gate.Watcher. A command that only looks is spared the cost.
func (h *Host) Watch(hints gate.Hints, wake func()) (stop func()) {
	if !h.watching.Load() {
		return func() {}
	}
	return h.hub.Watch(hints, wake)
}

// Close stops every check.
func (h *Host) Close() {
	h.mu.Lock()
	h.bypassTimeout.Stop()
	h.stop()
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
	h.use(cfg, refused, allUnits)
}

// Reload puts the config on disk to use, unless it is refused.
func (h *Host) Reload() error {
	h.readMu.Lock()
	defer h.readMu.Unlock()
	old, _ := h.Config()
	err := h.takeConfig()
	if IsAbsent(err) && old == nil {
		return nil // still none, as after an install
	}
	if err != nil {
		h.refuse(err)
		h.opts.Record(gate.Event{Type: gate.ConfigRefused, Message: Flatten(err)})
	}
	return err
}

// CatchUp takes the config on disk if the host has none, or is a command, which no one reloads.
func (h *Host) CatchUp() {
	h.readMu.Lock()
	defer h.readMu.Unlock()
	if old, _ := h.Config(); old == nil || !h.opts.Daemon && h.editedSince(old) {
		if err := h.takeConfig(); err != nil && old == nil {
			h.refuse(err)
		}
	}
}

func (h *Host) takeConfig() error {
	cfg, err := read("", h.opts.Paths.Config)
	if err != nil {
		return err
	}
	h.use(cfg, nil, allUnits)
	cfg, _ = h.Config()
	h.recordAsDaemon(gate.Event{Type: gate.ConfigReloaded, Message: CountGates(cfg)})
	return nil
}

// recordAsDaemon is for what every process sees, and only one should record.
func (h *Host) recordAsDaemon(event gate.Event) {
	if h.opts.Daemon {
		h.opts.Record(event)
	}
}

func (h *Host) refuse(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.refused = err
}

// Stale reports whether a reload would come to another result than the last reading did.
func (h *Host) Stale() bool {
	old, refused := h.Config()
	cfg, err := read("", h.opts.Paths.Config)
	if err != nil || refused != nil {
		return (err == nil) != (refused == nil)
	}
	return !reflect.DeepEqual(cfg.Sources, old.Sources)
}

// use puts a config in force. The daemon keeps a copy of a good one, which only its owner may read, since it can hold secrets.
func (h *Host) use(cfg *config.Config, refused error, reach reach) {
	h.updateMu.Lock()
	h.refuse(refused)
	_ = h.update(cfg, reach) // the gates say why they are absent
	h.updateMu.Unlock()
	if paths := h.opts.Paths; refused == nil && h.opts.Daemon {
		if err := sys.DoWithin(sys.DiskTimeout, paths.StateDir, func() error { return sys.WriteJSON(paths.lastGood(), cfg.Sources, 0o600) }); err != nil {
			h.opts.Warn("cannot keep a copy of this config to fall back on: " + err.Error())
		}
	}
}

// loadEngine is called under mu.
func (h *Host) loadEngine() {
	gates := gatesOf(h.config)
	if h.opts.OneOff != nil {
		gates = append(slices.Clip(gates), *h.opts.OneOff)
	}
	h.Engine.Load(etcd.Link(gates, h.opts.Paths.StateDir))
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
	for _, b := range expired {
		h.recordAsDaemon(b.Ended("it expired"))
	}
	return active
}

// RequireConfig refuses a client that means another config than this host's.
func (h *Host) RequireConfig(path string) error {
	if own := h.opts.Paths.Config; path != "" && path != own {
		return socket.Errorf(socket.OtherConfig, "the daemon runs %s, not %s", own, path)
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
