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
		if g.Name != gate.Adhoc || got.ID != want.ID || "gate-"+got.Fingerprint != want.Fingerprint {
			t.Errorf("%v gives %s %+v, want %s %+v", flag, got.ID, got.Probe, want.ID, want.Probe)
		}
	}
}

// The history and the metrics outlive an upgrade. These values are what commit ac2d5aa computes.
func TestOneOffsKeepTheReleasesIDsAndFingerprints(t *testing.T) {
	for _, c := range []struct{ kind, value, id, fingerprint string }{
		{"file", "/run/done", "file:/run/done", "03f2e0a58fe76981342ef93dedd83443"},
		{"cert", "{path: /a, names: [a, b], min_validity: 30d}", "cert:/a", "a271227dde422b382d8bd55006936194"},
		{"keypair", "{public: [/a, /b], private: /c}", "keypair:/a,/b", "cad5b50bdc8eb56ca4376a2218d7d0d5"},
		{"kubeconfig", "/a", "kubeconfig:/a", "85954542ca26991cbfe948acc00fb536"},
		{"mount", "{path: /a, min_free: 10%}", "mount:/a", "e8697dca957946de91d2f60e5536be5e"},
		{"clock", "true", "clock:synchronized", "7ca23461e1a150b58e8dc0076094a0bd"},
		{"clock", "{after: 2026-01-01}", "clock:after-2026-01-01", "8cfbde4ae32f794ead44667b52a1b552"},
		{"command", "test -e /a", "command:test-c41888", "460711738780a9aad8b8110f6b295fbc"},
		{"command", "[test, -e, /a]", "command:test-360ddc", "a0398868eef320a8c7ec6c195387cd5f"},
		{"hostname", "master-*", "hostname:master-*", "940bc3c96d6c9dc8a70c6ba27826a630"},
		{"address", "{interface: eth0}", "address:eth0", "a2de303135545c624334a2d44fa7652d"},
		{"route", "default", "route:default", "0babc3a2ae8cd05e36c12e183f00b9ae"},
		{"route", "{}", "route:default", "2827da052e5cf0598d9f7642c525b026"},
		{"dns", "a.example", "dns:a.example", "2f196447c75410ba1f66e8524e536c4d"},
		{"unit", "etcd", "unit:etcd.service", "4830b1a6c1cf6d4f53a0919ad3806e37"},
		{"tcp", "{address: 'a:1', free: true}", "tcp:a:1", "0c90f7db856292c5b3df67db84a42e05"},
		{"unix", "/a", "unix:/a", "d96ae23aebc1afdde21f2823b70d67cc"},
		{"cri", "{}", "cri:/run/containerd/containerd.sock", "e0ca0aec418e17038b816faab13cb972"},
		{"cri", "/a", "cri:/a", "662df918125b98ea2e225da778f7fae3"},
		{"http", "{url: 'https://a', ca: /b, status: 200, headers: {B: 2, A: 1}}", "http:https://a", "f58bf43a9d93a2a3efe1d1bd4003594f"},
		{"apiserver", "{url: 'https://a', ca: /b, token_file: /c, paths: readyz}", "apiserver:https://a", "a93266773369b73996da7b381281befb"},
		{"apiserver", "{kubeconfig: /a}", "apiserver:/a", "6a67b41f5f75b5b208e76465ff676f75"},
		{"etcd", "{endpoints: ['https://a:1', 'https://b:1'], require: all, ca: /c, write: true}", "etcd:https://a:1,https://b:1", "9696fa15c921cd05858bde071e9f6dca"},
		{"etcd_data", "{path: /a, user: etcd}", "etcd_data:/a", "f6965fc47383085f6ebd8a30928e6cd8"},
	} {
		g, err := loader.OneOff(gate.Adhoc, []Flag{{gate.Kind(c.kind), c.value}})
		must(t, err)
		if got := g.Checks[0]; string(got.ID) != c.id || got.Fingerprint != c.fingerprint {
			t.Errorf("--%s %q gives %s %s, want %s %s", c.kind, c.value, got.ID, got.Fingerprint, c.id, c.fingerprint)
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
