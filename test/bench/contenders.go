package main

import (
	"fmt"
	"net"
	"path/filepath"
	"strings"

	"readygate/test/fixture"
)

// The contenders' names. The first three are readygate.
const (
	withDaemon = "with the daemon"
	noDaemon   = "no daemon"
	oneOff     = "one-off flag"
	shellLoop  = "sleep 1 loop"
	wait4xName = string(wait4x)
	wait4xFast = "wait4x at 10 ms"
)

// A contender is one tool's way to wait for a condition.
type contender struct {
	name    string
	prepare func(*bench, condition) waiter
}

// A waiter can be started again and again.
type waiter struct {
	command
	daemon *child // that works for it, if any
}

// A site is a config, a runtime directory and a state directory.
type site struct {
	binary, dir string
}

func newSite(b *bench, config string) site {
	s := site{binary: b.readygate, dir: fixture.Dir(b)}
	fixture.WriteFile(b, filepath.Join(s.dir, "config.yaml"), config, 0o644)
	return s
}

func (s site) command(args ...string) command {
	return command{argv: append([]string{s.binary}, args...), waiting: "waiting for", env: []string{
		"READYGATE_CONFIG=" + s.dir + "/config.yaml",
		"READYGATE_RUNTIME_DIR=" + s.dir + "/run",
		"READYGATE_STATE_DIR=" + s.dir + "/state",
	}}
}

// client is a command that must not fall back on working alone.
func (s site) client(args ...string) command {
	c := s.command(args...)
	c.never = "checking in this process"
	return c
}

func (s site) serve(b *bench) *child {
	daemon := start(b, s.command("serve", "--metrics-listen", fixture.FreeAddress(b)))
	fixture.Eventually(b, func() error {
		daemon.mustRun(b)
		conn, err := net.Dial("unix", s.dir+"/run/readygate.sock")
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return daemon
}

// A check is a kind and its value, as in YAML.
type check struct{ kind, value string }

func (c check) String() string { return c.kind + ": " + c.value }

// gateOf is a config with the one gate "ready".
func gateOf(checks ...check) string {
	var config strings.Builder
	config.WriteString("gates:\n  ready:\n    checks:\n")
	for _, c := range checks {
		fmt.Fprintf(&config, "      - %s\n", c)
	}
	return config.String()
}

// readygateWaiter waits for checks in one of readygate's three ways.
func readygateWaiter(b *bench, way string, checks ...check) waiter {
	s := newSite(b, gateOf(checks...))
	switch way {
	case withDaemon:
		return waiter{s.client("wait", "ready"), s.serve(b)}
	case noDaemon:
		return waiter{command: s.command("wait", "ready")}
	default:
		args := []string{"wait"}
		for _, c := range checks {
			args = append(args, "--"+c.kind, c.value)
		}
		return waiter{command: s.command(args...)}
	}
}

func readygateWays() []string { return []string{withDaemon, noDaemon, oneOff} }

// against returns readygate's ways, and then the peers.
func against(peers ...contender) (all []contender) {
	for _, way := range readygateWays() {
		all = append(all, contender{way, func(b *bench, c condition) waiter { return readygateWaiter(b, way, c.check) }})
	}
	return append(all, peers...)
}

func loopPeer() contender {
	return contender{shellLoop, func(_ *bench, c condition) waiter {
		script := "echo looping; until " + c.shell + "; do sleep 1; done"
		return waiter{command: command{argv: []string{c.interpreter, "-c", script}, waiting: "looping"}}
	}}
}

func wait4xPeer(name string, flags ...string) contender {
	return contender{name, func(b *bench, c condition) waiter {
		argv := append([]string{b.programs[wait4x], "--timeout=10m"}, c.wait4x...)
		return waiter{command: command{argv: append(argv, flags...), waiting: "Checking"}}
	}}
}

// waitForItPeer has no timeout, which spares it a second shell and timeout(1).
func waitForItPeer() contender {
	return contender{string(waitForIt), func(b *bench, c condition) waiter {
		return waiter{command: command{argv: []string{b.programs[waitForIt], "--timeout=0", c.subject}, waiting: "waiting for"}}
	}}
}

// inotifyPeer exits at the first such event in the file's directory, and checks nothing.
func inotifyPeer(event string) contender {
	return contender{string(inotifywait), func(b *bench, c condition) waiter {
		argv := []string{b.programs[inotifywait], "--event", event, filepath.Dir(c.subject)}
		return waiter{command: command{argv: argv, waiting: "Watches established"}}
	}}
}
