//go:build node

package chaos

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"readygate/gate"
	"readygate/test/fixture"
	"readygate/test/node"
	"readygate/test/node/controlplane"
)

const (
	configPath = "/etc/readygate/config.yaml"
	stateDir   = "/var/lib/readygate"
	workDir    = "/run/chaos"
	daemon     = "readygate.service"
	// neverOpen is the gate that stalling clients wait for.
	neverOpen = "never"
)

var asNobody = []string{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"}

// A master is a node with its share of the workload.
type master struct {
	*node.Node
	run    *run
	lanes  []lane
	editor *editor
	// daemonMu is for faults that need the daemon's process to stay, and configMu for those that need a valid config.
	daemonMu, configMu sync.Mutex
	// commits is whether the harness lets etcd commit a write from this node.
	commits *condition
	// confinement, while set, is the command that root's plain waits run under.
	confinement atomic.Pointer[[]string]
	// harvested holds the timeouts that the history has shown. Only the disk's track adds to it during the run.
	harvested map[gate.EventID]bool
}

func newMaster(r *run, n *node.Node, witness, upgrade string) *master {
	m := &master{Node: n, run: r, harvested: map[gate.EventID]bool{}}
	m.commits = &condition{run: r, truth: truth{permissive: true}}
	m.commits.become(true)
	n.CopyIn(witness, "/usr/local/bin/witness")
	// The state directory is a small disk of its own, so that it can fill up.
	n.Sh("mkdir -p " + workDir + " " + stateDir + "; mount -t tmpfs -o size=8m,mode=755 state " + stateDir)
	n.WriteFile("/etc/systemd/system/"+controlplane.Etcd+".d/stay-dead.conf", "[Service]\nRestart=no\n", 0o644)
	m.lanes, m.editor = m.newLanes(), m.newEditor(upgrade)
	m.writeConfig(0)
	n.AwaitActive("kubelet.service")
	m.addScheduler()
	n.InstallReadygate()
	n.Must("readygate", "units", "sync")
	return m
}

// writeConfig writes a config whose meaning is the same in every edition, but not its checks' options.
func (m *master) writeConfig(edition int) {
	config := fmt.Sprintf("cluster: {etcd: etcd}\ngates:\n  %s: {checks: [file: %s/never]}\n  edition-%d: {checks: [file: /]}\n", neverOpen, workDir, edition)
	config += schedulerGate
	for _, l := range m.lanes {
		config += strings.ReplaceAll(l.config, "OPTIONS", fmt.Sprintf("timeout: %ds", 4+edition%2))
	}
	m.replace(configPath, config, 0o644)
}

// replace renames a new file into place.
func (m *master) replace(path, content string, mode os.FileMode) {
	m.WriteFile(path+".new", content, mode)
	fixture.Must(m.run.t, os.Rename(m.Path(path+".new"), m.Path(path)))
}

// systemctl tries until it works, since it fails while systemd re-executes.
func (m *master) systemctl(args ...string) string {
	return m.Eventually(append([]string{"systemctl"}, args...)...)
}

// mainPID returns a unit's main process, in the node's own numbering, once it has one.
func (m *master) mainPID(unit string) (pid string) {
	fixture.Eventually(m.run.t, func() error {
		pid = m.systemctl("show", "--value", "--property=MainPID", unit)
		if number, err := strconv.Atoi(pid); err != nil || number <= 1 {
			return fmt.Errorf("%s on %s has the main process %q", unit, m.Name, pid)
		}
		return nil
	})
	return pid
}

// harvest notes the timeouts in the history, before it is damaged or ages.
func (m *master) harvest() {
	var history struct {
		Boots []struct{ Events []gate.Event }
	}
	fixture.Must(m.run.t, json.Unmarshal([]byte(m.Eventually("readygate", "history", "--json")), &history))
	shown := map[gate.EventID]bool{}
	for _, e := range history.Boots[0].Events {
		if e.Type != gate.WaitTimedOut {
			continue
		}
		if !m.harvested[e.ID] || shown[e.ID] {
			found := record{m.Name, string(e.Gates[0]), e.Wait.Invocation, e.Uptime - e.Wait.Took}
			m.run.observe(func(o *observations) { o.records = append(o.records, found) })
		}
		m.harvested[e.ID], shown[e.ID] = true, true
	}
}

// collect gathers what the history and the units have to say, after the run.
func (m *master) collect() {
	m.harvest()
	m.editor.collect()
	for _, l := range m.lanes {
		if l.collect != nil {
			l.collect()
		}
	}
}

// A condition is a precondition that the harness controls, and its truth so far.
type condition struct {
	run   *run
	truth truth
	apply func(open bool)
	holds bool
}

// set makes the precondition hold or not.
func (c *condition) set(open bool) {
	if open == c.holds {
		return
	}
	// Ahead of the waits that this wakes, or they would end before the change is noted, and go unjudged.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	usual, _ := unix.Getpriority(unix.PRIO_PROCESS, 0)
	if unix.Setpriority(unix.PRIO_PROCESS, 0, -20) == nil {
		defer unix.Setpriority(unix.PRIO_PROCESS, 0, 20-usual) //nolint:errcheck // it has just worked
	}
	c.blur()
	c.apply(open)
	c.become(open)
}

// blur notes that the precondition is about to change.
func (c *condition) blur() {
	c.run.mu.Lock()
	defer c.run.mu.Unlock()
	if spans := *c.spans(); len(spans) > 0 {
		spans[len(spans)-1].to = min(spans[len(spans)-1].to, now())
	}
}

// become notes that it has changed.
func (c *condition) become(open bool) {
	changed := now()
	c.run.mu.Lock()
	defer c.run.mu.Unlock()
	c.holds = open
	*c.spans() = append(*c.spans(), span{changed, forever})
}

func (c *condition) spans() *[]span {
	if c.holds {
		return &c.truth.open
	}
	return &c.truth.closed
}

func (m *master) newCondition(apply func(open bool)) *condition {
	c := &condition{run: m.run, apply: apply}
	apply(false)
	c.become(false)
	return c
}

// fileCondition is a file that comes and goes with its directory, so that each wait needs a new watch.
func (m *master) fileCondition(name string) (c *condition, path string) {
	path = filepath.Join(workDir, name, "ready")
	return m.newCondition(func(open bool) {
		if open {
			m.WriteFile(path, "", 0o644)
		} else {
			fixture.Must(m.run.t, os.RemoveAll(m.Path(filepath.Dir(path))))
		}
	}), path
}

// certCondition is a rotation: the new key comes first, and its certificate later.
func (m *master) certCondition(base string) *condition {
	var next *fixture.Cert
	return m.newCondition(func(open bool) {
		if open {
			m.WriteFile(base+".crt", string(next.CertPEM), 0o644)
			return
		}
		next = m.issue()
		m.replace(base+".key", string(next.KeyPEM), 0o600)
	})
}

func (m *master) issue() *fixture.Cert {
	return m.run.plane.CA.Issue(m.run.t, fixture.CertSpec{CommonName: "client"})
}

// within reports whether done is closed within d.
func within(d time.Duration, done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-time.After(d):
		return false
	}
}
