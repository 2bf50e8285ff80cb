//go:build node

package replay

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"readygate/test/fixture"
	"readygate/test/node"
)

const (
	appUnit   = "[Service]\nExecStart=sleep infinity\n"
	appConfig = "gates: {provisioned: {checks: [file: /run/provision.done], holds: [app.service]}}\n"
)

// A packaging is one way to put readygate on a running node and take it off.
type packaging struct {
	install, upgrade, remove func(*node.Node)
}

func TestDebOnARunningNode(t *testing.T) {
	t.Parallel()
	n := testLifeCycle(t, packaging{
		install: (*node.Node).InstallReadygate,
		upgrade: func(n *node.Node) { n.InstallDeb(node.Deb(t, "1.0.1")) },
		remove:  func(n *node.Node) { n.Must("dpkg", "--remove", "readygate") },
	})

	n.InstallReadygate()
	wantRunning(t, n)
	n.Must("dpkg", "--purge", "readygate")
	if n.Exists("/var/lib/readygate") || !n.Exists(configPath) {
		t.Error("a purge must take the history away, and leave the operator's config")
	}
	if links := n.Must("find", "/etc/systemd", "-name", "*readygate*"); links != "" {
		t.Errorf("a purge left %s", links)
	}
}

// A Debian node has no rpm, so this unpacks the tarball, which has the same
// files, and runs the .rpm's scripts in rpm's order and with its arguments.
func TestRPMScriptsOnARunningNode(t *testing.T) {
	t.Parallel()
	tarball := buildPackage(t, "tar")
	script := func(n *node.Node, name, versions string) {
		n.CopyIn(filepath.Join(fixture.Root(t), "deploy/package/rpm", name), "/root/"+name)
		n.Must("/root/"+name, versions)
	}
	unpack := func(n *node.Node) {
		n.CopyIn(tarball, "/root/readygate.tar.gz")
		n.Must("tar", "-C", "/", "--no-overwrite-dir", "-xf", "/root/readygate.tar.gz")
	}
	testLifeCycle(t, packaging{
		install: func(n *node.Node) {
			n.WriteFile("/usr/lib/systemd/system-preset/99-default-disable.preset", "disable *\n", 0o644) // as Fedora has
			unpack(n)
			script(n, "post", "1")
		},
		upgrade: func(n *node.Node) {
			unpack(n)
			script(n, "post", "2")
			script(n, "preun", "1")
			script(n, "postun", "1")
		},
		remove: func(n *node.Node) {
			script(n, "preun", "0")
			n.Sh("rm /usr/bin/readygate /usr/lib/systemd/system/readygate*")
			script(n, "postun", "0")
		},
	})
}

// The node is laid out as Fedora CoreOS is, and the commands are those of the docs.
func TestReadOnlyUsr(t *testing.T) {
	t.Parallel()
	n := node.New(t)
	n.Chroot("sh", "-ec", "rmdir /opt; ln -s var/opt /opt")
	n.Share(n.Path("/usr"), "/usr")
	n.AddDisk("/var/opt")
	n.WriteUnit("app.service", appUnit+"[Install]\nWantedBy=multi-user.target\n")
	n.WriteFile(configPath, appConfig, 0o644)
	n.CopyIn(buildPackage(t, "opt"), "/root/dist/readygate-opt_1.0.0_linux_amd64.tar.gz")
	n.Boot()
	wantText(t, wantExit(t, n.Run("touch", "/usr/bin/readygate"), 1).Stderr, "Read-only")

	n.Sh("cd /root\n" + fixture.Recipe(t, "readygate-opt_"))
	wantRunning(t, n)
	n.Must("test", "-L", "/opt")
	n.Must("systemctl", "reload", service)
	n.Enable("app.service")
	n.Reboot()
	awaitHeld(t, n, "app.service", "/run/provision.done")
	awaitSamples(t, n, `readygate_waiters{gate="provisioned"} 1`)

	t.Log("the same commands upgrade it, under the waiting unit")
	daemon, invocation := n.Property(service, "MainPID"), n.Property("app.service", "InvocationID")
	n.Sh("cd /root\n" + fixture.Recipe(t, "readygate-opt_"))
	if n.Property(service, "MainPID") == daemon {
		t.Error("the old daemon is still running")
	}
	n.Must("touch", "/run/provision.done")
	n.AwaitActive("app.service")
	wantProperty(t, n, "app.service", "InvocationID", invocation)
}

func testLifeCycle(t *testing.T, p packaging) *node.Node {
	n := node.Boot(t)
	n.WriteUnit("app.service", appUnit)

	t.Log("with no config, the daemon runs with no gates")
	p.install(n)
	wantRunning(t, n)
	n.Must("test", "-d", "/etc/readygate/conf.d")

	t.Log("an upgrade restarts the daemon under a waiting unit")
	n.WriteFile(configPath, appConfig, 0o644)
	n.Must("readygate", "units", "sync")
	start := n.Start("systemctl", "start", "app.service")
	awaitSamples(t, n, `readygate_waiters{gate="provisioned"} 1`)
	daemon, invocation := n.Property("readygate.service", "MainPID"), n.Property("app.service", "InvocationID")
	p.upgrade(n)
	wantRunning(t, n)
	if n.Property("readygate.service", "MainPID") == daemon {
		t.Fatal("the old daemon is still running")
	}
	awaitSamples(t, n, `readygate_waiters{gate="provisioned"} 1`)
	wantHeld(t, n, "app.service")
	wantText(t, n.Must("systemctl", "cat", "app.service"), "readygate wait --hold")
	n.WriteFile("/run/provision.done", "", 0o644)
	start.Must()
	wantProperty(t, n, "app.service", "InvocationID", invocation)

	t.Log("removal stops no unit, and leaves none unable to start")
	n.Must("rm", "/run/provision.done")
	p.remove(n)
	wantProperty(t, n, "app.service", "InvocationID", invocation)
	wantProperty(t, n, "app.service", "ActiveState", "active")
	wantProperty(t, n, "readygate.service", "ActiveState", "inactive")
	wantProperty(t, n, "readygate.socket", "ActiveState", "inactive")
	n.Must("systemctl", "restart", "app.service")
	return n
}

func wantRunning(t *testing.T, n *node.Node) {
	t.Helper()
	for _, unit := range []string{"readygate.socket", "readygate.service"} {
		wantProperty(t, n, unit, "UnitFileState", "enabled")
		wantProperty(t, n, unit, "ActiveState", "active")
	}
}

func TestPackagesInAChroot(t *testing.T) {
	t.Parallel()
	rpm := func(n *node.Node, args ...string) {
		onHost(t, "rpm", append([]string{"--root", n.Disk(), "--dbpath", "/var/lib/rpm", "--nodeps"}, args...)...)
	}
	for name, p := range map[string]packaging{
		"deb": {
			install: (*node.Node).InstallReadygate,
			remove:  func(n *node.Node) { n.Chroot("dpkg", "--purge", "readygate") },
		},
		"rpm": {
			install: func(n *node.Node) { rpm(n, "--install", buildPackage(t, "rpm")) },
			remove:  func(n *node.Node) { rpm(n, "--erase", "readygate") },
		},
	} {
		t.Log(name)
		n := node.New(t)
		n.WriteUnit("app.service", appUnit)
		n.WriteFile(configPath, appConfig, 0o644)
		p.install(n)
		n.Chroot("readygate", "units", "sync")
		n.Boot()
		n.AwaitActive("readygate.service")
		wantRunning(t, n)
		wantText(t, n.Must("systemctl", "cat", "app.service"), "ExecStartPre=+/usr/bin/readygate wait --hold")

		n.Shutdown()
		p.remove(n)
		if left := n.Chroot("find", "/etc/systemd", "-name", "*readygate*"); left != "" {
			t.Errorf("removal left %s", left)
		}
	}
}

func buildPackage(t *testing.T, format string) string {
	t.Helper()
	return onHost(t, filepath.Join(fixture.Root(t), "deploy/package/build"),
		"--binary", fixture.Binary(t), "--formats", format, "--out", t.TempDir())
}

func onHost(t *testing.T, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command(program, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s%s", program, args, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}
