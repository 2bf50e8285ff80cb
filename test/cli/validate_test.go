package cli

import (
	"strings"
	"testing"
)

type finding struct {
	File            string
	Line            int
	Message, Advice string
}

type scriptReport struct {
	Changed                 bool
	Changes                 []struct{ Action, Path, Unit string }
	Errors, Warnings, Notes []finding
}

const firstDropIn = `# readygate drop-in, format 1
# Written by "readygate units sync", which overwrites any edit.

[Unit]
Wants=readygate.socket
After=readygate.socket
# The default dependencies, spelled out so that no target waits for this unit.
DefaultDependencies=no
Requires=sysinit.target
After=sysinit.target basic.target
Conflicts=shutdown.target
Before=shutdown.target

[Service]
# Lets the wait show its cause and extend the start timeout.
NotifyAccess=exec
ExecStartPre=+/usr/bin/readygate wait keys --unit %n
`

func TestReportsForScripts(t *testing.T) {
	const live, held = "image/etc/readygate/config.yaml", "gates: {keys: {checks: [file: /pki/key], holds: [etcd]}}"
	together(t, map[string]func(*testing.T){
		"changed": func(t *testing.T) {
			h := newImage(t, held)
			wantChange := func(action string, args ...string) {
				t.Helper()
				got := decode[scriptReport](h.run(append(args, "--json")...).exits(0))
				if !got.Changed || len(got.Changes) != 1 || got.Changes[0].Action != action || got.Changes[0].Unit != "etcd.service" {
					t.Fatalf("%q: got %+v, want it to %s etcd's drop-in", args, got, action)
				}
			}
			wantChange("create", "validate")
			wantChange("create", "units", "sync", "--dry-run")
			wantChange("create", "units", "sync")
			const nothing = `{"changed":false,"changes":[],"errors":[],"warnings":[],"notes":[]}` + "\n"
			h.run("units", "sync", "--json").exits(0).printsOnly(nothing)
			h.run("validate", "--json").exits(0).printsOnly(nothing)
			wantChange("remove", "units", "remove")
		},
		"errors": func(t *testing.T) {
			for config, want := range map[string]string{
				"gates:\n  g: {checks: [etcd: 'http://127.0.0.1:2379'], holds: [etcd]}": "deadlock: etcd.service",
				"gates:\n  g: {checks: [file: /x], hodls: [etcd]}":                      `did you mean "holds"?`,
			} {
				h := newImage(t, config)
				for _, args := range [][]string{{"validate", "--json"}, {"units", "sync", "--json"}} {
					got := decode[scriptReport](h.run(args...).exits(2).says(want))
					if got.Changed || len(got.Errors) != 1 || !strings.HasSuffix(got.Errors[0].File, live) || got.Errors[0].Line != 2 || !strings.Contains(got.Errors[0].Message, want) {
						t.Errorf("%q: got %+v, want only %q at line 2", args, got, want)
					}
				}
			}
		},
		"a copy has no drift": func(t *testing.T) {
			h := newImage(t, held)
			h.run("units", "sync").exits(0)
			h.write("copy", held)
			equal(t, "changed", decode[scriptReport](h.run("validate", "--strict", "--json", "copy").exits(0)).Changed, false)
			h.write("copy", "gates: {keys: {checks: [file: /pki/key]}}")
			equal(t, "changed", decode[scriptReport](h.run("validate", "--strict", "--json", "copy").exits(0)).Changed, true)
			h.write(live, h.read("copy"))
			h.run("validate", "--strict", live).exits(2).says("is stale")
		},
		"the first release's drop-in": func(t *testing.T) {
			const path = "image/etc/systemd/system/etcd.service.d/zz-readygate.conf"
			h := newImage(t, held)
			h.write(path, firstDropIn)
			h.run("validate", "--strict").exits(2).says("has drifted")
		},
		"the summary": func(t *testing.T) {
			h := newImage(t, strings.Replace(held, "holds", "enforce: false, provided_by: keys, holds", 1))
			h.run("validate").exits(0).prints("only observes etcd.service; provided by keys.service")
		},
		"pods": func(t *testing.T) {
			h := newImage(t, strings.Replace(held, "[etcd]", "[pod/etcd]", 1))
			h.run("validate").exits(0).says("warning: units sync would fail: cannot hold pods")
			h.writeMode("image/usr/bin/containerd", "NRI_PLUGIN_SOCKET containerd/containerd/v2/", 0o755)
			equal(t, "changed", decode[scriptReport](h.run("validate", "--json").exits(0).says("pods are not held")).Changed, true)
			h.run("units", "sync").exits(0)
			equal(t, "changed", decode[scriptReport](h.run("validate", "--json", "--strict").exits(0)).Changed, false)
		},
		"user-data on an image with no config": func(t *testing.T) {
			h := newImage(t, "")
			h.remove(live)
			userData := "#cloud-config\nwrite_files:\n- path: /etc/readygate/config.yaml\n  content: |\n    " + held + "\n"
			h.write("user-data", userData)
			h.run("validate", "--strict", "user-data").exits(0).prints("holds etcd.service", "valid: 1 gate(s)")
			h.write("user-data", "---\n"+userData)
			h.run("validate", "--strict", "user-data").exits(2).says("cloud-init ignores this user-data")
			h.write("user-data", strings.Replace(userData, "holds", "hodls", 1))
			h.run("validate", "user-data").exits(2).says("user-data:5: ", `did you mean "holds"?`)
		},
	})
}
