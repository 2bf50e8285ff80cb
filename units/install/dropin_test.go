package install_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"readygate/gate"
	"readygate/units/install"
)

// A host is a root with helpers that take paths below /etc/systemd/system.
type host struct {
	*testing.T
	opts install.Options
}

func newHost(t *testing.T) host {
	return host{t, install.Options{Root: t.TempDir(), Binary: "/usr/bin/readygate"}}
}

func (h host) must(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func (h host) path(name string) string {
	return filepath.Join(h.opts.Root, "/etc/systemd/system", name)
}

func (h host) write(name, content string) {
	h.Helper()
	h.must(os.MkdirAll(filepath.Dir(h.path(name)), 0o755))
	h.must(os.WriteFile(h.path(name), []byte(content), 0o644))
}

func (h host) dropIn(unit string) string {
	h.Helper()
	text, err := os.ReadFile(h.path(unit + ".d/" + install.FileName))
	h.must(err)
	return string(text)
}

// sync applies a plan that must be as wanted, and checks that nothing is left to do.
func (h host) sync(want string, gates ...gate.Gate) {
	h.Helper()
	for _, want := range []string{want, ""} {
		changes, err := install.Plan(gates, h.opts)
		h.must(err)
		var got []string
		for _, c := range changes {
			got = append(got, fmt.Sprint(c.Action, " ", c.Unit))
		}
		if strings.Join(got, ", ") != want {
			h.Fatalf("plan = %q, want %q", got, want)
		}
		h.must(install.Apply(changes))
	}
}

func (h host) refuses(want string, gates ...gate.Gate) {
	h.Helper()
	if _, err := install.Plan(gates, h.opts); err == nil || !strings.Contains(err.Error(), want) {
		h.Errorf("error = %v, want %q", err, want)
	}
}

func (h host) wantLine(unit, line string, want bool) {
	h.Helper()
	if text := h.dropIn(unit); strings.Contains(text, "\n"+line+"\n") != want {
		h.Errorf("has %q = %v in:\n%s", line, !want, text)
	}
}

func holds(name gate.Name, units ...gate.Unit) gate.Gate { return gate.Gate{Name: name, Holds: units} }

func TestContent(t *testing.T) {
	h := newHost(t)
	h.opts.Binary, h.opts.Flags = "/opt/my $bin/100%/readygate", []string{"--config", `/a "b"/$c%n.yaml`}
	h.sync("create etcd.service", holds("disk", "etcd.service"), holds("certs", "etcd.service"))
	const want = `# readygate drop-in, format 2
# Written by "readygate units sync", which overwrites any edit.

[Unit]
Wants=readygate.socket
After=readygate.socket
# Stays active until the unit is stopped, so that a stop is seen with the daemon down.
Wants=readygate-wanted@%n.target
# The default dependencies, spelled out so that no target waits for this unit.
DefaultDependencies=no
Requires=sysinit.target
After=sysinit.target basic.target
Conflicts=shutdown.target
Before=shutdown.target

[Service]
# Lets the wait show its cause and extend the start timeout.
NotifyAccess=exec
ExecStartPre="+/opt/my $bin/100%%/readygate" wait --hold %n --config "/a \"b\"/$$c%%n.yaml"
`
	got, last, _ := strings.Cut(h.dropIn("etcd.service"), "ExecStopPost=")
	if !strings.HasSuffix(last, `' "/opt/my $$bin/100%%/readygate" %n`+"\n") {
		t.Errorf("the binary is not an argument of its own in: %s", last)
	}
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestKeepsTheUnitsOwnSettings(t *testing.T) {
	for text, want := range map[string]struct{ block, notify bool }{
		"[Service]\nType=notify":                        {true, true},
		"[Service]\nNotifyAccess=none":                  {true, true},
		"[Service]\nNotifyAccess=main":                  {true, true},
		"[Service]\nNotifyAccess=exec":                  {true, false},
		"[Service]\nType=notify\nNotifyAccess=all":      {true, false},
		"[Unit]\nDefaultDependencies=false":             {false, true},
		"[Service]\nDefaultDependencies=no":             {true, true},
		"[Service]\nNotifyAccess=all\nNotifyAccess=bad": {true, false},
	} {
		for _, file := range []string{"a.service", "a.service.d/override.conf", "service.d/all.conf"} {
			h := newHost(t)
			h.write("a.service", "[Service]")
			h.write(file, text)
			h.sync("create a.service", holds("g", "a.service"))
			h.wantLine("a.service", "DefaultDependencies=no", want.block)
			h.wantLine("a.service", "NotifyAccess=exec", want.notify)
		}
	}
}

func TestFollowsTheConfigAndTheUnit(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	h := newHost(t)
	h.write("b.service.d/override.conf", "[Service]")
	h.sync("create a.service, create b.service", holds("g", "b.service", "a.service"))
	for name, want := range map[string]os.FileMode{"a.service.d": 0o755, "a.service.d/" + install.FileName: 0o644} {
		if info, err := os.Stat(h.path(name)); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: %v, %v; want mode %v", name, info, err, want)
		}
	}
	h.write("a.service", "[Service]\nNotifyAccess=all")
	h.sync("update a.service, remove b.service", holds("g", "a.service"))
	h.write("a.service.d/"+install.FileName, "\ufeff# readygate drop-in, format 3\r\n")
	h.sync("update a.service", holds("g", "a.service"))
	h.sync("remove a.service")
	left, _ := filepath.Glob(h.path("*.d/*"))
	if _, err := os.Stat(h.path("a.service.d")); err == nil || len(left) != 1 || filepath.Base(left[0]) != "override.conf" {
		t.Errorf("left %v (a.service.d: %v), want only override.conf", left, err)
	}
}

func TestAnAliasSharesItsUnitsDropInAndAPodHasNone(t *testing.T) {
	h := newHost(t)
	h.write("etcd.service", "[Service]")
	h.must(os.Symlink("etcd.service", h.path("etcd2.service")))
	h.sync("create etcd.service, create m@.service, create m@1.service",
		holds("a", "etcd.service", "m@.service"), holds("b", "etcd2.service", "m@1.service", "pod/etcd"))
}

func TestLeavesForeignFilesAlone(t *testing.T) {
	h := newHost(t)
	changes, err := install.Plan([]gate.Gate{holds("g", "a.service")}, h.opts)
	h.must(err)
	h.write("a.service.d/"+install.FileName, "[Service]\n")
	if err := install.Apply(changes); err == nil {
		t.Error("overwrote a file that came after the plan")
	}
	h.refuses("was not written by readygate", holds("g", "a.service"))
	h.sync("")
	if got := h.dropIn("a.service"); got != "[Service]\n" {
		t.Errorf("the file now holds %q", got)
	}
}

func TestStaysInsideTheRoot(t *testing.T) {
	h, outside := newHost(t), t.TempDir()
	h.write("a.service", "[Service]")
	h.must(os.Symlink(outside, h.path("a.service.d")))
	h.sync("create a.service", holds("g", "a.service"))
	_, err := os.Stat(filepath.Join(h.opts.Root, outside, install.FileName))
	h.must(err)
	h.sync("remove a.service")
}

func TestRefusesHoldsThatCannotWork(t *testing.T) {
	h := newHost(t)
	h.refuses("only a service can be held", holds("g", "a.socket"))
	h.refuses("wait for itself", holds("g", "readygate.service"))
	h.write("a.service.d/zzz.conf", "[Service]\nExecStartPre=")
	h.refuses("zzz.conf:2 resets ExecStartPre=", holds("g", "a.service"))
	h.must(os.Rename(h.path("a.service.d/zzz.conf"), h.path("a.service.d/override.conf")))
	h.sync("create a.service", holds("g", "a.service"))
	for binary, want := range map[string]string{"readygate": "not an absolute path", "/it's/readygate": "has a quote", "/a\nb": "control character"} {
		h.opts.Binary = binary
		h.refuses(want, holds("g", "a.service"))
	}
}

func TestRemovalNeedsNoUnitFile(t *testing.T) {
	h := newHost(t)
	h.sync("create a.service", holds("g", "a.service"))
	h.must(syscall.Mkfifo(h.path("a.service"), 0o644))
	h.must(os.Symlink("loop.service.d", h.path("loop.service.d")))
	h.write("file.service.d", "")
	h.refuses("want a regular file", holds("g", "a.service"))
	h.opts.Binary = ""
	h.sync("remove a.service")
}
