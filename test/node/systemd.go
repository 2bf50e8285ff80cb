//go:build node

package node

import (
	"fmt"
	"path/filepath"
	"strings"
)

// WriteUnit writes a unit, or a drop-in such as "etcd.service.d/a.conf", under
// /etc/systemd/system. A running node reloads its units.
func (n *Node) WriteUnit(name, content string) {
	n.t.Helper()
	n.WriteFile("/etc/systemd/system/"+name, content, 0o644)
	if n.Running() {
		n.Must("systemctl", "daemon-reload")
	}
}

// Enable makes units start at boot. The node may be powered off.
func (n *Node) Enable(units ...string) {
	n.t.Helper()
	if n.Running() {
		n.Must(append([]string{"systemctl", "enable"}, units...)...)
		return
	}
	mustHost(n.t, append([]string{"systemctl", "--root=" + n.Disk(), "enable"}, units...)...)
}

// Property returns one of a unit's properties, such as ActiveState.
func (n *Node) Property(unit, name string) string {
	n.t.Helper()
	return n.Must("systemctl", "show", "--value", "--property="+name, "--", unit)
}

// AwaitProperty returns once a unit's property has the wanted value.
func (n *Node) AwaitProperty(unit, name, want string) {
	n.t.Helper()
	check(n.t, poll(func() error {
		if got := n.Property(unit, name); got != want {
			return fmt.Errorf("%s: %s has %s=%s after %v, want %s", n.Name, unit, name, got, Patience, want)
		}
		return nil
	}))
}

// AwaitActive returns once a unit has started.
func (n *Node) AwaitActive(unit string) {
	n.t.Helper()
	n.AwaitProperty(unit, "ActiveState", "active")
}

// Journal returns this boot's messages, one a line. args go to journalctl:
// "-u", "etcd", or "-t", "readygate", or "-o", "json".
func (n *Node) Journal(args ...string) string {
	n.t.Helper()
	n.Must("journalctl", "--sync")
	return n.Must(append([]string{"journalctl", "--boot", "--quiet", "--all", "--output=cat"}, args...)...)
}

// AwaitJournal returns Journal(args...) once it contains text.
func (n *Node) AwaitJournal(text string, args ...string) (journal string) {
	n.t.Helper()
	check(n.t, poll(func() error {
		if journal = n.Journal(args...); !strings.Contains(journal, text) {
			return fmt.Errorf("%s: no %q in journal %q after %v", n.Name, text, args, Patience)
		}
		return nil
	}))
	return journal
}

// logJournal reads the journal from outside, so it works on a dead node too.
func (n *Node) logJournal() {
	journal := func(args ...string) string {
		out, err := host(append([]string{
			"journalctl", "--directory=" + filepath.Join(n.Disk(), "var/log/journal"),
			"--quiet", "--no-hostname", "--output=short-precise",
		}, args...)...)
		if err != nil {
			return err.Error()
		}
		return out
	}
	// etcd and Kubernetes say so much that they would hide the rest.
	n.t.Logf("%s, last from systemd and readygate:\n%s", n.Name, journal("--lines=60", "-t", "systemd", "-t", "readygate"))
	n.t.Logf("%s, end of the journal:\n%s", n.Name, journal("--lines=20"))
}
