// Package daemon assembles readygate serve from its parts and supervises them.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"readygate/cmd/readygate/internal/memory"
	"readygate/gate"
	"readygate/gate/api"
	"readygate/gate/config"
	"readygate/gate/disk"
	"readygate/gate/history"
	"readygate/gate/host"
	"readygate/gate/metrics"
	"readygate/gate/turns"
	"readygate/units"
	"readygate/units/notify"
	"readygate/units/pod"
	"readygate/units/systemd"
)

const (
	// choreInterval backs up the messages that tell of bypasses and of events on disk.
	choreInterval = 15 * time.Second
	// firstChore comes soon, for a wait that ended while the daemon was starting.
	firstChore = 2 * time.Second
)

// Options configure the daemon.
type Options struct {
	Paths         host.Paths
	MetricsListen string // empty for none
	WebConfigFile string
	Version       string
	Stderr        io.Writer
	Reloads       <-chan os.Signal
}

type daemon struct {
	opts     Options
	ctx      context.Context // ends when the daemon stops
	log      *logger
	host     *host.Host
	recorder *history.Recorder
	metrics  *metrics.Metrics
	systemd  *systemd.Manager
	turns    *turns.Turns
	late     *units.LateStarter
	early    *units.EarlyFailures
	waits    waitList
	names    oneOffNames
	pulse    pulse
	cluster  *clusterWatch
}

// Run serves until ctx ends.
func Run(ctx context.Context, opts Options) error {
	cfg, refused := opts.Paths.LoadOrLastGood()
	// On a first boot, the config or a file of its variables may come later.
	if cfg == nil && !config.LacksEnvFile(refused) && (!host.IsAbsent(refused) || opts.Paths.Config != host.Defaults().Config) {
		return &api.Error{Code: api.BadConfig, Message: refused.Error()}
	}
	listener, err := listen(opts.Paths.RuntimeDir)
	if err != nil {
		return err
	}
	d := &daemon{opts: opts, ctx: ctx, log: newLogger(opts.Stderr), systemd: systemd.NewManager(), cluster: newClusterWatch()}
	defer d.log.close()
	defer d.systemd.Close()

	// The record outlives the rest, to store what happens while stopping.
	recording, stopRecording := context.WithCancel(context.WithoutCancel(ctx))
	defer stopRecording()
	d.metrics = metrics.New(opts.Version, d.snapshot)
	d.recorder = history.NewRecorder(recording, history.NewStore(opts.Paths.StateDir, opts.Paths.RuntimeDir).Disk(opts.Paths.Config),
		history.Listeners{OnEvent: d.onEvent, OnTrouble: d.onDiskTrouble})
	d.host = host.New(host.Options{Paths: opts.Paths, Role: host.Daemon, Systemd: d.systemd, Record: d.record, Warn: d.log.warn, OnRun: d.metrics.ObserveRun})
	defer d.host.Close()
	d.turns = turns.New(ctx, turns.Node{
		Dir: filepath.Join(opts.Paths.RuntimeDir, "turns"), Etcd: d.etcdOf, Runtimes: d.host.Runtimes,
		AwaitUntil: d.host.AwaitUntil, Record: d.record, Warn: d.log.warn,
	})
	d.late = &units.LateStarter{
		Systemd: d.systemd, Recorder: d.recorder, RuntimeDir: opts.Paths.RuntimeDir,
		AwaitAgain: d.host.AwaitAgain, Record: d.record, Warn: d.log.warn,
	}
	d.early = &units.EarlyFailures{
		Services: opts.Paths.Services(d.systemd), Recorder: d.recorder, Gates: d.host.Gates, Look: d.host.LookAtHold, Record: d.record,
	}

	if err := d.syncRecord(disk.Timeout); err != nil {
		d.log.warn("cannot read all of the history: " + err.Error())
	}
	d.record(gate.Event{Type: gate.DaemonStarted, Message: "version " + opts.Version})
	switch {
	case cfg == nil && !host.IsAbsent(refused):
		d.log.warn("no gates until the config can be read: " + host.Flatten(refused))
	case cfg == nil:
		d.log.write(notify.Info(fmt.Sprintf("no gates until %s is written and the daemon is reloaded", opts.Paths.Config)))
	case refused != nil:
		d.record(gate.Event{Type: gate.FallbackTaken, Fallback: gate.LastGoodConfig, Message: "starting with the last good config: " + host.Flatten(refused)})
	}
	d.host.Start(cfg, refused)
	d.turns.Resume()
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
	go d.recorder.FollowTimeouts(d.ctx, d.host.AwaitAgain)
	d.late.Start(d.ctx)
	go d.early.Watch(d.ctx)
	go (&pod.Watcher{Runtime: d.host.Runtimes.Pods, RuntimeDir: d.opts.Paths.RuntimeDir, Gates: d.host.Gates, Record: d.record, Warn: d.log.warn}).Run(d.ctx)
	go d.feedWatchdog()
	go d.doChores()
	go d.watchCluster()
	notify.Send(notify.Ready, d.statusLine())
	go d.makeUpForLostReload()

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
	d.turns.AwaitDetached(disk.Timeout)
	if syncErr := d.syncRecord(disk.Timeout); syncErr != nil {
		d.log.warn("the last events may not be stored: " + syncErr.Error())
	}
	return err
}

func (d *daemon) doChores() {
	var loaded *config.Config
	for pause := firstChore; gate.Sleep(d.ctx, pause); pause = choreInterval {
		d.ReloadBypasses()
		if _, refused := d.host.Config(); config.LacksEnvFile(refused) {
			d.host.CatchUp()
		}
		d.early.Stranded(d.ctx)
		_ = d.syncRecord(disk.Glance) // the next round tries again
		if cfg, _ := d.host.Config(); cfg != loaded {
			loaded = cfg
			memory.Release()
		}
	}
}

// Reload implements api.Service.
func (d *daemon) Reload() error {
	notify.Send(notify.Reloading)
	defer func() { notify.Send(notify.Ready, d.statusLine()) }()
	return d.host.Reload()
}

// makeUpForLostReload runs once the daemon has reported ready. Until then
// systemd merges a reload into the start, and tells its caller that it worked.
func (d *daemon) makeUpForLostReload() {
	if notify.Allowed() && d.host.Stale() {
		_ = d.Reload() // it logs and records its own failure
	}
}

// ReloadBypasses implements api.Service.
func (d *daemon) ReloadBypasses() { d.host.ReadBypasses() }

func (d *daemon) statusLine() notify.Message {
	cfg, refused := d.host.Config()
	if !d.host.ConfigOK() {
		return notify.Status("Using the last good config: " + host.Flatten(refused))
	}
	return notify.Status("Watching " + host.CountGates(cfg))
}
