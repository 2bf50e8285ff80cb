package host

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"readygate/gate"
	"readygate/gate/config"
	"readygate/gate/socket"
	"readygate/gate/sys"
)

// editPause lets an editor finish, and a burst of events cost one derivation.
const editPause = 50 * time.Millisecond

// A reach says where a derivation looks for programs.
type reach int

const (
	likelyUnits reach = iota // on the path of a start, whose cost must not grow with the node's other units
	allUnits                 // which finds a program under any name, and remembers it
)

// StandIn has the host judge file as if it were the pod's manifest, until it is called with "".
func (h *Host) StandIn(pod gate.Unit, file string) error {
	h.updateMu.Lock()
	defer h.updateMu.Unlock()
	if h.node.Pod, h.node.Manifest = pod, file; file == "" {
		h.node.Pod = ""
	}
	cfg, _ := h.Config()
	return h.update(cfg, likelyUnits)
}

// Refresh works the gates out again, for the node and the host's name as they are now.
func (h *Host) Refresh() { h.refresh(likelyUnits, time.Now()) }

// refresh does nothing if another caller has begun the same after since.
func (h *Host) refresh(reach reach, since time.Time) {
	if cfg, _ := h.Config(); cfg == nil || cfg.ControlPlane == nil && !cfg.HostRenamed() {
		return
	}
	h.updateMu.Lock()
	defer h.updateMu.Unlock()
	if cfg, _ := h.Config(); !h.updatedAt[reach].After(since) {
		_ = h.update(cfg, reach) // the gates say why they are absent
	}
}

// followHostname renews a config that uses ${HOSTNAME}, which cloud-init may set late.
func (h *Host) followHostname() {
	if cfg, _ := h.Config(); cfg != nil && cfg.HostRenamed() {
		h.Refresh()
	}
}

// update is the one place where the gates change. It is called under updateMu.
func (h *Host) update(cfg *config.Config, reach reach) error {
	h.updatedAt[likelyUnits], h.updatedAt[reach] = time.Now(), time.Now()
	cfg = h.renamed(cfg)
	d := derivation{config: cfg}
	if derives(cfg) {
		d = h.derive(cfg, reach)
	}

	h.mu.Lock()
	old := h.derivation
	if d.err != nil {
		d.paths = old.paths
	}
	if d.config.Equal(old.config) {
		d.config = old.config
	}
	if h.derivation = d; d.config != old.config && h.ctx.Err() == nil {
		h.loadEngine()
	}
	if d.config != old.config || !reflect.DeepEqual(d.launches, old.launches) {
		h.announceChange()
	}
	h.mu.Unlock()

	if !slices.Equal(d.paths, old.paths) {
		h.edits.Raise()
	}
	if cfg != nil && (cfg.Sources.Hostname != "" || cfg.ControlPlane != nil) && h.watching.Load() {
		h.follower.Do(func() { go h.followNode() })
	}
	return d.err
}

// renamed returns cfg for the host's present name.
func (h *Host) renamed(cfg *config.Config) *config.Config {
	if cfg == nil || !cfg.HostRenamed() {
		return cfg
	}
	renewed, err := Loader("").Restore(cfg.Sources)
	if err != nil {
		h.refuse(err)
		return cfg
	}
	h.recordAsDaemon(gate.Event{Type: gate.ConfigReloaded, Message: "the host is now called " + renewed.Sources.Hostname})
	return renewed
}

// derive also stores what keeps a program's gates while its manifest is away, which may hold secrets.
// That comes first, since a command exits as soon as the new gates let its wait pass.
func (h *Host) derive(cfg *config.Config, reach reach) derivation {
	dir := h.opts.Paths.StateDir
	if h.node.Last == nil {
		h.node.Last = readMemory("", dir)
	}
	h.node.Launches, h.node.Quick = h.startsAsLaunched(), reach == likelyUnits
	d := deriveGates(cfg, h.node)
	if d.memory != nil && h.node.Manifest == "" && !bytes.Equal(d.memory, h.node.Last) {
		h.node.Last = d.memory
		err := sys.DoWithin(sys.DiskGlance, dir, func() error { return sys.WriteFile(filepath.Join(dir, memoryFile), d.memory, 0o600) })
		if err != nil && h.opts.Daemon && !errors.Is(err, fs.ErrPermission) {
			h.opts.Warn("may not have kept the control plane's last gates: " + err.Error())
		}
	}
	return d
}

// judgeStart has the gates follow what a start will run, until done is called.
func (h *Host) judgeStart(req socket.WaitRequest) (done func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.starts = append(h.starts, &req)
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.starts = slices.DeleteFunc(h.starts, func(r *socket.WaitRequest) bool { return r == &req }); h.launches[req.Unit] != nil {
			h.edits.Raise() // the files count again
		}
	}
}

// startsAsLaunched returns what the runtime, or systemd, is about to run for each start in progress.
func (h *Host) startsAsLaunched() map[gate.Unit]*gate.Launch {
	h.mu.Lock()
	starts := slices.Clone(h.starts)
	h.mu.Unlock()
	ctx, cancel := context.WithTimeout(h.ctx, time.Second)
	defer cancel()
	launches := map[gate.Unit]*gate.Launch{}
	for _, start := range starts {
		launch := start.Launch
		if !start.Unit.IsPod() {
			launch, _ = h.opts.Systemd.Loaded(ctx, start.Unit) // if it does not say, the files are all there is
		}
		if launch != nil {
			launches[start.Unit] = launch
		}
	}
	return launches
}

// followNode refreshes the gates after each edit of what they came from. Idle, it costs nothing.
func (h *Host) followNode() {
	var watched []string
	stop := h.Watch(gate.Hints{Hostname: true}, h.edits.Raise)
	defer func() { stop() }()
	// Each watch is followed by a refresh, for an edit that came just before it.
	for gate.Sleep(h.ctx, editPause) {
		select {
		case <-h.edits:
		default:
		}
		h.mu.Lock()
		paths := h.paths
		h.mu.Unlock()
		if !slices.Equal(paths, watched) {
			old := stop
			watched, stop = paths, h.Watch(gate.Hints{Paths: paths, Hostname: true}, h.edits.Raise)
			old()
		}
		h.Refresh()
		h.edits.Await(h.ctx, gate.Never)
	}
}

// Notes returns what was last found about the control plane, beside its gates.
func (h *Host) Notes() []gate.Note {
	if cfg, _ := h.Config(); cfg != nil {
		return cfg.Notes
	}
	return nil
}
