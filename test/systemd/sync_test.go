//go:build node

package systemd

import (
	"slices"
	"strings"
	"testing"

	"readygate/test/fixture"
	"readygate/test/node"
	"readygate/units/install"
	"readygate/units/unitfile"
)

func dropInOf(service string) string {
	return unitfile.AdminDir + "/" + service + ".service.d/" + install.FileName
}

func TestSyncAndRemove(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	const listing = "find /etc/systemd /lib/systemd/system -type f -printf '%p %i %T@\n' -o -print | sort"
	h.service("all", "[Service]\nType=notify\nNotifyAccess=all\nExecStart=sh -c 'systemd-notify --ready; exec sleep infinity'")
	h.service("early", "[Unit]\nDefaultDependencies=no\nBefore=sysinit.target"+forever)
	h.WriteUnit("etcd.service.d/override.conf", "[Service]\nExecStartPre=\nExecStartPre=/bin/true")
	h.Boot()
	kept := func() string {
		return h.Must("systemctl", "show", "--property=Type,Restart,User,TimeoutStartUSec,Conflicts", "etcd", "all", "early")
	}
	files, properties := h.Sh(listing), kept()

	h.gate("g", "5m", "holds: [etcd, all, early, absent]")
	h.wantText(h.Must("readygate", "units", "sync", "--dry-run"), dropInOf("etcd"))
	if h.Sh(listing) != files {
		t.Error("--dry-run changed a file")
	}
	if r := h.Run("readygate", "validate"); !strings.Contains(r.Stdout+r.Stderr, "units sync") {
		t.Errorf("want a report of the missing drop-ins: %v", r)
	}
	r := h.Run("readygate", "units", "sync")
	if r.Code != 0 || !strings.Contains(r.Stderr, "absent.service") {
		t.Fatalf("want success, and a warning of the unit that is not installed: %v", r)
	}
	h.awaitOutput(`readygate_gate_open{gate="g"} 0`, "curl", "-s", "http://127.0.0.1:10290/metrics")
	if got := kept(); got != properties {
		t.Errorf("properties were:\n%s\nare:\n%s", properties, got)
	}
	h.want("etcd", "NeedDaemonReload", "no")
	h.want("etcd", "NotifyAccess", "exec")
	h.want("all", "NotifyAccess", "all")
	if commands := strings.Split(h.Property("etcd", "ExecStartPre"), "\n"); len(commands) != 2 || !strings.Contains(commands[1], "wait --hold etcd.service") {
		t.Errorf("want the wait after the unit's own command: %q", commands)
	}
	h.wantText(h.Property("etcd", "Wants"), "readygate.socket")
	if requires := h.Property("etcd", "Requires") + h.Property("early", "Requires"); strings.Contains(requires, "readygate") || strings.Count(requires, "sysinit.target") != 1 {
		t.Errorf("want only etcd to require sysinit.target, and neither readygate: %s", requires)
	}
	synced := h.Sh(listing)
	h.Must("readygate", "units", "sync")
	if h.Sh(listing) != synced {
		t.Error("a second sync changed a file")
	}
	h.open("g")
	h.Must("systemctl", "start", "etcd", "all", "early")

	h.gate("g", "5m", "holds: [etcd]")
	h.Must("readygate", "units", "sync")
	h.want("all", "ExecStartPre", "")
	h.WriteFile(configPath, "gates: [", 0o644)
	h.Must("readygate", "units", "remove")
	if got := h.Sh(listing); got != files {
		t.Errorf("files were:\n%s\nare:\n%s", files, got)
	}
	h.want("etcd", "NotifyAccess", "main")
	h.want("etcd", "ActiveState", "active")
}

func TestHeldUnitsAtBootAndShutdown(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.hold("held", "5m", "[Unit]\nAfter=below.service\n[Install]\nWantedBy=multi-user.target\n[Service]\nExecStop=sleep 0.5")
	h.service("below", "[Install]\nWantedBy=multi-user.target"+forever)
	h.Enable("held", "below")
	h.boot()

	h.AwaitActive("multi-user.target")
	h.AwaitProperty("held", "SubState", "start-pre")
	h.open("held")
	h.AwaitActive("held")
	h.Reboot()
	journal := h.Must("journalctl", "--boot=-1", "--output=cat", "-t", "systemd")
	log := strings.Split(strings.ReplaceAll(journal, "target Basic System", "target basic.target"), "\n") // as systemd 247 calls it
	line := func(prefix string) int {
		return slices.IndexFunc(log, func(line string) bool { return strings.HasPrefix(line, prefix) })
	}
	for _, pair := range [][2]string{
		{"Reached target basic.target", "Starting held.service"},
		{"Stopped held.service", "Stopping below.service"},
		{"Stopped held.service", "Stopped target basic.target"},
	} {
		if first, then := line(pair[0]), line(pair[1]); first < 0 || then < first {
			t.Errorf("want %q before %q in:\n%s", pair[0], pair[1], strings.Join(log, "\n"))
		}
	}
}

// With no package there is no socket and no daemon, as after "go install".
func TestSyncFromAnotherPath(t *testing.T) {
	t.Parallel()
	h := host{node.Boot(t), t}
	const binary, config = "/root/go 100%/$bin/readygate", `/root/it's "$my" %n\é.yaml`
	h.CopyIn(fixture.Binary(t), binary)
	h.WriteFile(config, "gates:\n  app:\n    checks: [{file: /run/open/app}]\n    holds: [app]\n", 0o644)
	h.service("app", "[Service]\nUser=nobody\nProtectHome=yes"+forever)
	h.Must("ln", "-s", binary, "/usr/local/bin/linked")
	h.Must("linked", "units", "sync", "--config", config)
	h.wantText(h.Property("app", "ExecStartPre"), "path="+binary)

	start := h.startWaiting("app")
	h.open("app")
	start.Must()
}

// The reader of unit files must agree with systemd on what a program is given.
func TestUnitFilesAreReadAsSystemdDoes(t *testing.T) {
	t.Parallel()
	h := host{node.New(t), t}
	const unit = `my-db@a-b\x2dc.service`
	for name, text := range map[string]string{
		"my-db@.service": `[Service]
Type=oneshot
StandardOutput=file:/argv
Environment="SPLIT=a 'b c'" ORDER=unit SPEC=%i
EnvironmentFile=/etc/db.env
ExecStart=false`,
		"my-db@.service.d/10.conf": "[Service]\r\nExecStart=\r\nEnvironment=ORDER=template\r\n",
		"service.d/20.conf":        "[Service]\nEnvironment=ORDER=shadowed",
		"my-.service.d/20.conf":    "[Service]\nEnvironment=ORDER=prefix",
		unit + ".d/30.conf": `[Service]
ExecStart=printf %%s\\0 $SPLIT x${SPLIT}y $NONE ${NONE} $$SPLIT a$SPLIT ${SPLIT:-z} \
# a comment
  "q r"s 't"u' \x41\s\101\u00e9 \d \; ${ORDER} ${SPEC} ${A} ${B} ${C} ${D} ${E} \
  %n %N %p %i %I %f %j %H %t`,
	} {
		h.WriteUnit(name, text)
	}
	h.WriteFile("/etc/db.env", "# A=no\n A = one  two \r\nB=\"x\ny \\\" \\n\"\nexport C=1\nD='$A' \"b\"\nE=a\\\nb # c\n", 0o644)
	h.Boot()
	h.Must("systemctl", "start", unit)

	tree, err := unitfile.Open(h.Disk())
	fixture.Must(t, err)
	u, err := tree.Load(unit)
	fixture.Must(t, err)
	env, err := u.Environment()
	fixture.Must(t, err)
	commands, err := u.Commands("ExecStart")
	fixture.Must(t, err)
	argv, err := commands[0].Expand(env)
	fixture.Must(t, err)
	if got, want := strings.Join(argv[2:], "\x00")+"\x00", h.ReadFile("/argv"); got != want {
		t.Errorf("read   %q\npassed %q", got, want)
	}
	if got, want := len(u.DropIns), len(strings.Fields(h.Property(unit, "DropInPaths"))); got != want {
		t.Errorf("read the drop-ins %q, but systemd has %d", u.DropIns, want)
	}
}
