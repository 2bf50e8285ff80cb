//go:build node

package scenario

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"readygate/test/fixture"
	"readygate/test/node"
)

// patience only tells three reboots that hang from those of a busy machine.
const patience = 12 * time.Minute

// Masters are three running masters that have readygate and the config that init proposes.
type Masters struct {
	Nodes           []*node.Node
	Etcd, APIServer string // as targets of guard
	// RestartBoth is a command that restarts them.
	RestartBoth []string
	// Starter is the unit without which etcd does not start at boot.
	Starter string
	// Cert is a file that a gate of etcd checks.
	Cert string
	// AdminCert and AdminKey, in PEM, may change a namespace.
	AdminCert, AdminKey string
}

func guarded(target string, command ...string) []string {
	return append([]string{"readygate", "guard", target, "--timeout=15m", "--"}, command...)
}

// atOnce runs a command on every master, and boots those that reboot.
func atOnce(t testing.TB, nodes []*node.Node, command ...string) {
	t.Helper()
	jobs := nodes[0].Cluster().Start(command...)
	PowerUntilDone(t, nodes, jobs...)
	for _, job := range jobs {
		job.Must()
	}
}

// PowerUntilDone is the firmware: it boots each node that has shut down to reboot.
func PowerUntilDone(t testing.TB, nodes []*node.Node, jobs ...*node.Job) {
	t.Helper()
	for deadline := time.Now().Add(patience); slices.ContainsFunc(jobs, (*node.Job).Running); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still running after %v:\n%s", patience, jobs[slices.IndexFunc(jobs, (*node.Job).Running)].Stderr())
		}
		for _, n := range nodes {
			n.BootIfHalted()
		}
	}
}

func bootID(n *node.Node) string { return n.Must("cat", "/proc/sys/kernel/random/boot_id") }

// PowerUntilRebooted boots each node when it has shut down to reboot, until all have.
func PowerUntilRebooted(t testing.TB, nodes []*node.Node) {
	t.Helper()
	rebooted := map[*node.Node]bool{}
	for deadline := time.Now().Add(patience); len(rebooted) < len(nodes); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("only %d nodes have rebooted after %v", len(rebooted), patience)
		}
		for _, n := range nodes {
			before := n.Path("/")
			if n.BootIfHalted(); n.Path("/") != before {
				rebooted[n] = true
			}
		}
	}
}

// MembersGone counts the nodes on which etcd does not listen.
func MembersGone(nodes []*node.Node) int {
	return (&client{nodes: nodes}).count(func(n *node.Node) bool { return !listens(n, 2379) })
}

// Rebooting runs work, which must reboot every node, and returns when each has ended its turn.
func Rebooting(t testing.TB, nodes []*node.Node, work func()) {
	t.Helper()
	var before []string
	for _, n := range nodes {
		before = append(before, bootID(n))
	}
	work()
	for i, n := range nodes {
		fixture.Eventually(t, func() error {
			n.BootIfHalted()
			if r := n.Run("cat", "/proc/sys/kernel/random/boot_id"); r.Code != 0 || strings.TrimSpace(r.Stdout) == before[i] {
				return fmt.Errorf("%s has not rebooted", n.Name)
			}
			return nil
		})
		n.AwaitJournal("the guard of node ended: it is back", "-t", "readygate")
	}
}

// WantRefusal runs a guard that must run nothing, until its last line has those
// parts. Another cause may come first, such as an election.
func WantRefusal(t testing.TB, n *node.Node, target string, cause ...string) {
	t.Helper()
	fixture.Eventually(t, func() error {
		r := n.Run("readygate", "guard", target, "--timeout=1s", "--", "touch", "/ran")
		if r.Code != 124 || n.Exists("/ran") {
			t.Fatalf("want a refusal, got %v", r)
		}
		lines := strings.Split(strings.TrimSpace(r.Stderr), "\n")
		last := lines[len(lines)-1]
		if slices.ContainsFunc(cause, func(part string) bool { return !strings.Contains(last, part) }) {
			return fmt.Errorf("want a refusal that ends in %q, got %v", cause, r)
		}
		t.Log(last)
		return nil
	})
}

// Play restarts and reboots all masters at once while a client writes, and then
// has guards refuse. It leaves every apiserver ready.
func (m Masters) Play(t testing.TB) {
	c := newClient(t, m.Nodes, m.AdminCert, m.AdminKey)
	c.awaitAllReady()
	m.restartUnguarded(c)
	m.restartGuarded(c)
	m.refuseBadCertificate(t)
	m.refuseWithOneOff(t)
	c.awaitAllReady()
}

func (m Masters) restartUnguarded(c *client) {
	e := c.during("without guard, restarting etcd and the apiserver", func() {
		jobs := m.Nodes[0].Cluster().Start(m.RestartBoth...)
		fixture.Eventually(c.t, func() error {
			if c.count(c.unready) < len(m.Nodes) {
				return errors.New("the outage does not show")
			}
			return nil
		})
		for _, job := range jobs {
			job.Must()
		}
	})
	if e.longestGap < 10*writeEvery {
		c.t.Errorf("the client saw no outage: %+v", e)
	}
}

func (m Masters) restartGuarded(c *client) {
	t := c.t
	wantNoOutage := func(e experience, stopped int) {
		t.Helper()
		if e.membersGone > 1 || e.apiserversUnready == len(m.Nodes) || stopped == 0 {
			t.Errorf("want one master out at a time, got %+v", e)
		}
	}
	restartAll := func(target string) experience {
		return c.during("with guard, restarting "+target, func() { atOnce(t, m.Nodes, "readygate", "guard", target, "--timeout=15m", "--restart") })
	}
	e := restartAll(m.Etcd)
	wantNoOutage(e, e.membersGone)
	e = restartAll(m.APIServer)
	wantNoOutage(e, e.apiserversUnready)
	e = c.during("with guard, rebooting", func() {
		Rebooting(t, m.Nodes, func() { atOnce(t, m.Nodes, guarded("node", "systemctl", "reboot")...) })
	})
	wantNoOutage(e, e.membersGone)
	t.Log("\n" + m.Nodes[0].Eventually("readygate", "status", "--cluster"))
}

// Renew runs a script that renews the certificates and restarts what uses them, on all masters at once, while a client writes.
func (m Masters) Renew(t testing.TB, script string) {
	c := newClient(t, m.Nodes, m.AdminCert, m.AdminKey)
	c.awaitAllReady()
	e := c.during("with guard, renewing the certificates", func() { atOnce(t, m.Nodes, "sh", "-ec", script) })
	if e.membersGone != 1 || e.apiserversUnready == len(m.Nodes) {
		t.Errorf("want one master out at a time, got %+v", e)
	}
}

func (m Masters) refuseBadCertificate(t testing.TB) {
	n := m.Nodes[0]
	good := n.ReadFile(m.Cert)
	n.WriteFile(m.Cert, good[:len(good)/2], 0o644)
	WantRefusal(t, n, m.Etcd, "it would not start again", m.Cert)
	WantRefusal(t, n, "node", "it would not start again", m.Cert)
	n.WriteFile(m.Cert, good, 0o644)
}

func (m Masters) refuseWithOneOff(t testing.TB) {
	off := m.Nodes[2]
	off.Must("systemctl", "disable", m.Starter)
	off.PowerOff()
	WantRefusal(t, m.Nodes[0], m.Etcd, off.Name, "only 1 of 3 members is left")
	WantRefusal(t, m.Nodes[1], "node", off.Name, "only 1 of 3 members is left")

	off.Boot()
	job := off.Start(guarded(m.Etcd, "systemctl", "enable", "--now", m.Starter)...)
	if job.Must(); !strings.Contains(job.Stderr(), "is already down") {
		t.Errorf("want word that it was down, got %v", job.Wait())
	}
}

// Scripts returns the shell blocks of a page of the docs, which must have that many.
func Scripts(t testing.TB, page string, want int) (blocks []string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(fixture.Root(t), "docs", page))
	fixture.Must(t, err)
	for _, match := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		blocks = append(blocks, match[1])
	}
	if len(blocks) != want {
		t.Fatalf("%s has %d shell blocks, want %d", page, len(blocks), want)
	}
	return blocks
}
