package daemon

import (
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/exporter-toolkit/web"
	"golang.org/x/net/netutil"

	"readygate/cmd/readygate/internal/guard"
	"readygate/cmd/readygate/internal/metrics"
	"readygate/gate"
	"readygate/gate/record"
	"readygate/gate/sys"
	"readygate/probes/etcd"
	"readygate/units/systemd"
)

const (
	maxScrapers  = 256
	scrapeStall  = 10 * time.Second
	listenRetry  = 2 * time.Second
	scrapeIdling = 2 * time.Minute // longer than usual scrape intervals, to spare a TLS handshake each
)

func (d *daemon) snapshot() metrics.Snapshot {
	_ = d.syncRecord(sys.DiskGlance)      // the ledger has all that went through the daemon in any case
	gates, _ := d.Host.Engine.Status(nil) // no name, so no unknown one
	s := metrics.Snapshot{
		Gates: gates, Ledger: d.Recorder.Ledger(), Expiries: d.Host.Engine.Expiries(), ConfigOK: d.Host.ConfigOK(),
		Holds: d.Host.Runtimes.Holds(d.ctx, gates), Bypasses: d.Host.Bypasses(), Cluster: d.cluster.seen.Load(),
		Notes: d.Host.Notes(), Waiting: d.Waiting(), EtcdOnWrongData: slices.ContainsFunc(gates, d.runsOnWrongData),
	}
	s.Ledger.Unmet = record.UnmetFor(0, s.Ledger.Unmet)
	if s.Cluster != nil { // only at a scrape, so that these looks cost an idle daemon nothing
		s.OldFiles = guard.RestartsNeeded(d.ctx, d.Host.Runtimes)
	}
	return s
}

// runsOnWrongData reports whether a gate finds etcd on a hidden directory, or running though its data is gone.
func (d *daemon) runsOnWrongData(g gate.Status) bool {
	ctx, cancel := context.WithTimeout(d.ctx, time.Second)
	defer cancel()
	isRunning := func(unit gate.Unit) bool {
		state, _ := d.Host.Runtimes.Of(unit).State(ctx, unit) // if unsure, it is not
		return state.Phase == gate.Running
	}
	return slices.ContainsFunc(g.Checks, func(c gate.CheckStatus) bool {
		return c.Kind == "etcd_data" && (etcd.RunsElsewhere(c.Message) || etcd.LostItsData(c.Message) && slices.ContainsFunc(g.Holds, isRunning))
	})
}

// serveMetrics serves /metrics on TCP. No failure of it stops the gates: the
// port may come free, or the address or certificate arrive, later in the boot.
func (d *daemon) serveMetrics() {
	var told string
	for d.opts.MetricsListen != "" {
		err := d.listenForScrapes()
		if d.ctx.Err() != nil {
			return
		}
		if text := fmt.Sprintf("cannot serve metrics on %s, and will keep trying; the gates work without: %v", d.opts.MetricsListen, err); text != told {
			told = text
			d.log.warn(text)
		}
		gate.Sleep(d.ctx, listenRetry)
	}
}

func (d *daemon) listenForScrapes() error {
	if err := web.Validate(d.opts.WebConfigFile); err != nil {
		return fmt.Errorf("%s: %w", d.opts.WebConfigFile, err)
	}
	listener, err := new(net.ListenConfig).Listen(d.ctx, "tcp", d.opts.MetricsListen)
	if err != nil {
		return err
	}
	defer listener.Close()
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", d.metrics.Handler())
	server := &http.Server{
		Handler: mux, ReadTimeout: scrapeStall, WriteTimeout: scrapeStall, IdleTimeout: scrapeIdling,
		MaxHeaderBytes: 32 << 10, ErrorLog: log.New(io.Discard, "", 0),
	}
	defer context.AfterFunc(d.ctx, func() { _ = server.Close() })()
	d.log.write(systemd.Info("serving metrics on " + listener.Addr().String()))
	return web.Serve(netutil.LimitListener(listener, maxScrapers), server,
		&web.FlagConfig{WebConfigFile: &d.opts.WebConfigFile}, slog.New(slog.DiscardHandler))
}
