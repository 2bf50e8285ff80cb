// Package daemon assembles readygate serve from its parts and supervises them.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"golang.org/x/time/rate"

	"readygate/cmd/readygate/internal/host"
	"readygate/cmd/readygate/internal/metrics"
	"readygate/cmd/readygate/internal/wait"
	"readygate/gate"
	"readygate/gate/config"
	"readygate/gate/record"
	"readygate/gate/socket"
	"readygate/gate/sys"
	"readygate/gate/turn"
	"readygate/units"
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
}

type daemon struct {
	wait.Server
	opts    Options
	ctx     context.Context // ends when the daemon stops
	log     *logger
	metrics *metrics.Metrics
	turns   *turn.Turns
	cluster clusterWatch
}

// Run serves until ctx ends. SIGHUP reloads the config.
func Run(ctx context.Context, opts Options) error {
	reloads := make(chan os.Signal, 1)
	signal.Notify(reloads, syscall.SIGHUP)
	cfg, refused := opts.Paths.LoadOrLastGood()
	// On a first boot, the config or a file of its variables may come later.
	if cfg == nil && !config.LacksEnvFile(refused) && (!host.IsAbsent(refused) || opts.Paths.Config != host.Defaults().Config) {
		return &socket.Error{Code: socket.BadConfig, Message: refused.Error()}
	}
	listener, err := systemd.ActivatedListener()
	if err == nil && listener == nil {
		listener, err = socket.Listen(opts.Paths.RuntimeDir)
	}
	if err != nil {
		return fmt.Errorf("cannot listen: %w", err)
	}
	d := &daemon{opts: opts, ctx: ctx, log: newLogger(opts.Stderr)}
	d.Config, d.Systemd = opts.Paths.Config, systemd.NewManager()
	d.cluster.news, d.cluster.asks = gate.NewSignal(), rate.NewLimiter(rate.Every(askEvery), 1)
	defer d.log.close()
	defer d.Systemd.Close()

	// The record outlives the rest, to store what happens while stopping.
	recording, stopRecording := context.WithCancel(context.WithoutCancel(ctx))
	defer stopRecording()
	d.metrics = metrics.New(opts.Version, d.snapshot)
	d.Recorder = record.NewRecorder(recording, record.NewStore(opts.Paths.StateDir, opts.Paths.RuntimeDir).Disk(d.Config),
		record.Listeners{OnEvent: d.onEvent, OnTrouble: d.onDiskTrouble})
	d.Host = host.New(host.Options{Paths: opts.Paths, Daemon: true, Systemd: d.Systemd, Record: d.record, Warn: d.log.warn, OnRun: d.metrics.ObserveRun})
	defer d.Host.Close()
	d.turns = d.newTurns(ctx)
	d.Queue = d.turns.Queue
	d.Late = &units.LateStarter{
		Systemd: d.Systemd, Recorder: d.Recorder, RuntimeDir: opts.Paths.RuntimeDir,
		AwaitAgain: d.Host.AwaitAgain, Record: d.record, Warn: d.log.warn,
	}
	d.Early = &units.EarlyFailures{
		Services: opts.Paths.Services(d.Systemd), Recorder: d.Recorder, Gates: d.Host.Gates, Look: d.Host.LookAtHold, Status: d.Host.Engine.Status, Record: d.record,
	}

	if err := d.syncRecord(sys.DiskTimeout); err != nil {
		d.log.warn("cannot read all of the history: " + err.Error())
	}
	d.record(gate.Event{Type: gate.DaemonStarted, Message: "version " + opts.Version})
	switch {
	case cfg == nil && !host.IsAbsent(refused):
		d.log.warn("no gates until the config can be read: " + host.Flatten(refused))
	case cfg == nil:
		d.log.write(systemd.Info(fmt.Sprintf("no gates until %s is written and the daemon is reloaded", opts.Paths.Config)))
	case refused != nil:
		d.record(gate.Event{Type: gate.FallbackTaken, Fallback: gate.LastGoodConfig, Message: "starting with the last good config: " + host.Flatten(refused)})
	}
	d.Host.Start(cfg, refused)
	d.turns.Resume()
	return d.serve(listener, reloads)
}

func (d *daemon) serve(listener *net.UnixListener, reloads <-chan os.Signal) error {
	server := socket.NewServer(d, d.metrics.Handler())
	server.BaseContext = func(net.Listener) context.Context { return d.ctx } // ends the waits, whose connections it has handed over
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(socket.Limit(listener)) }()
	go d.serveMetrics()
	d.FollowUp(d.ctx)
	go (&pod.Watcher{Runtime: d.Host.Runtimes.Pods, RuntimeDir: d.opts.Paths.RuntimeDir, Gates: d.Host.Gates, Record: d.record, Warn: d.log.warn}).Run(d.ctx)
	go d.feedWatchdog()
	go d.doChores()
	go d.watchCluster()
	systemd.Notify(systemd.Ready, d.statusLine())
	// Until the daemon is ready, systemd merges a reload into the start, and tells its caller that it worked.
	go func() {
		if systemd.Listens() && d.Host.Stale() {
			_ = d.Reload() // it logs and records its own failure
		}
	}()

	var err error
	for err == nil && d.ctx.Err() == nil {
		select {
		case <-reloads:
			go d.Reload() //nolint:errcheck // it logs and records its own failure
		case err = <-failed:
		case <-d.ctx.Done():
		}
	}
	// Waiters lose only their connection. They come back to the next daemon,
	// and the turns, which are left standing, with them.
	systemd.Notify(systemd.Stopping)
	err = errors.Join(err, server.Close())
	d.turns.AwaitDetached(sys.DiskTimeout)
	if syncErr := d.syncRecord(sys.DiskTimeout); syncErr != nil {
		d.log.warn("the last events may not be stored: " + syncErr.Error())
	}
	return err
}

func (d *daemon) doChores() {
	var loaded *config.Config
	for pause := firstChore; gate.Sleep(d.ctx, pause); pause = choreInterval {
		d.ReloadBypasses()
		if _, refused := d.Host.Config(); config.LacksEnvFile(refused) {
			d.Host.CatchUp()
		}
		d.Early.Stranded(d.ctx)
		_ = d.syncRecord(sys.DiskGlance) // the next round tries again
		if cfg, _ := d.Host.Config(); cfg != loaded {
			loaded = cfg
			debug.FreeOSMemory()
		}
	}
}
