package cli

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"readygate/gate/socket"
	"readygate/test/fixture"
)

// short is the timeout of a wait that is meant to time out. Even on a busy
// machine it leaves the checks time to answer.
const short = "--timeout=3s"

// keyGate is the config of most tests.
const keyGate = `gates:
  keys:
    checks:
      - file: DIR/key
`

const keyMissing = "DIR/key does not exist"

// A host is a config, a runtime directory and a state directory, and at times
// a daemon. In all text that passes through it, DIR stands for its directory.
type host struct {
	t       *testing.T
	dir     string
	metrics string // the daemon's address
	daemon  *process
	prepare func(*exec.Cmd) // nil, or a change to every command
}

func newHost(t *testing.T, config string) *host {
	t.Helper()
	h := &host{t: t, dir: fixture.Dir(t), metrics: fixture.FreeAddress(t)}
	if config != "" {
		h.write("config.yaml", config)
	}
	return h
}

// together runs a test's cases at once, and beside other tests.
func together(t *testing.T, cases map[string]func(*testing.T)) {
	t.Parallel()
	fixture.Together(t, cases)
}

// A scenario must end the same way with a daemon and without.
type scenario struct {
	config string
	run    func(h *host)
}

func bothWays(t *testing.T, scenarios map[string]scenario) {
	cases := map[string]func(*testing.T){}
	for name, s := range scenarios {
		cases[name+"/daemon"] = func(t *testing.T) { s.run(newHost(t, s.config).serve()) }
		cases[name+"/alone"] = func(t *testing.T) { s.run(newHost(t, s.config)) }
	}
	together(t, cases)
}

// with returns a view of h whose commands are changed by prepare.
func (h *host) with(prepare func(*exec.Cmd)) *host {
	view := *h
	view.prepare = prepare
	return &view
}

func (h *host) expand(text string) string { return strings.ReplaceAll(text, "DIR/", h.dir+"/") }
func (h *host) hide(text string) string   { return strings.ReplaceAll(text, h.dir+"/", "DIR/") }
func (h *host) path(name string) string   { return filepath.Join(h.dir, name) }

// write replaces a file in one step.
func (h *host) write(name, text string) { h.writeMode(name, text, 0o644) }

func (h *host) writeMode(name, text string, mode os.FileMode) {
	h.t.Helper()
	draft := fixture.WriteFile(h.t, filepath.Join(filepath.Dir(h.path(name)), ".draft"), h.expand(text), mode)
	fixture.Must(h.t, os.Rename(draft, h.path(name)))
}

func (h *host) touch(name string) { h.write(name, "") }

func (h *host) remove(name string) {
	h.t.Helper()
	fixture.Must(h.t, os.Remove(h.path(name)))
}

func (h *host) read(name string) string {
	h.t.Helper()
	text, err := os.ReadFile(h.path(name))
	fixture.Must(h.t, err)
	return h.hide(string(text))
}

func (h *host) exists(name string) bool {
	_, err := os.Lstat(h.path(name))
	return err == nil
}

func (h *host) command(args ...string) *exec.Cmd {
	h.t.Helper()
	cmd := fixture.Readygate(h.t, h.dir)
	for _, arg := range args {
		cmd.Args = append(cmd.Args, h.expand(arg))
	}
	cmd.Dir = h.dir
	if h.prepare != nil {
		h.prepare(cmd)
	}
	return cmd
}

// through has a command started by another, which gets it as its arguments.
func through(t *testing.T, launcher ...string) func(*exec.Cmd) {
	return func(cmd *exec.Cmd) {
		cmd.Path, cmd.Args = fixture.Tool(t, launcher[0]), append(launcher[:len(launcher):len(launcher)], cmd.Args...)
	}
}

func (h *host) start(args ...string) *process {
	h.t.Helper()
	return &process{Process: fixture.Start(h.t, h.command(args...)), host: h, args: args}
}

func (h *host) run(args ...string) result {
	h.t.Helper()
	return h.start(args...).end()
}

func (h *host) client() socket.Client { return socket.Client{RuntimeDir: h.path("run")} }

// serve starts the daemon, and returns when it answers.
func (h *host) serve(flags ...string) *host {
	h.t.Helper()
	h.daemon = h.start(append([]string{"serve", "--metrics-listen", h.metrics}, flags...)...)
	fixture.Eventually(h.t, func() error {
		if h.daemon.Exited() {
			h.t.Fatalf("the daemon has ended:\n%s", h.daemon.Stderr())
		}
		ctx, cancel := context.WithTimeout(context.Background(), fixture.Patience)
		defer cancel()
		_, err := h.client().Unmet(ctx)
		return err
	})
	return h
}

// stop ends the daemon as systemd would.
func (h *host) stop() {
	h.t.Helper()
	h.daemon.Signal(syscall.SIGTERM)
	h.daemon.end().exits(0)
	h.daemon = nil
}

// freeze stops the daemon: its socket still accepts, and nothing answers.
func (h *host) freeze() { h.daemon.freeze() }

func (h *host) thaw() { h.daemon.Signal(syscall.SIGCONT) }

// reload puts a config in place and returns when the daemon has taken or refused it.
func (h *host) reload(config string) {
	h.t.Helper()
	answers := func() int {
		return strings.Count(h.daemon.Stderr(), "config reloaded") + strings.Count(h.daemon.Stderr(), "config refused")
	}
	before := answers()
	h.write("config.yaml", config)
	h.daemon.Signal(syscall.SIGHUP)
	fixture.Eventually(h.t, func() error {
		if answers() == before {
			return fmt.Errorf("no word of the reload:\n%s", h.daemon.Stderr())
		}
		return nil
	})
}
