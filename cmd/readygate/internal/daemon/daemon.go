// Package daemon assembles readygate serve from its parts and supervises them.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"readygate/cmd/readygate/internal/setup"
	"readygate/gate"
	"readygate/gate/api"
	"readygate/gate/config"
	"readygate/gate/history"
	"readygate/gate/metrics"
	"readygate/probes/watch"
	"readygate/units"
	"readygate/units/notify"
)

const (
	// choreInterval backs up the messages that tell of bypasses and of events on disk.
	choreInterval = 15 * time.Second
	// firstChore comes soon, for a wait that ended while the daemon was starting.
	firstChore = 2 * time.Second
	// diskGlance is how long an answer waits for a disk.
	diskGlance = 500 * time.Millisecond
)

// Options configure the daemon.
type Options struct {
	Paths         setup.Paths
	MetricsListen string // empty for none
	WebConfigFile string
	Version       string
	Stderr        io.Writer
	Reloads       <-chan os.Signal
}

// A ConfigError means that there is no config to start with.
type ConfigError struct{ Err error }

func (e *ConfigError) Error() string { return e.Err.Error() }

type daemon struct {
	opts      Options
	ctx       context.Context // ends when the daemon stops
	log       *logger
	engine    *gate.Engine
	recorder  *history.Recorder
	metrics   *metrics.Metrics
	systemd   *units.Manager
	turns     *turns
	waits     waitList
	names     oneOffNames
	unwatched unwatchedRefusals
	// ledgerChanged wakes the follow-ups.
	ledgerChanged chan struct{}
	pulse         pulse

	configMu  sync.Mutex // orders reloads
	stateMu   sync.Mutex // guards the two below
	config    *config.Config
	configErr error

	glanceMu sync.Mutex // lets a dead disk under the config block one thread, not one for each wait

	bypassMu    sync.Mutex // orders readings of the bypasses, and guards the timer
	bypassTimer *time.Timer
}

// Run serves until ctx ends.
func Run(ctx context.Context, opts Options) error {
	cfg, refused := opts.Paths.LoadOrLastGood()
	if cfg == nil && (!setup.IsAbsent(refused) || opts.Paths.Config != setup.Defaults().Config) {
		return &ConfigError{refused}
	}
	listener, err := listen(opts.Paths.RuntimeDir)
	if err != nil {
		return err
	}
	d := &daemon{opts: opts, ctx: ctx, log: newLogger(opts.Stderr), systemd: units.NewManager(), ledgerChanged: make(chan struct{}, 1)}
	defer d.log.close()
	defer d.systemd.Close()

	// The record outlives the rest, to store what happens while stopping.
	recording, stopRecording := context.WithCancel(context.WithoutCancel(ctx))
	defer stopRecording()
	d.metrics = metrics.New(opts.Version, d.snapshot)
	d.recorder = history.NewRecorder(recording, history.NewStore(opts.Paths.StateDir, opts.Paths.RuntimeDir).Disk(),
		history.Listeners{OnEvent: d.onEvent, OnTrouble: d.onDiskTrouble})
	hub := watch.New()
	hub.Degraded = func(err error) { d.log.write(notify.Warning(err.Error())) }
	defer hub.Close()
	d.engine = gate.New(gate.Options{Watcher: hub, Monitor: true, Renew: d.followHostname, OnEvent: d.record, OnRun: d.metrics.ObserveRun})
	defer d.engine.Close()
	d.turns = newTurns(d)

	if err := d.syncRecord(setup.DiskPatience); err != nil {
		d.log.write(notify.Warning("cannot read all of the history: " + err.Error()))
	}
	d.record(gate.Event{Type: gate.DaemonStarted, Message: "version " + opts.Version})
	d.ReloadBypasses()
	d.start(cfg, refused)
	d.turns.resume()
	defer hub.Watch(gate.Hints{Hostname: true}, func() { go d.followHostname() })()
	return d.serve(listener)
}

func listen(runtimeDir string) (*net.UnixListener, error) {
	listener, err := notify.ActivatedListener()
	if err == nil && listener == nil {
		listener, err = api.Listen(runtimeDir)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot listen: %w", err)
	}
	return listener, nil
}

func (d *daemon) serve(listener *net.UnixListener) error {
	server := api.NewServer(d, d.metrics.Handler())
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(api.Limit(listener)) }()
	go d.serveMetrics()
	d.startFollowUp()
	go d.feedWatchdog()
	go d.doChores()
	notify.Send(notify.Ready, d.statusLine())

	var err error
	for err == nil && d.ctx.Err() == nil {
		select {
		case <-d.opts.Reloads:
			go d.Reload() //nolint:errcheck // it logs and records its own failure
		case err = <-failed:
		case <-d.ctx.Done():
		}
	}
	// Waiters lose only their connection. They come back to the next daemon,
	// and the turns, which are left standing, with them.
	notify.Send(notify.Stopping)
	err = errors.Join(err, server.Close())
	d.turns.awaitDetached(setup.DiskPatience)
	if syncErr := d.syncRecord(setup.DiskPatience); syncErr != nil {
		d.log.write(notify.Warning("the last events may not be stored: " + syncErr.Error()))
	}
	return err
}

func (d *daemon) doChores() {
	for pause := firstChore; gate.Sleep(d.ctx, pause); pause = choreInterval {
		d.ReloadBypasses()
		_ = d.syncRecord(diskGlance) // the next round tries again
	}
}
