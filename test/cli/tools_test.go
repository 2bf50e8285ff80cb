//go:build system

package cli

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"readygate/test/fixture"
)

// pipeThrough returns what a tool makes of input, about which it must not complain.
func pipeThrough(t *testing.T, input, tool string, args ...string) string {
	t.Helper()
	cmd := exec.Command(fixture.Tool(t, tool), args...)
	cmd.Stdin, cmd.Env = strings.NewReader(input), append(cmd.Environ(), "MANWIDTH=100", "LC_ALL=C.UTF-8")
	r := fixture.Start(t, cmd).Wait(t)
	if r.Code != 0 || r.Stderr != "" {
		t.Fatalf("%s: %s", cmd, r)
	}
	return r.Stdout
}

func TestPromtoolAcceptsTheMetrics(t *testing.T) {
	t.Parallel()
	h, _ := busyHost(t)
	h.exposes(`gate_open{gate="tls"} 1`)
	pipeThrough(t, h.scrape(), "promtool", "check", "metrics")
}

func TestManPage(t *testing.T) {
	t.Parallel()
	page := pipeThrough(t, newHost(t, "").run("help", "--man").exits(0).Stdout, "man", "--warnings", "--local-file", "-")
	for _, name := range commands {
		contains(t, "the page", page, "readygate "+name)
	}
	contains(t, "the page", page, "EXIT STATUS", "--stable-for DURATION", "readygate wait --cert '{path: /pki/etcd.crt,")
}

func TestCompletion(t *testing.T) {
	cases := map[string]func(*testing.T){}
	for name, shell := range map[string]struct{ flags, setUp string }{
		"bash":            {"bash --norc --noprofile -i", "source <(readygate completion bash)"},
		"zsh":             {"zsh -f -i", "autoload compinit; compinit -u -D; source <(readygate completion zsh)"},
		"zsh from a file": {"zsh -f -i", "readygate completion zsh > _readygate; fpath=($PWD $fpath); autoload compinit; compinit -u -D"},
	} {
		cases[name] = func(t *testing.T) {
			h := newHost(t, keyGate)
			h.touch("some.file")
			words := strings.Fields(shell.flags)
			cmd := h.command(words[1:]...)
			cmd.Env = append(cmd.Env, "HOME="+h.dir, "PATH="+filepath.Dir(cmd.Path)+":/usr/bin:/bin", "PS1=ready>")
			cmd.Path, cmd.Args[0] = fixture.Tool(t, words[0]), words[0]
			term := openTerminal(t, cmd, 200)
			term.press(shell.setUp + "; echo set$((0))\n")
			term.await("set0")
			for i, c := range [][2]string{
				{"his", "history"},
				{"wait ke", "wait keys"},
				{"wait keys --stab", "wait keys --stable-for"},
				{"wait --once --file som", "wait --once --file some.file"},
				{"exec --tur", "exec --turn"},
				{"units sy", "units sync"},
				{"validate som", "validate some.file"},
				{"help byp", "help bypass"},
			} {
				// Once completed, the line is echoed rather than run.
				term.press(fmt.Sprintf("readygate %s\t\x01echo line$((%d))=\x05 end\n", c[0], i))
				term.await(fmt.Sprintf("line%d=", i))
				term.await(fmt.Sprintf("line%d=readygate %s end", i, c[1]))
			}
		}
	}
	together(t, cases)
}

func TestAHostNameThatComesLate(t *testing.T) {
	const config = `gates: {keys: {checks: [hostname: master-7, file: "DIR/${HOSTNAME}.key"]}}`
	// The old name's key must not let the wait through in the moment of the rename.
	rename := func(h *host, checker, wait *process) {
		wait.awaitSaying(`the hostname is "localhost"`)
		pipeThrough(h.t, "", "nsenter", "--uts", "--target", fmt.Sprint(checker.PID()), "hostname", "master-7")
		wait.awaitSaying("DIR/master-7.key does not exist")
		h.touch("master-7.key")
		wait.end().exits(0)
	}
	together(t, map[string]func(*testing.T){
		"with the daemon": func(t *testing.T) {
			h := newHost(t, config)
			h.touch("localhost.key")
			rename(h, h.named("localhost").serve().daemon, h.start("wait", "keys"))
		},
		"with no daemon": func(t *testing.T) {
			h := newHost(t, config)
			h.touch("localhost.key")
			wait := h.named("localhost").start("wait", "keys")
			rename(h, wait, wait)
		},
	})
}
