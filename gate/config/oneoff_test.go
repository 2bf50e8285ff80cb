package config

import (
	"strings"
	"testing"

	"readygate/gate"
)

func TestAFlagMeansWhatTheYAMLDoes(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	for flag, yaml := range map[Flag]string{
		{"file", "/run/done"}:    "/run/done",
		{"file", "./a: b #c"}:    "'" + dir + "/a: b #c'",
		{"file", "[ab].key"}:     "'" + dir + "/[ab].key'",
		{"file", "null"}:         dir + "/null",
		{"file", "/${HOSTNAME}"}: "/$${HOSTNAME}",
		{"file", " {path: a, contains: ${X}, mode: 600, id: x, interval: 1s, timeout: 2s}"}: "{path: " + dir + "/a, contains: $${X}, mode: 600, id: x, interval: 1s, timeout: 2s}",
		{"tcp", "[::1]:80"}:                  "'[::1]:80'",
		{"etcd", "[::1]:2379,[::2]:2379"}:    "['[::1]:2379', '[::2]:2379']",
		{"etcd", "[a:2379, b:2379]"}:         "a:2379,b:2379",
		{"http", "http://a/?b=c#d"}:          "'http://a/?b=c#d'",
		{"command", "[test, -e, /a]"}:        "[test, -e, /a]",
		{"command", "[ -e /a ]"}:             "'[ -e /a ]'",
		{"command", "[ $A ]"}:                "'[ $A ]'",
		{"command", "[[ a = b,c ]] && true"}: "'[[ a = b,c ]] && true'",
		{"command", "! test -e /a"}:          "'! test -e /a'",
		{"clock", "synchronized"}:            "true",
	} {
		g, err := loader.OneOff(gate.Adhoc, []Flag{flag})
		if err != nil {
			t.Errorf("%v: %v", flag, err)
			continue
		}
		got, want := g.Checks[0], parseCheck(t, string(flag.Kind)+": "+yaml)
		if g.Name != gate.Adhoc || got.ID != want.ID || got.Fingerprint != want.Fingerprint {
			t.Errorf("%v gives %s %+v, want %s %+v", flag, got.ID, got.Probe, want.ID, want.Probe)
		}
	}
}

func TestOneOffErrors(t *testing.T) {
	for value, want := range map[string]string{
		"":                           "--file: path is empty",
		"~/a":                        `--file: path: "~/a": "~" is not expanded`,
		"{path: /a, onwer: x}":       `--file: unknown option "onwer"; did you mean "owner"?`,
		"{path: /a":                  "--file: invalid YAML",
		"{path: /a}\n---\n{}":        "--file: want one value",
		"{path: /a, advisory: true}": "nothing could hold this wait",
	} {
		if _, err := loader.OneOff(gate.Adhoc, []Flag{{"file", value}}); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q gives %v, want %s", value, err, want)
		}
	}
	if _, err := loader.OneOff("a b", []Flag{{"file", "/a"}}); err == nil || !strings.HasPrefix(err.Error(), "--name: ") {
		t.Errorf("a bad name gives %v", err)
	}
}
