package daemon

import (
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/exporter-toolkit/web"
	"golang.org/x/net/netutil"

	"readygate/gate"
	"readygate/units/notify"
)

const (
	maxScrapers  = 256
	scrapeStall  = 10 * time.Second
	listenRetry  = 2 * time.Second
	scrapeIdling = 2 * time.Minute // longer than usual scrape intervals, to spare a TLS handshake each
)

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
	d.log.write(notify.Info("serving metrics on " + listener.Addr().String()))
	return web.Serve(netutil.LimitListener(listener, maxScrapers), server,
		&web.FlagConfig{WebConfigFile: &d.opts.WebConfigFile}, slog.New(slog.DiscardHandler))
}
