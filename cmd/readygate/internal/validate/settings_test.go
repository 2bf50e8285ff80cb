package validate_test

import (
	"testing"

	"readygate/cmd/readygate/internal/validate"
	"readygate/test/tree"
)

// test/systemd shows on a real systemd what these settings do.
func TestSettingsThatDefeatAHold(t *testing.T) {
	const held = "g: {timeout: 5m, checks: [{file: /pki/a.key}], holds: [app]}"
	socket := func(lines ...string) tree.Files {
		return tree.Merge(app(lines...), tree.Files{"app.socket": "[Socket]\nListenStream=80"})
	}
	testTraps(t, validate.Warning, []trap{
		{name: "RefuseManualStart", node: app("[Unit]", "RefuseManualStart=yes"), gates: held, from: "5m", to: "never", want: "refuses the late start"},
		{name: "JobTimeoutSec", node: app("[Unit]", "JobTimeoutSec=2min"), gates: held, from: "2min", to: "6min", want: "job after 2m"},
		{name: "JobRunningTimeoutSec", node: app("[Unit]", "JobRunningTimeoutSec=30"), gates: held, from: "=30", to: "=infinity", want: "job after 30s"},
		{name: "a socket and a start limit", node: socket("[Unit]", "StartLimitIntervalSec=1h"), gates: held, from: "1h", to: "0", want: "close the socket"},
		{name: "a socket and a failure marker", node: socket(), gates: holding("app", "{file: {path: /a, fail_if_exists: /b}}"), from: ", fail_if_exists: /b", to: "", want: "close the socket"},
		{name: "a hidden config", node: app("TemporaryFileSystem=/etc:ro", "BindReadOnlyPaths=/etc/ssl"), gates: held, from: "/etc/ssl", to: "/etc/readygate", want: "hides /etc/readygate"},
		{name: "a hidden socket", node: app("TemporaryFileSystem=/srv /run/"), gates: held, from: "/run/", to: "/run/ready", want: "reaches no daemon"},
		{name: "a hidden binary", node: tree.Merge(app("TemporaryFileSystem=/opt"), tree.Files{"/opt/bin/readygate": ""}), gates: held, from: "/opt/bin", to: "/usr/bin", want: "cannot start"},
		{name: "a hidden file", node: app("TemporaryFileSystem=/pki", "BindPaths=/other:/pki/a.key"), gates: held, from: "/other:", to: "", want: "hides /pki/a.key"},
		{name: "docker run -d", node: app("ExecStartPre=/usr/bin/docker run --name app -d example/app"), gates: held, from: " -d ", to: " --rm ", want: "therefore not held"},
		{name: "podman start", node: app(`ExecStartPre=/bin/sh -c "podman start app"`), gates: held, from: "podman start", to: "podman pull", want: "therefore not held"},
		{name: "compose up", node: app("ExecStartPre=/usr/bin/docker compose up --detach"), gates: held, from: "ExecStartPre", to: "ExecStartPost", want: "therefore not held"},
	})
}

func TestAWaitMayNameAUnit(t *testing.T) {
	waits := func(name string) tree.Files {
		return tree.Merge(db(), app("ExecStartPre=/usr/bin/readygate wait --timeout 1m "+name))
	}
	testTraps(t, validate.Error, []trap{
		{name: "its gates", node: waits("db.service"), gates: holding("db", "{unit: app}"), from: "{unit: app}", to: "{file: /x}", want: `app.service waits for gate "g"`},
	})
	testTraps(t, validate.Warning, []trap{
		{name: "no gate holds it", node: waits("other.service"), gates: holding("db", "{file: /x}"), from: "other", to: "db", want: "will exit 2"},
		{name: "a hold by hand", node: app("ExecStartPre=-/usr/bin/readygate wait --hold %n", "NotifyAccess=exec"), gates: noGates, from: "=-", to: "=+", want: `remove the "-"`},
	})
}
