package probes

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"readygate/gate"
	"readygate/gate/config"
	"readygate/probes/watch"
	"readygate/test/fixture"
	"readygate/test/probetest"
)

// parseLocal reads one check as a config has it, such as "file: /run/done".
func parseLocal(check string) (gate.Check, error) {
	parsed, err := config.Loader{Kinds: Kinds()}.Parse("config.yaml", []byte("gates:\n  g:\n    checks:\n      - "+check+"\n"))
	if err != nil {
		return gate.Check{}, err
	}
	return parsed.Gates[0].Checks[0], nil
}

func localProbe(t *testing.T, check string) gate.Probe {
	t.Helper()
	parsed, err := parseLocal(check)
	fixture.Must(t, err)
	if closer, ok := parsed.Probe.(io.Closer); ok {
		t.Cleanup(func() { _ = closer.Close() })
	}
	return parsed.Probe
}

// A localStep is a shell script, a check to run after it, and that check's
// cause. In the last two, @ stands for the directory that the script runs in.
type localStep struct{ script, check, cause string }

func playLocal(t *testing.T, dir string, steps []localStep) {
	t.Helper()
	for _, step := range steps {
		if step.script != "" {
			probetest.Sh(t, dir, step.script)
		}
		t.Run(step.check, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), fixture.Patience)
			defer cancel()
			probe := localProbe(t, strings.ReplaceAll(step.check, "@", dir))
			probetest.Want(t, probe.Check(ctx), strings.ReplaceAll(step.cause, "@", dir))
		})
	}
}

// passesOnEvent wants a failing check to pass after script, with only its hints to run it.
func passesOnEvent(t *testing.T, dir, check, script string) {
	t.Helper()
	probe := localProbe(t, strings.ReplaceAll(check, "@", dir))
	hub, woken := watch.New(), make(chan struct{}, 1)
	defer hub.Close()
	hub.Watch(gate.TraitsOf(probe).Hints, func() {
		select {
		case woken <- struct{}{}:
		default:
		}
	})
	err := probe.Check(t.Context())
	if err == nil {
		t.Fatalf("%s passes too early", check)
	}
	probetest.Sh(t, dir, script)
	fixture.Eventually(t, func() error {
		select {
		case <-woken:
			err = probe.Check(t.Context())
		default:
		}
		if err != nil {
			return fmt.Errorf("%s, after %s: %w", check, script, err)
		}
		return nil
	})
}

func TestLocalKindsRefuseBadOptions(t *testing.T) {
	for check, want := range map[string]string{
		"file: {owner: etcd}":                          "path is required",
		"file: '/a/[b'":                                "not a valid glob",
		"file: /a/**/b":                                "** is not supported",
		"file: {path: /a, at_least: 2}":                "at_least needs a glob",
		"file: {path: /a*, at_least: 0}":               "want 1 to 10000",
		"file: {path: /a, owner: 'a:b', group: c}":     "already names the group",
		"file: {path: /a, owner: '-x'}":                "not a user's or group's name",
		"file: {path: /a, owner: 4294967295}":          "too large",
		"file: {path: /a, mode: 644, max_mode: 600}":   "can never be within",
		"file: {path: /a, absent: true, owner: a}":     "absent cannot go with",
		"file: {path: /a, sha256: abc}":                "64 hex digits",
		"file: {path: /a, type: fifo, contains: a}":    "need a regular file",
		"file: {path: /a, repair: true}":               "needs something to set",
		"file: {path: /a, fail_if_exists: /a}":         "could never pass",
		"cert: /pki/*.crt":                             "not a glob",
		"cert: {path: /a, names: 'master:6443'}":       "leave out any scheme",
		"file: {path: /a, matches: '(a'}":              "not a valid regular expression: missing closing )",
		"cert: {path: /a, usage: peer}":                "want server or client",
		"keypair: /a":                                  "private is required",
		"kubeconfig: {min_validity: 1d}":               "path is required",
		"etcd_data: /var/lib/etcd/member":              "want the directory above it",
		"route: gateway":                               "is not default, a CIDR or an IP address",
		"route: 0.0.0.0":                               "write 0.0.0.0/0",
		"cri: 'tcp://localhost:1'":                     "not an absolute path or a unix:// URL",
		"mount: {path: /a, min_free: 120%}":            "not a percentage",
		"mount: {path: /a, min_free: 10}":              "write 10% or 10GiB",
		"mount: {path: /a, uuid: /dev/sda}":            "not a file system's UUID",
		"address: 10.0.0.256":                          "not an IP address or a CIDR",
		"address: 0.0.0.0":                             "write 0.0.0.0/0",
		"address: {ip: 'fe80::1%a', interface: b}":     "another interface",
		"dns: 10.0.0.1":                                "nothing to resolve",
		"dns: https://master-0":                        "not a DNS name",
		"dns: {name: a, server: ns.example.com}":       "not an IP address with an optional port",
		"dns: {name: a, addresses: b}":                 "not an IP address",
		"hostname: master-0.*":                         "write master-0[.]* for the glob or ^master-0.* for the other",
		"hostname: 'master-{0,1}'":                     "a shell's braces",
		"hostname: 'a)|(b'":                            "not a valid regular expression",
		"hostname: 'a, b'":                             "can match no host's name",
		"clock: false":                                 "could never fail",
		"clock: 2026-01-31":                            "{after: DATE}",
		"clock: {after: 31/01/2026}":                   "not a date",
		"command: {user: etcd}":                        "needs something to run",
		"command: {run: 'true', user: 'etcd:etcd:no'}": "not a user's or group's name",
	} {
		t.Run(check, func(t *testing.T) {
			_, err := parseLocal(check)
			probetest.Want(t, err, "config.yaml:4…"+want+"…")
		})
	}
}
