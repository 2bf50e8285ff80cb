//go:build node

package systemd

import (
	"strings"
	"testing"

	"readygate/gate"
)

// Each case edits the config under its own unit, so they run one after another.
func TestHoldsFollowTheConfig(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	for _, name := range []string{"waiting", "dropped", "alone"} {
		h.hold(name, "5m", "")
	}
	for _, name := range []string{"refused", "deleted", "old", "grows"} {
		h.hold(name, "1s", "")
	}
	h.hold("crashes", "1s", "[Service]\nRestart=always")
	h.service("unsynced", forever)
	h.boot()
	step := func(name string, test func(h host)) { t.Run(name, func(t *testing.T) { test(h.in(t)) }) }

	step("a unit that crashes after a rename starts again", func(h host) {
		h.open("crashes")
		h.Must("systemctl", "start", "crashes")
		h.rename("crashes", "crashes-2")
		h.reload()
		h.Must("systemctl", "kill", "--signal=KILL", "crashes")
		h.awaitEvent(gate.WaitPassed, "crashes", "")
		h.AwaitJournal(`gate "crashes-2" passed`, eventFilter(gate.WaitPassed, "crashes")...)
		h.AwaitActive("crashes")
	})
	step("a new gate holds after a reload alone", func(h host) {
		h.open("grows")
		h.gate("second", "1s", "holds: [grows]")
		h.reload()
		h.refuse("grows")
		h.awaitMetric(`gate_timed_out{gate="second"} 1`)
		h.awaitMetric(`gate_timed_out{gate="grows"} 0`)
		h.open("second")
		h.AwaitActive("grows")
	})
	step("a wait and a refusal follow a rename", func(h host) {
		start := h.startWaiting("waiting")
		h.refuse("refused")
		h.rename("waiting", "waiting-2")
		h.rename("refused", "refused-2")
		h.Must("readygate", "units", "sync")
		h.awaitOutput("waiting: waiting.service, for waiting-2", "readygate", "status")
		h.want("refused", "ActiveState", "failed")
		h.open("waiting")
		start.Must()
		h.wantReleased("refused")
		h.Eventually("readygate", "status", "--unmet")
	})
	step("they end when the hold is removed", func(h host) {
		start := h.startWaiting("dropped")
		h.refuse("deleted")
		h.gate("dropped", "5m", "")
		h.Must("rm", "/etc/readygate/conf.d/deleted.yaml")
		h.Must("readygate", "units", "sync")
		start.Must()
		h.AwaitActive("deleted")
		h.awaitEvent(gate.TimeoutMet, "deleted", "the config no longer asks for it")
		h.Must("readygate", "status", "--unmet")
	})
	step("a drop-in of format 1 gets the same protection", func(h host) {
		h.WriteUnit("old.service.d/zz-readygate.conf", "# readygate drop-in, format 1\n[Service]\nNotifyAccess=exec\nExecStartPre=+/usr/bin/readygate wait old --unit %n\n")
		h.Must("readygate", "units", "reload") // as the upgrade does
		h.rename("old", "old-2")
		h.reload()
		h.awaitMetric(`hold_enforced{gate="old-2",unit="old.service"} 1`)
		h.refuse("old")
		h.awaitEvent(gate.WaitTimedOut, "old", `gate "old-2"`)
		h.wantReleased("old")
	})
	step("a daemon with another config lets nothing through", func(h host) {
		h.Sh("systemctl stop readygate.socket readygate.service; systemctl mask --runtime readygate.socket; echo 'gates: {}' >/run/trial.yaml")
		h.Must("systemd-run", "--unit=trial", "--service-type=notify", "readygate", "serve", "--config", "/run/trial.yaml")
		h.Sh("systemctl stop grows; rm /run/open/second")
		h.refuse("grows")
		h.Sh("systemctl stop trial; systemctl unmask --runtime readygate.socket; systemctl start readygate.socket readygate.service")
		h.open("second")
		h.AwaitActive("grows")
	})
	step("a hold says whether it is in force", func(h host) {
		h.gate("unsynced", "1s", "holds: [unsynced]")
		h.reload()
		h.awaitMetric(`hold_enforced{gate="unsynced",unit="unsynced.service"} 0`)
		h.wantText(h.Run("readygate", "status", "unsynced").Stdout, "hold: not in force for unsynced.service: it has no drop-in", "holds unsynced.service (not in force)")
		h.Must("readygate", "units", "sync")
		h.awaitMetric(`hold_enforced{gate="unsynced",unit="unsynced.service"} 1`)
		if status := h.Run("readygate", "status").Stdout; strings.Contains(status, "not in force") {
			h.t.Error(status)
		}
		h.refuse("unsynced")
		h.wantText(h.Run("readygate", "units", "remove").Stderr, "unsynced.service was refused and is still down")
		h.awaitMetric(`hold_enforced{gate="unsynced",unit="unsynced.service"} 0`)
	})
	step("sync fails if systemd drops the wait, as 219 does", func(h host) {
		const generator = "/run/systemd/system-generators/drop"
		h.WriteFile(generator, "#!/bin/sh\nmkdir $1/unsynced.service.d\nprintf '[Service]\\nExecStartPre=\\n' >$1/unsynced.service.d/zzz.conf\n", 0o755)
		if r := h.Run("readygate", "units", "sync"); r.Code != 125 || !strings.Contains(r.Stderr, "unsynced.service is not held") {
			h.t.Error(r)
		}
		h.Sh("rm " + generator + "; systemctl daemon-reload")
	})
	step("a wait with no daemon follows an edit too", func(h host) {
		h.Sh("systemctl mask --runtime --now readygate.socket readygate.service")
		start := h.startWaiting("alone")
		h.gate("alone", "5m", "")
		start.Must()
	})
}

func TestWhatCanBeHeld(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.service("member@", forever)
	h.gate("members", "1s", "holds: [member@.service]")
	h.gate("member-b", "1s", "holds: [member@b.service]")
	h.hold("brief", "1s", "")
	h.WriteFile("/etc/readygate/conf.d/settles.yaml", "gates: {settles: {stable_for: 3s, checks: [file: /etc/passwd], holds: [brief]}}", 0o644)
	h.service("watched", forever)
	h.gate("watched", "5m", "holds: [watched]\n    enforce: false")
	h.service("sibling", forever)
	h.service("chosen", forever)
	h.gate("shared", "1s", "holds: [sibling, chosen]")
	h.service("server", "[Unit]\nStartLimitIntervalSec=1h\n[Service]\nExecStart=false\nRestart=always\nRestartSec=10ms")
	h.gate("server", "1s", "holds: [server]")
	h.gate("served", "1s", "provided_by: server")
	h.service("mistyped", "[Service]\nExecStart=etcd --no-such-flag")
	h.gate("mistyped", "1s", "holds: [mistyped]")
	h.gate("behind", "1s", "provided_by: mistyped")
	h.boot()

	h.run("every instance of a template", func(h host) {
		h.awaitMetric(`hold_enforced{gate="members",unit="member@.service"} 1`)
		h.refuse("member@a")
		h.refuse("member@b")
		h.open("members")
		h.AwaitActive("member@a")
		h.wantNotStarted("member@b")
		h.open("member-b")
		h.AwaitActive("member@b")
	})
	h.run("a gate with no timeout has the default", func(h host) {
		h.open("brief")
		h.Must("systemctl", "start", "brief")
	})
	h.run("enforce: false looks once", func(h host) {
		h.Must("systemctl", "start", "watched")
		h.awaitEvent(gate.WouldHold, "watched", "/run/open/watched does not exist")
		h.awaitMetric(`would_hold_total{gate="watched",unit="watched.service"} 1`)
		h.awaitMetric(`hold_enforced{gate="watched",unit="watched.service"} 0`)
		if r := h.Run("readygate", "wait", "watched", "--once"); r.Code != 1 {
			h.t.Errorf("want a real wait: %v", r)
		}
		h.open("watched")
		h.Must("systemctl", "restart", "watched")
		h.awaitMetric(`would_hold_total{gate="watched",unit="watched.service"} 1`)
	})
	h.run("a bypass of a unit lets only that one through", func(h host) {
		h.refuse("sibling")
		h.refuse("chosen")
		h.Must("readygate", "bypass", "chosen.service", "--for", "1h", "--reason", "just this")
		h.AwaitActive("chosen")
		h.awaitMetric(`gate_bypassed{gate="chosen.service"} 1`)
		h.wantText(h.Run("readygate", "status", "--unmet").Stdout, "sibling.service")
		h.wantNotStarted("sibling")
		h.Must("readygate", "bypass", "chosen.service", "--clear")
		if r := h.Run("systemctl", "restart", "chosen"); r.Code == 0 {
			h.t.Errorf("want a failure: %v", r)
		}
	})
	h.run("a provider's own error is the cause, for root alone", func(h host) {
		const own = "flag provided but not defined: -no-such-flag" // which its usage follows
		h.open("mistyped")
		h.Must("systemctl", "start", "mistyped")
		h.awaitOutput("has failed once, last with: "+gate.Secret(own), "readygate", "status", "behind")
		h.wantText(h.Run("readygate", "wait", "behind").Stderr, own)
		if r := h.Run("setpriv", "--reuid=nobody", "readygate", "status", "behind"); strings.Contains(r.Stdout, own) || !strings.Contains(r.Stdout, "has failed once") {
			h.t.Error(r)
		}
	})
	h.run("a cause goes on to the provider", func(h host) {
		cause := func(want string) {
			h.t.Helper()
			h.awaitOutput("/run/open/served does not exist; server.service "+want, "readygate", "status", "served")
			h.wantText(lastLine(strings.TrimSpace(h.Run("readygate", "wait", "served", "--once").Stderr)), want)
		}
		cause("has not been asked to start")
		h.refuse("server")
		cause(`is itself held by gate "server"`)
		h.open("server")
		cause("was released, and has failed 5 times")
		h.awaitMetric(`unit_failures{unit="server.service"} 5`)
	})
}

func TestAnAliasTakesItsTurn(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.service("real", "[Install]\nAlias=nick.service"+forever)
	h.Enable("real.service", "etcd.service")
	h.gate("ready", "5m", "")
	h.WriteFile(configPath, "gates: {etcd: {checks: [etcd: 'http://127.0.0.1:2379'], holds: [nick], one_at_a_time: {until: ready}}}", 0o644)
	h.boot()
	h.Must("systemctl", "start", "nick")
	h.awaitEvent(gate.TurnTaken, "real", "")
	h.open("ready")
	h.awaitEvent(gate.TurnEnded, "real", "")
	h.WriteFile(configPath, "gates: {}", 0o644)
	h.wantText(h.Must("readygate", "history", "nick.service"), `gate "ready" opened`)
}

func TestAForcedSyncIsOnTheRecord(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.Boot()
	h.WriteFile(configPath, "gates: {quorum: {checks: [etcd: 'http://127.0.0.1:2379'], holds: [etcd]}}", 0o644)
	if r := h.Run("readygate", "units", "sync"); r.Code != 2 {
		t.Fatal(r)
	}
	h.Must("readygate", "units", "sync", "--force")
	h.awaitMetric(`hold_enforced{gate="quorum",unit="etcd.service"} 1`)
	h.wantText(h.Must("readygate", "history"), "units sync --force went on in spite of")
}
