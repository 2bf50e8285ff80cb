//go:build node

package replay

import (
	"os"
	"testing"

	"readygate/test/fixture"
	"readygate/test/node"
	"readygate/test/node/prometheus"
)

const service = "readygate.service"

func TestSandbox(t *testing.T) {
	t.Parallel()
	n := node.New(t)
	n.WriteFile(configPath, `
gates:
  privileges:
    checks:
      - file: {path: /home/private/key, contains: whole}
      - file: {path: /srv/shared, type: directory, owner: "etcd:etcd", mode: "2750", repair: true}
      - command: {run: 'test "$(id -un)" = etcd', user: etcd}
      - address: 192.0.2.10
      - dns: master-0
      - unit: dbus.service
      - mount: {path: /run, writable: true}
      - hostname: master-0
  clock:
    checks: [clock: {synchronized: true}]
  unused: {checks: [command: '! ls -l /proc/*/fd | grep -q /srv/db']}
  su: {checks: [command: [su, -s, /bin/sh, -c, "true", etcd]]}
  home: {checks: [command: 'test "$HOME $PWD $FROM_DEFAULTS $CALLERS" = "/root / yes "']}
  free: {checks: [command: 'unshare --mount true && grep -q "^NoNewPrivs:.0" /proc/self/status']}
  hangs:
    checks:
      - {command: {run: [sleep, "12345"], user: etcd}, timeout: 1s, interval: 1h}
`, 0o644)
	n.WriteFile("/home/private/key", "whole", 0)
	n.Chroot("sh", "-ec", "chown -R etcd /home/private; chmod 0 /home/private; mkdir /srv/shared")
	n.InstallReadygate()
	n.Boot()
	n.AwaitActive(service)
	docs, err := os.ReadFile("../../docs/reference/sandbox.md")
	fixture.Must(t, err)

	t.Run("as packaged, a command sees what it does in a wait on its own", func(t *testing.T) {
		n := n.In(t)
		n.WriteFile(prometheus.ServeFlags, "FROM_DEFAULTS=yes\n", 0o644)
		n.Must("systemd-run", "--property=StandardOutput=file:/srv/db", "--uid=nobody", "sleep", "infinity")
		n.Eventually("sh", "-c", "ls -l /proc/*/fd | grep -q /srv/db")
		for name, want := range map[string]int{"unused": 1, "su": 0, "home": 0} {
			wantExit(t, n.Run("readygate", "wait", "--once", name), want)
			alone := n.Run("env", "--chdir=/srv", "HOME=/srv", "CALLERS=1", "readygate", "wait", "--runtime-dir=/run/none", "--once", name)
			wantExit(t, alone, want)
		}
	})
	t.Run("commands run outside the sandbox, in a service that only root can ask", func(t *testing.T) {
		n := n.In(t)
		wantText(t, n.ReadFile("/proc/"+n.Property(service, "MainPID")+"/status"), "Seccomp:\t2", "NoNewPrivs:\t1")
		wantText(t, n.Must("stat", "--format=%a %U", "/run/readygate-commands.sock"), "600 root")
		n.Must("readygate", "wait", "free", "--timeout", "1m")
		for _, fault := range []string{"systemctl kill --signal=KILL readygate-commands", "systemctl restart readygate"} {
			before := n.Property("readygate-commands.service", "MainPID")
			n.Sh(fault)
			n.Must("readygate", "wait", "free", "--timeout", "1m")
			if n.Property("readygate-commands.service", "MainPID") == before {
				t.Errorf("after %q, the old process still runs the commands", fault)
			}
		}
	})

	t.Run("the units are valid, and exposed as much as the docs say", func(t *testing.T) {
		n := n.In(t)
		if r := n.Run("systemd-analyze", "verify", "--man=no", service, "readygate.socket", "readygate-commands.service", "readygate-commands.socket"); r.Code != 0 || r.Stderr != "" {
			t.Error(r)
		}
		const score = "4.6"
		wantText(t, lastLine(n.Must("systemd-analyze", "security", service)), service+": "+score+" ")
		wantText(t, string(docs), "**"+score+"**")
	})
	t.Run("the daemon shares PID 1's namespaces", func(t *testing.T) {
		n := n.In(t)
		namespaces := func(pid string) string { return n.Sh("readlink /proc/" + pid + "/ns/*") }
		if daemon, pid1 := namespaces(n.Property(service, "MainPID")), namespaces("1"); daemon != pid1 {
			t.Errorf("the daemon is in\n%s\nand PID 1 in\n%s", daemon, pid1)
		}
	})
	t.Run("checks that need a privilege have it", func(t *testing.T) {
		n := n.In(t)
		n.Must("readygate", "wait", "privileges", "--timeout", "1m")
		awaitSamples(t, n, `readygate_gate_open{gate="privileges"} 1`)
		wantText(t, n.Property(service, "SystemCallFilter"), "adjtimex") // which a node's container forbids to all
		// The host's clock may or may not be synchronized, but the daemon must be able to tell.
		outside := n.Run("readygate", "wait", "--once", "--clock", "{synchronized: true}")
		inside := n.Run("readygate", "wait", "--once", "clock")
		if inside.Code != outside.Code || lacks(inside.Stderr, "not permitted") == nil {
			t.Errorf("in the sandbox %v\noutside it %v", inside, outside)
		}
	})
	t.Run("another user's command is killed at its timeout", func(t *testing.T) {
		n := n.In(t)
		wantText(t, wantExit(t, n.Run("readygate", "wait", "--once", "hangs"), 1).Stderr, "did not finish in time and was killed")
		n.Eventually("sh", "-c", "! pgrep --uid etcd --exact sleep")
	})
}

func TestServiceLifeCycle(t *testing.T) {
	t.Parallel()
	n := node.New(t)
	n.WriteFile(configPath, "gates: {never: {checks: [file: /run/never]}}\n", 0o644)
	n.InstallReadygate()
	n.Boot()
	n.AwaitActive(service)

	t.Log("any user may read and wait")
	nobody := []string{"setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", "readygate"}
	wantExit(t, n.Run(append(nobody, "wait", "never", "--timeout", "1s")...), 124)
	wantText(t, n.Must(append(nobody, "history")...), "/run/never")

	t.Log("a reload reads the config in the same process")
	pid := n.Property(service, "MainPID")
	n.WriteFile("/etc/readygate/conf.d/more.yaml", "gates: {more: {checks: [file: /etc/passwd]}}\n", 0o644)
	n.Must("systemctl", "reload", service)
	awaitSamples(t, n, `readygate_gate_open{gate="more"} 1`)
	wantProperty(t, n, service, "MainPID", pid)

	t.Log("a reload of a bad config fails, says why, and changes nothing")
	n.WriteFile("/etc/readygate/conf.d/bad.yaml", "gates: {bad: {checks: [fille: /a]}}\n", 0o644)
	wantExit(t, n.Run("systemctl", "reload", service), 1)
	n.AwaitJournal("bad.yaml:1", "-u", service)
	awaitSamples(t, n, `readygate_gate_open{gate="more"} 1`, "readygate_config_last_reload_successful 0")
	wantProperty(t, n, service, "MainPID", pid)
	wantProperty(t, n, service, "ActiveState", "active")
	n.Must("rm", "/etc/readygate/conf.d/bad.yaml")
	n.Must("systemctl", "reload", service)

	t.Log("the socket and a bypass outlive the daemon")
	n.Must("readygate", "bypass", "never", "--for", "1h", "--reason", "a test")
	n.Must("systemctl", "stop", service)
	n.Must("test", "-S", "/run/readygate/readygate.sock")
	n.Must("readygate", "wait", "never", "--timeout", "1m")
	n.AwaitActive(service)

	t.Log("crashes and restarts reach no start limit")
	for range 6 {
		n.Must("systemctl", "restart", service)
	}
	n.Must("systemctl", "kill", "--signal=KILL", service)
	n.AwaitProperty(service, "NRestarts", "1")
	n.AwaitActive(service)

	t.Log("a daemon with bad flags stays down, and waits go on without it")
	n.WriteFile(prometheus.ServeFlags, "READYGATE_SERVE_FLAGS=--no-such-flag\n", 0o644)
	wantExit(t, n.Run("systemctl", "restart", service), 1)
	n.AwaitProperty(service, "ActiveState", "failed")
	wantProperty(t, n, service, "ExecMainStatus", "2")
	n.Must("readygate", "wait", "more", "--timeout", "1m")

	t.Log("once that is mended, one restart brings the daemon and its socket back")
	n.Must("rm", prometheus.ServeFlags)
	n.Eventually("systemctl", "restart", service)
	wantRunning(t, n)
}
