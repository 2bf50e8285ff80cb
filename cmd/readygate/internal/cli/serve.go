package cli

import (
	"net"
	"runtime/debug"
	"slices"
	"syscall"

	"github.com/spf13/pflag"

	"readygate/cmd/readygate/internal/daemon"
	"readygate/probes/machine"
)

func serveCommand(a *app, flags *pflag.FlagSet) command {
	var opts daemon.Options
	flags.StringVar(&opts.MetricsListen, "metrics-listen", "127.0.0.1:10290", "serve /metrics on `ADDRESS`, or \"off\"")
	flags.StringVar(&opts.WebConfigFile, "web-config-file", "", "Prometheus exporter-toolkit `FILE` with TLS and basic auth for /metrics")
	flags.StringVar(&opts.WebConfigFile, "web.config.file", "", "the same `FILE`, as other exporters spell it")
	reload := flags.Bool("reload", false, "have the running daemon read its config again, and fail if it refuses that")
	commands := flags.Bool("commands", false, "only run the command checks of a sandboxed daemon, as readygate-commands.service does")
	return command{
		args:    "[FLAGS]",
		summary: "Run the daemon",
		details: `Watches the gates, answers waits, hands out turns, starts refused units once
their gates open, and serves /metrics. readygate.service runs it. SIGHUP reloads
the config; a config that is refused leaves the last good one in use.`,
		examples: `readygate serve
readygate serve --metrics-listen :10290 --web-config-file /etc/readygate/web.yaml`,
		run: func([]string) error {
			if *reload { // a flag of serve, so that ExecReload= can pass it the daemon's own flags
				return a.daemon().Reload(a.within(reloadTimeout))
			}
			a.stopOn(syscall.SIGTERM, syscall.SIGINT)
			if *commands {
				return machine.ServeCommands(a.ctx)
			}
			return a.serve(opts)
		},
	}
}

func (a *app) serve(opts daemon.Options) error {
	_, port, err := net.SplitHostPort(opts.MetricsListen)
	if err == nil {
		_, err = net.LookupPort("tcp", port)
	}
	if slices.Contains([]string{"off", "none", ""}, opts.MetricsListen) {
		opts.MetricsListen = ""
	} else if err != nil {
		return usagef("--metrics-listen wants HOST:PORT, :PORT or \"off\": %v", err)
	}
	// Go exits 2 after a panic or the watchdog's SIGABRT. That is the code of a
	// bad config, which systemd does not restart.
	debug.SetTraceback("crash")
	surviveClosedPipes()
	opts.Paths, opts.Version, opts.Stderr = a.paths, versionText(), a.stderr
	return daemon.Run(a.ctx, opts)
}
