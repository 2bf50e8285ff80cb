package cli

import (
	"context"
	"net"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"readygate/cmd/readygate/internal/daemon"
)

func serveCommand() command {
	return command{
		name: "serve", args: "[FLAGS]",
		summary: "Run the daemon",
		details: `Watches the gates, answers waits, hands out turns, starts refused units once
their gates open, and serves /metrics. readygate.service runs it. SIGHUP reloads
the config; a config that is refused leaves the last good one in use.`,
		examples: `readygate serve
readygate serve --metrics-listen :10290 --web-config-file /etc/readygate/web.yaml`,
		define: func(flags *pflag.FlagSet) action {
			listen := flags.String("metrics-listen", "127.0.0.1:10290", "serve /metrics on `ADDRESS`, or \"off\"")
			web := flags.String("web-config-file", "", "Prometheus exporter-toolkit `FILE` with TLS and basic auth for /metrics")
			flags.StringVar(web, "web.config.file", "", "the same `FILE`, as other exporters spell it")
			reload := flags.Bool("reload", false, "have the running daemon read its config again, and fail if it refuses that")
			return func(a *app, args []string) error {
				if err := noArguments("serve", args); err != nil {
					return err
				}
				if *reload {
					return a.reload()
				}
				return a.serve(*listen, *web)
			}
		},
	}
}

// reload is a flag of serve so that ExecReload= can pass it the daemon's own flags.
func (a *app) reload() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	return a.daemon().Reload(ctx)
}

func (a *app) serve(listen, webConfig string) error {
	if listen == "off" || listen == "none" {
		listen = ""
	}
	_, port, err := net.SplitHostPort(listen)
	if err == nil {
		_, err = net.LookupPort("tcp", port)
	}
	if listen != "" && err != nil {
		return usagef("--metrics-listen wants HOST:PORT, :PORT or \"off\": %v", err)
	}
	// Go exits 2 after a panic or the watchdog's SIGABRT. That is the code of a
	// bad config, which systemd does not restart.
	debug.SetTraceback("crash")
	reloads := make(chan os.Signal, 1)
	signal.Notify(reloads, syscall.SIGHUP)
	surviveClosedPipes()
	return daemon.Run(untilSignal(syscall.SIGTERM, syscall.SIGINT), daemon.Options{
		Paths: a.paths, MetricsListen: listen, WebConfigFile: webConfig, Version: versionText(), Stderr: a.stderr, Reloads: reloads,
	})
}
