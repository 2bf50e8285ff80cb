//go:build node

package systemd

import (
	"encoding/json"
	"strings"
	"testing"

	"readygate/gate"
	"readygate/test/fixture"
)

// Each unit either works, or is one of those that validate warns of.
func TestValidateSaysWhatWillNotWork(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	const tightLimit = "[Unit]\nStartLimitBurst=2\nStartLimitIntervalSec=10min"
	units := map[string]struct{ timeout, text, warning string }{
		"manual":    {"1s", "[Unit]\nRefuseManualStart=yes", "RefuseManualStart="},
		"collected": {"1s", "[Unit]\nCollectMode=inactive-or-failed", ""},
		"short-job": {"3s", "[Unit]\nJobTimeoutSec=1", "JobTimeoutSec="},
		"long-job":  {"1s", "[Unit]\nJobTimeoutSec=10min", ""},
		"hasty":     {"1s", tightLimit, "close the socket"},
		"patient":   {"10m", tightLimit, ""},
		"no-binary": {"1s", "[Service]\nTemporaryFileSystem=/usr/bin\nBindPaths=/usr/bin/sleep", "hides /usr/bin/readygate"},
		"no-run":    {"1s", "[Service]\nTemporaryFileSystem=/run", "hides /run/readygate"},
		"no-etc":    {"1m", "[Service]\nTemporaryFileSystem=/etc", "hides /etc/readygate"},
		"some-etc":  {"1m", "[Service]\nTemporaryFileSystem=/etc\nBindReadOnlyPaths=/etc/readygate", ""},
		"sandboxed": {"1m", "[Service]\nInaccessiblePaths=/etc/readygate /run/readygate", ""},
	}
	for name, u := range units {
		h.hold(name, u.timeout, u.text)
		h.dependent(name+"-user", name)
	}
	h.WriteUnit("hasty.socket", "[Socket]\nListenStream=127.0.0.1:7001")
	h.WriteUnit("patient.socket", "[Socket]\nListenStream=127.0.0.1:7002")
	h.boot()

	var report struct{ Warnings []struct{ Message string } }
	fixture.Must(t, json.Unmarshal([]byte(h.Must("readygate", "validate", "--json")), &report))
	for name, u := range units {
		var got string
		for _, w := range report.Warnings {
			if strings.Contains(w.Message, " "+name+".service") {
				got += w.Message
			}
		}
		if (got == "") != (u.warning == "") || !strings.Contains(got, u.warning) {
			t.Errorf("%s: got the warning %q, want %q", name, got, u.warning)
		}
	}

	t.Run("with the daemon", func(t *testing.T) { testSettings(h.in(t)) })

	h.Must("systemctl", "mask", "--now", "readygate.socket", daemon)
	for _, name := range []string{"no-etc", "some-etc", "sandboxed"} {
		h.open(name)
		h.Must("systemctl", "start", name)
		log := h.waitLog(name, "checking in this process")
		if name == "no-etc" {
			h.waitLog(name, "using the last good config")
		} else if strings.Contains(log, "last good config") {
			t.Errorf("%s did not read the config: %s", name, log)
		}
	}
}

func testSettings(h host) {
	h.run("manual", func(h host) {
		h.refuse("manual-user")
		h.awaitFollowed("manual")
		h.open("manual") // it is found out only by trying
		h.awaitEvent(gate.UnitWithdrawn, "manual", "systemd refused")
		h.wantNotStarted("manual")
	})
	h.run("collected", func(h host) { // its wanted target keeps it loaded
		h.refuse("collected-user")
		h.awaitFollowed("collected")
		h.wantReleased("collected", "collected-user")
	})
	h.run("short-job", func(h host) {
		h.refuse("short-job-user")
		h.awaitFollowed("short-job")
		h.wantReleased("short-job")
		h.wantNotStarted("short-job-user")
	})
	h.run("long-job", func(h host) {
		h.refuse("long-job-user")
		h.awaitFollowed("long-job")
		h.wantReleased("long-job", "long-job-user")
	})
	connect := func(h host, name, port string) {
		h.Must("systemctl", "start", name+".socket")
		h.Must("bash", "-c", ": </dev/tcp/127.0.0.1/"+port)
	}
	h.run("hasty", func(h host) {
		connect(h, "hasty", "7001")
		h.AwaitProperty("hasty.socket", "ActiveState", "failed")
		h.wantReleased("hasty")
		h.want("hasty.socket", "ActiveState", "failed")
	})
	h.run("patient", func(h host) {
		connect(h, "patient", "7002")
		h.awaitOutput("/run/open/patient", "systemctl", "show", "--property=StatusText", "patient")
		h.open("patient")
		h.AwaitActive("patient")
		h.want("patient.socket", "ActiveState", "active")
	})
	for _, name := range []string{"no-binary", "no-run"} {
		h.run(name, func(h host) {
			h.open(name)
			h.refuse(name)
		})
	}
}

func TestStatusWarnsOfDrift(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.gate("other", "1m", "")
	h.gate("keys", "1m", "holds: [etcd]")
	h.service("etcd", "[Service]\nExecStart=/opt/etcd --trusted-ca-file=/run/open/keys")
	h.boot()
	h.open("keys")
	h.open("other")
	h.Must("readygate", "wait", "keys", "other")
	wantWarning := func(want bool, argv ...string) {
		t.Helper()
		const warning = "warning: etcd.service names /pki/new.crt (--trusted-ca-file), which its gates do not check"
		if r := h.Run(argv...); r.Code != 0 || strings.Contains(r.Stderr, warning) != want || !want && r.Stderr != "" {
			t.Errorf("want exit 0, and the warning: %v; got %v", want, r)
		}
	}
	wantWarning(false, "readygate", "status")
	wantWarning(false, "readygate", "validate")

	h.service("etcd", "[Service]\nExecStart=/opt/etcd --trusted-ca-file=/pki/new.crt")
	wantWarning(true, "readygate", "validate")
	wantWarning(true, "readygate", "status")
	wantWarning(true, "runuser", "-u", "nobody", "--", "readygate", "status", "keys", "--json")
	wantWarning(false, "readygate", "status", "other")
}
