package cli

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"readygate/cmd/readygate/internal/setup"
	"readygate/gate"
	"readygate/gate/bypass"
	"readygate/gate/config"
	"readygate/probes/watch"
)

const (
	// clearPoll is how soon a wait with no daemon notices that a bypass was cleared.
	clearPoll = 250 * time.Millisecond
	// outwaitRetry is how often a wait that depends on the daemon looks for it.
	outwaitRetry = time.Second
)

// localGates is the engine of a wait that runs its own checks.
type localGates struct {
	engine   *gate.Engine
	notes    []gate.Event // the fallbacks that loading took, until they are announced
	err      error
	noConfig bool // there is none that this process can use
	oneOffs  []gate.Gate
	unwatch  func()

	mu     sync.Mutex // guards config once the wait runs
	config *config.Config
}

// followHostname renews a config that uses ${HOSTNAME}, as the daemon does.
func (l *localGates) followHostname() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.config.HostRenamed() {
		return
	}
	if renewed, err := setup.Loader("").Restore(l.config.Sources); err == nil { // otherwise the old one is the last good one
		l.config = renewed
		l.engine.Load(slices.Concat(renewed.Gates, l.oneOffs))
	}
}

func (l *localGates) close() {
	if l.unwatch != nil {
		l.unwatch()
	}
	l.engine.Close()
}

// load makes the engine, once. It runs no check yet.
func (w *wait) load() (*gate.Engine, error) {
	if w.local == nil {
		w.local = &localGates{config: &config.Config{}}
		opts := gate.Options{Renew: w.local.followHostname}
		if !w.opts.once {
			opts.Watcher = watch.New()
		}
		w.local.engine = gate.New(opts)
		w.local.err = w.loadGates(w.local)
		if w.local.config.UsesHostname && opts.Watcher != nil {
			w.local.unwatch = opts.Watcher.Watch(gate.Hints{Hostname: true}, func() { go w.local.followHostname() })
			w.local.followHostname() // it may have changed before the watch began
		}
	}
	return w.local.engine, w.local.err
}

func (w *wait) loadGates(local *localGates) error {
	var refused error
	if len(w.gates) > 0 {
		cfg, err := w.paths.LoadOrLastGood()
		if cfg == nil {
			refused, local.noConfig = err, true
		} else if local.config = cfg; err != nil {
			local.notes = append(local.notes, w.fallback(gate.LastGoodConfig, "using the last good config: "+err.Error()))
		}
		w.readBypasses(local.engine)
	}
	if w.oneOff != nil {
		if slices.ContainsFunc(local.config.Gates, func(g gate.Gate) bool { return g.Name == w.oneOff.Name }) {
			return usagef("--name %s is the name of a gate", w.oneOff.Name)
		}
		local.oneOffs = []gate.Gate{*w.oneOff}
	}
	local.engine.Load(slices.Concat(local.config.Gates, local.oneOffs))
	err := local.engine.Knows(w.gates)
	switch {
	case err != nil && refused != nil:
		return badConfig(refused)
	case err != nil:
		return err
	case refused != nil:
		local.notes = append(local.notes, w.fallback(gate.BypassOnItsOwn, "passing on the bypass alone: "+refused.Error()))
	case w.opts.turn && os.Geteuid() != 0:
		return errors.New("only root may take a turn")
	case w.opts.turn && !slices.ContainsFunc(w.gates, w.hasTurn(local.engine)):
		return usagef("%s", gate.NoTurnToTake(w.gates))
	}
	return nil
}

func (w *wait) learnTimeout() {
	if engine, err := w.load(); err == nil {
		w.setTimeout(engine.Timeout(w.gates))
	}
}

// readBypasses returns how soon to read them again.
func (w *wait) readBypasses(engine *gate.Engine) time.Duration {
	active, _ := bypass.In(w.paths.RuntimeDir).List()
	active = slices.DeleteFunc(active, func(b bypass.Bypass) bool { return w.oneOff != nil && b.Gate == w.oneOff.Name })
	if firstEnd := bypass.Apply(engine, active); len(active) > 0 {
		return min(firstEnd, clearPoll)
	}
	return gate.Backstop(min(time.Since(w.began), w.left()))
}

// checkHere runs the wait in this process.
func (w *wait) checkHere(ctx context.Context) (gate.Result, error) {
	engine, err := w.load()
	if err != nil {
		if w.progress.cause().Cause != "" {
			return w.outwait(ctx, err), nil
		}
		return gate.Result{}, err
	}
	for _, note := range w.local.notes {
		w.recorder.announce(note)
	}
	w.local.notes = nil
	w.learnTimeout()

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if len(w.gates) > 0 {
		go w.followBypasses(ctx, engine, w.readBypasses(engine))
	}
	return engine.Wait(ctx, gate.Request{
		Gates: w.names(), Timeout: max(w.left(), min(setup.LeastLook, w.timeout)), StableFor: w.opts.stableFor,
		Once: w.opts.once, Progress: w.progress.note,
	})
}

func (w *wait) followBypasses(ctx context.Context, engine *gate.Engine, first time.Duration) {
	timer := time.NewTimer(first)
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
			timer.Reset(w.readBypasses(engine))
		case <-ctx.Done():
			return
		}
	}
}

// outwait serves a wait whose daemon has gone or is silent, and whose
// gates this process cannot load. It must not turn into a usage error that
// leaves no record: it holds out for the daemon until the deadline.
func (w *wait) outwait(ctx context.Context, cannotLoad error) gate.Result {
	span := w.progress.cause()
	span.Cause = gate.OneLine("the daemon is not running this wait, and this process cannot (" + cannotLoad.Error() + "); last seen: " + span.Cause)
	for w.left() > 0 {
		w.progress.note(span)
		if !gate.Sleep(ctx, min(w.left(), outwaitRetry)) {
			return w.interrupted()
		}
		if result, err := w.askDaemon(ctx); err == nil {
			return result
		}
	}
	w.progress.note(span)
	return w.unfinished(gate.TimedOut, "")
}

func (w *wait) hasTurn(engine *gate.Engine) func(gate.Name) bool {
	return func(name gate.Name) bool {
		g, err := engine.Gate(name)
		return err == nil && g.TakesTurn(w.opts.unit, w.opts.turn)
	}
}

// needsTurn reports whether a wait that has passed here still lacks a turn.
func (w *wait) needsTurn(passed gate.Result) bool {
	hasTurn := w.hasTurn(w.local.engine)
	return !w.opts.once && slices.ContainsFunc(w.gates, func(name gate.Name) bool {
		return hasTurn(name) && !slices.Contains(passed.Bypassed, name)
	})
}
