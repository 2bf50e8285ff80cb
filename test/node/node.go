//go:build node

package node

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// A Node is one machine of a cluster.
type Node struct {
	Name string
	IP   netip.Addr

	t       testing.TB
	cluster *Cluster
	nspawn  *Job // nil while powered off
	pid1    int  // as the host sees it; 0 while powered off

	nspawnFlags []string // beyond those of every node
}

// In returns the node as seen by a subtest, so that failures go to that
// subtest. Change a node's power only through the original.
func (n *Node) In(t testing.TB) *Node {
	view := *n
	view.t = t
	return &view
}

// Cluster returns the cluster that the node is in.
func (n *Node) Cluster() *Cluster { return n.cluster }

// Running reports whether the node is powered on.
func (n *Node) Running() bool { return n.pid1 != 0 }

// id is unique on the host, which Name is not.
func (n *Node) id() string     { return string(n.cluster.space) + "-" + n.Name }
func (n *Node) dir() string    { return filepath.Join(n.cluster.space.dir(), n.Name) }
func (n *Node) cgroup() cgroup { return n.cluster.space.cgroup().child(n.Name) }

// commands is where Start puts processes: inside the node, but in no unit.
func (n *Node) commands() cgroup { return n.cgroup().child("payload/commands") }

// Boot powers the node on, and returns once systemd has reached basic.target
// and D-Bus is up. Enabled services may still be starting, or held.
func (n *Node) Boot() {
	n.t.Helper()
	n.powerOn()
	n.awaitSystemd()
}

// Reboot shuts the node down cleanly and boots it again.
func (n *Node) Reboot() {
	n.t.Helper()
	n.Shutdown()
	n.Boot()
}

// BootIfHalted boots the node again if it has shut down by itself, as after "systemctl reboot".
func (n *Node) BootIfHalted() {
	n.t.Helper()
	if n.nspawn != nil && !n.nspawn.Running() {
		n.PowerOff()
		n.Boot()
	}
}

// Shutdown stops every unit in order and powers the node off.
func (n *Node) Shutdown() {
	n.t.Helper()
	n.Run("systemctl", "poweroff") // which may itself be killed by the shutdown
	n.nspawn.Must()
	n.PowerOff()
}

// PowerOff kills every process at once, as pulling the plug does. The disk
// stays, and the node can boot again.
func (n *Node) PowerOff() {
	n.t.Helper()
	if n.nspawn == nil {
		n.t.Fatalf("%s is already powered off", n.Name)
	}
	// The link goes first, or the kernel would close the node's connections
	// for it, and peers would learn of its death sooner than they really can.
	n.setLink("down")
	check(n.t, n.cgroup().destroy())
	n.nspawn.Wait()
	n.nspawn, n.pid1 = nil, 0
}

func (n *Node) powerOn() {
	n.t.Helper()
	if n.nspawn != nil {
		n.t.Fatalf("%s is already running", n.Name)
	}
	n.setLink("up")
	check(n.t, n.cgroup().create())
	// The console must be read, or systemd blocks for good once it has filled it.
	n.nspawn = start(n.t, n.Name+": systemd-nspawn", n.cgroup().wrap(append([]string{
		"env", "SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1", "SYSTEMD_NSPAWN_LOCK=0",
		"systemd-nspawn", "--quiet", "--boot", "--directory=" + n.Disk(),
		"--machine=" + n.id(), "--hostname=" + n.Name, "--register=no", "--keep-unit",
		"--console=read-only", "--link-journal=no", "--resolv-conf=off", "--timezone=off",
		"--network-namespace-path=" + netnsPath(n.id()),
	}, n.nspawnFlags...)...))
}

func (n *Node) awaitSystemd() {
	n.t.Helper()
	check(n.t, poll(func() (err error) {
		if !n.nspawn.Running() {
			n.t.Fatalf("cannot boot: %v", n.nspawn.Wait())
		}
		n.pid1, err = firstPID(n.cgroup().file("payload/init.scope/cgroup.procs"))
		return err
	}))
	check(n.t, n.commands().create())
	n.Eventually("sh", "-c", "systemctl is-active basic.target && systemctl start dbus.service")
}

// firstPID reads a list of process ids, and never returns one that would be
// dangerous to signal.
func firstPID(path string) (int, error) {
	list, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	fields := strings.Fields(string(list))
	if len(fields) == 0 {
		return 0, errors.New("no process in " + path)
	}
	pid, err := strconv.Atoi(fields[0])
	if err != nil || pid <= 1 {
		return 0, fmt.Errorf("%s holds %q, want a process id", path, fields[0])
	}
	return pid, nil
}
