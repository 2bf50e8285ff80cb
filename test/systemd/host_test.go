//go:build node

package systemd

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"readygate/gate"
	"readygate/test/fixture"
	"readygate/test/node"
)

const (
	daemon     = "readygate.service"
	configPath = "/etc/readygate/config.yaml"
	// forever is the rest of a service that stays up.
	forever = "\n[Service]\nExecStart=sleep infinity\n"
)

// A host is a node on which gate X opens with the file /run/open/X, and holds X.service.
type host struct {
	*node.Node
	t *testing.T
}

// newHost returns a host that has readygate installed and is still powered off.
func newHost(t *testing.T) host {
	t.Helper()
	h := host{node.New(t), t}
	h.InstallReadygate()
	return h
}

func (h host) in(t *testing.T) host { return host{h.In(t), t} }

// run runs a subtest beside its siblings.
func (h host) run(name string, test func(host)) {
	h.t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(h.in(t))
	})
}

// gate defines a gate that holds nothing, or whatever more says.
func (h host) gate(name, timeout, more string) {
	h.t.Helper()
	h.WriteFile("/etc/readygate/conf.d/"+name+".yaml",
		fmt.Sprintf("gates:\n  %s:\n    timeout: %s\n    checks: [{file: /run/open/%[1]s}]\n    %[3]s\n", name, timeout, more), 0o644)
}

// hold defines a gate and the service that it holds, given without its ExecStart=.
func (h host) hold(name, timeout, unit string) {
	h.t.Helper()
	h.gate(name, timeout, "holds: ["+name+"]")
	h.service(name, unit+forever)
}

func (h host) service(name, text string) {
	h.t.Helper()
	h.WriteUnit(name+".service", text)
}

// dependent defines a service that cannot start before another has.
func (h host) dependent(name, on string) {
	h.t.Helper()
	h.service(name, fmt.Sprintf("[Unit]\nRequires=%[1]s.service\nAfter=%[1]s.service", on)+forever)
}

// boot writes the drop-ins as an image build would, and powers the host on.
func (h host) boot() {
	h.t.Helper()
	h.Chroot("readygate", "units", "sync", "--root", "/")
	h.Boot()
	h.AwaitActive(daemon)
}

func (h host) open(name string) {
	h.t.Helper()
	h.WriteFile("/run/open/"+name, "", 0o644)
}

// refuse starts a unit, and wants the start to fail.
func (h host) refuse(unit string) {
	h.t.Helper()
	if r := h.Run("systemctl", "start", unit); r.Code == 0 {
		h.t.Fatalf("want a failure: %v", r)
	}
}

// startWaiting starts a held unit, and returns once the start has a cause.
func (h host) startWaiting(name string) *node.Job {
	h.t.Helper()
	job := h.Start("systemctl", "start", name)
	h.awaitOutput("/run/open/"+name, "systemctl", "show", "--property=StatusText", name)
	return job
}

func (h host) awaitOutput(text string, argv ...string) {
	h.t.Helper()
	fixture.Eventually(h.t, func() error {
		if r := h.Run(argv...); !strings.Contains(r.Stdout, text) {
			return fmt.Errorf("no %q from %v", text, r)
		}
		return nil
	})
}

// eventFilter selects a service's events by the journal's structured fields.
func eventFilter(event gate.EventType, service string) []string {
	return []string{"READYGATE_EVENT=" + string(event), "READYGATE_UNIT=" + service + ".service"}
}

func (h host) awaitEvent(event gate.EventType, service, text string) {
	h.t.Helper()
	var journal string
	fixture.Eventually(h.t, func() error {
		if journal = h.Journal(eventFilter(event, service)...); journal == "" {
			return fmt.Errorf("no %q event for %s", event, service)
		}
		return nil
	})
	h.wantText(journal, text)
}

// awaitFollowed returns once the daemon is waiting to release the gate's unit.
func (h host) awaitFollowed(name string) {
	h.t.Helper()
	h.AwaitProperty(name, "ActiveState", "failed")
	h.awaitMetric(`gate_timed_out{gate="` + name + `"} 1`)
}

// wantReleased opens a gate, and wants readygate to start its service and the dependents.
func (h host) wantReleased(name string, dependents ...string) {
	h.t.Helper()
	h.open(name)
	for _, service := range append(dependents, name) {
		h.AwaitActive(service)
		h.awaitEvent(gate.UnitReleased, service, "")
	}
}

// wantWithdrawn wants readygate to give a gate's service up, and not to start it or the dependents when the gate opens.
func (h host) wantWithdrawn(name, reason string, dependents ...string) {
	h.t.Helper()
	h.awaitEvent(gate.UnitWithdrawn, name, reason)
	for _, service := range dependents {
		h.awaitEvent(gate.UnitWithdrawn, service, "depends on "+name)
	}
	h.open(name)
	h.Must("readygate", "wait", name, "--timeout", "2m")
	for _, service := range append(dependents, name) {
		h.wantNotStarted(service)
	}
}

func (h host) wantNotStarted(service string) {
	h.t.Helper()
	if state := h.Property(service, "ActiveState"); state != "failed" && state != "inactive" {
		h.t.Errorf("%s is %s", service, state)
	}
	if journal := h.Journal(eventFilter(gate.UnitReleased, service)...); journal != "" {
		h.t.Errorf("%s was released: %s", service, journal)
	}
}

func (h host) want(unit, property, want string) {
	h.t.Helper()
	if got := h.Property(unit, property); got != want {
		h.t.Errorf("%s has %s=%s, want %s", unit, property, got, want)
	}
}

func (h host) wantText(text string, parts ...string) {
	h.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			h.t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

// waitLog returns what a service's own processes logged, once it holds text.
func (h host) waitLog(service, text string) string {
	h.t.Helper()
	return h.AwaitJournal(text, "_SYSTEMD_UNIT="+service+".service", "_TRANSPORT=stdout")
}

// awaitNewDaemon returns once another process than old serves.
func (h host) awaitNewDaemon(old string) {
	h.t.Helper()
	fixture.Eventually(h.t, func() error {
		if pid := h.Property(daemon, "MainPID"); pid == old || pid == "0" {
			return errors.New("the daemon has not been replaced")
		}
		return nil
	})
	h.AwaitActive(daemon)
}

func lastLine(text string) string { return text[strings.LastIndexByte(text, '\n')+1:] }

// awaitMetric waits for a sample, given without "readygate_".
func (h host) awaitMetric(sample string) {
	h.t.Helper()
	h.awaitOutput("\nreadygate_"+sample+"\n", "curl", "-s", "http://127.0.0.1:10290/metrics")
}

// rename gives the gate of conf.d/name.yaml another name, and changes nothing else.
func (h host) rename(name, to string) {
	h.t.Helper()
	path := "/etc/readygate/conf.d/" + name + ".yaml"
	h.WriteFile(path, strings.Replace(h.ReadFile(path), "  "+name+":", "  "+to+":", 1), 0o644)
}

func (h host) reload() {
	h.t.Helper()
	h.Must("systemctl", "reload", daemon)
}
