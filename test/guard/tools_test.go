//go:build node && slow

package guard

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"readygate/test/fixture"
	"readygate/test/guard/scenario"
	"readygate/test/node"
)

// addPackages installs Debian's packages on running nodes, which have no network to fetch them from.
func addPackages(t *testing.T, nodes []*node.Node, names ...string) {
	dir := t.TempDir()
	fixture.Must(t, os.Mkdir(dir+"/partial", 0o755))
	out, err := exec.Command("apt-get", append([]string{
		"install", "-qq", "--download-only", "--no-install-recommends",
		"-o", "Dir::State::status=" + nodes[0].Disk() + "/var/lib/dpkg/status", "-o", "Dir::Cache::archives=" + dir, "-o", "Debug::NoLocking=1",
	}, names...)...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	var jobs []*node.Job
	for _, n := range nodes {
		fixture.Must(t, os.CopyFS(n.Path("/var/tmp/debs"), os.DirFS(dir)))
		jobs = append(jobs, n.Start("sh", "-ec", "DEBIAN_FRONTEND=noninteractive dpkg --force-unsafe-io -i /var/tmp/debs/*.deb; rm -r /var/tmp/debs"))
	}
	for _, job := range jobs {
		job.Must()
	}
}

// oneAtATime runs work, and wants it to take a member away, but never two at once.
func oneAtATime(t *testing.T, nodes []*node.Node, work func()) {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	most := make(chan int, 1)
	go func() {
		seen := 0
		for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			seen = max(seen, scenario.MembersGone(nodes))
		}
		most <- seen
	}()
	work()
	if stop(); <-most != 1 {
		t.Error("want exactly one member gone at a time")
	}
}

// update has unattended-upgrades install a package that asks for a reboot, as a kernel does.
const update = `for version in 1 2; do
	mkdir -p /srv/pkg/DEBIAN /srv/repo
	printf 'Package: kernel\nVersion: %s\nArchitecture: all\nMaintainer: test\nDescription: test\n' $version >/srv/pkg/DEBIAN/control
	[ $version = 1 ] || printf '#!/bin/sh\ntouch /run/reboot-required\n' | install /dev/stdin /srv/pkg/DEBIAN/postinst
	dpkg-deb --build /srv/pkg /srv/repo/kernel.deb
	[ $version = 2 ] || dpkg -i /srv/repo/kernel.deb
done
cd /srv/repo
{ cat /srv/pkg/DEBIAN/control; echo "Filename: ./kernel.deb"; echo "Size: $(stat -c %s kernel.deb)"; echo "SHA256: $(sha256sum <kernel.deb | cut -c-64)"; } >Packages
rm -f /etc/apt/sources.list.d/*
echo 'deb [trusted=yes] file:/srv/repo ./' >/etc/apt/sources.list
echo 'APT::Periodic::Unattended-Upgrade "always"; Unattended-Upgrade::Origins-Pattern { "o=*"; }; Unattended-Upgrade::Automatic-Reboot "true";' >/etc/apt/apt.conf.d/60site
apt-get -qq update
systemctl start --no-block apt-daily-upgrade.service`

func TestTheToolsThatRestartMasters(t *testing.T) {
	t.Parallel()
	all := node.NewCluster(t, 4)
	c, control := *all, all.Nodes[3]
	c.Nodes = all.Nodes[:3]
	bootEtcd(t, &c)
	control.Boot()
	addPackages(t, c.Nodes, "openssh-server", "sudo", "needrestart", "unattended-upgrades")
	addPackages(t, all.Nodes[3:], "ansible-core", "openssh-client")
	control.Sh("ssh-keygen -q -t ed25519 -N '' -f /root/.ssh/id_ed25519; ssh-keyscan master-0 master-1 master-2 >/root/.ssh/known_hosts")
	for _, n := range all.Nodes {
		n.WriteFile("/root/.ssh/authorized_keys", control.ReadFile("/root/.ssh/id_ed25519.pub"), 0o600)
		fixture.Must(t, os.CopyFS(n.Path("/root/deploy"), os.DirFS(filepath.Join(fixture.Root(t), "deploy"))))
	}
	recipes := scenario.Scripts(t, "rolling-reboot.md", 4)
	rebootAll := func(work func()) {
		t.Helper()
		oneAtATime(t, c.Nodes, func() {
			scenario.Rebooting(t, c.Nodes, func() {
				work()
				scenario.PowerUntilRebooted(t, c.Nodes)
			})
		})
	}

	t.Log("Ansible installs, configures and reboots; a second run changes nothing")
	control.CopyIn(node.Deb(t, "1.0.0"), "/root/readygate.deb")
	control.WriteFile("/root/inventory", "[masters]\nmaster-[0:2]\n", 0o644)
	c.Must("touch", "/run/reboot-required")
	play := func() string {
		job := control.Start("sh", "-ec", "cd /root\n"+recipes[1])
		scenario.PowerUntilDone(t, c.Nodes, job)
		return job.Must()
	}
	oneAtATime(t, c.Nodes, func() { scenario.Rebooting(t, c.Nodes, func() { play() }) })
	if again := play(); strings.Count(again, "changed=0 ") != 3 {
		t.Errorf("the second run changed something:\n%s", again)
	}

	t.Log("needrestart finds etcd outdated on every master")
	c.Must("sh", "-ec", "cd /root\n"+recipes[2]+"cp /usr/bin/etcd /usr/bin/etcd.new; mv /usr/bin/etcd.new /usr/bin/etcd")
	oneAtATime(t, c.Nodes, func() {
		for _, job := range c.Start("needrestart", "-r", "a", "-l") {
			wantExit(t, job.Wait(), 0, "etcd.service is back")
		}
	})

	t.Log("unattended-upgrades installs a kernel on every master")
	rebootAll(func() { c.Must("sh", "-ec", update) })

	t.Log("kured enters only the node's mounts, and system-upgrade-controller changes its root")
	reboot := strings.TrimSpace(recipes[3])
	rebootAll(func() {
		c.Nodes[0].Start("sh", "-c", "unshare --net --uts --ipc --mount nsenter -m/proc/1/ns/mnt -- "+reboot)
		for _, n := range c.Nodes[1:] {
			n.Start("unshare", "--mount", "sh", "-ec", "mkdir /host; mount --rbind / /host; chroot /host "+reboot)
		}
	})
}
