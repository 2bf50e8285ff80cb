package config

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"readygate/gate"
	"readygate/probes"
	"readygate/test/fixture"
)

var planeLoader = Loader{Kinds: probes.Kinds(), Derivable: Derivable{
	Programs: []string{"etcd", "kube-apiserver"}, Gates: []gate.Name{"etcd-disk", "etcd", "apiserver", "apiserver-kms", "scheduler", "k3s", "etcd-member"},
}}

const onAMaster = `
cluster: {etcd: etcd, apiserver: apiserver}
gates:
  etcd-disk: {holds: [pod/etcd], checks: [{file: /data, from: etcd.yaml --data-dir}]}
  etcd: {stable_for: 3s, holds: [pod/kube-apiserver], checks: [etcd: "http://a:1"], one_at_a_time: apiserver}
  apiserver: {needs: [etcd], checks: [file: /ready]}
  apiserver-kms: {absent: no KMS, holds: [pod/kube-apiserver]}
  etcd-member: {absent: cannot tell, provided_by: pod/etcd}
  scheduler: {absent: no scheduler}
`

func merge(t *testing.T, text, derived string) *Config {
	t.Helper()
	config, err := planeLoader.Parse("c.yaml", []byte(text))
	must(t, err)
	var document yaml.Node
	must(t, yaml.Unmarshal([]byte(derived), &document))
	return planeLoader.Merge(config, Derived{Config: document.Content[0]})
}

// outline writes what is set in a gate.
func outline(config *Config, name gate.Name) string {
	i := slices.IndexFunc(config.Gates, func(g gate.Gate) bool { return g.Name == name })
	if i < 0 {
		return "none"
	}
	g := config.Gates[i]
	var parts []string
	for _, check := range g.Checks {
		parts = append(parts, string(check.ID))
	}
	for _, field := range []string{"Needs", "Holds", "Timeout", "StableFor", "Observe", "Absent"} {
		if v := reflect.ValueOf(g).FieldByName(field); !v.IsZero() {
			parts = append(parts, fmt.Sprintf("%s=%v", field, v))
		}
	}
	if g.Turn != nil {
		parts = append(parts, "turn")
	}
	return strings.Join(parts, " ")
}

func TestTheConfigAdjustsDerivedGates(t *testing.T) {
	for _, c := range []struct {
		own  string
		name gate.Name
		want string
	}{
		{"{}", "etcd-disk", "file:/data Holds=[pod/etcd]"},
		{"{}", "apiserver-kms", "Absent=no KMS"},
		{"{}", "k3s", "none"},
		{"{etcd-disk: {timeout: 30m, checks: [file: /luks, file: /data], holds: a}}", "etcd-disk", "file:/data file:/luks file:/data#2 Holds=[pod/etcd a.service] Timeout=30m0s"},
		{"{etcd: {stable_for: 0, enforce: false, one_at_a_time: false}}", "etcd", "etcd:http://a:1 Holds=[pod/kube-apiserver] Observe=true"},
		{"{etcd: {timeout: 2s}}", "etcd", "etcd:http://a:1 Holds=[pod/kube-apiserver] Timeout=2s turn"},
		{"{backup: {needs: etcd, holds: b}}", "backup", "Needs=[etcd] Holds=[b.service]"},
		{"{backup: {needs: etcd-2}}", "etcd-2", "Absent=no program that this gate is for is configured on this node yet"},
		// Its program is there, so the added check holds it.
		{"{apiserver-kms: {checks: [file: /hsm]}}", "apiserver-kms", "file:/hsm Holds=[pod/kube-apiserver]"},
		{"{etcd-member: {checks: [file: /up]}}", "etcd-member", "file:/up"},
		{"{apiserver-kms: {timeout: 1m}}", "apiserver-kms", "Timeout=1m0s Absent=no KMS"},
		// An added check alone does not say that a scheduler runs.
		{"{scheduler: {checks: [file: /a], holds: a}}", "scheduler", "file:/a Holds=[a.service] Absent=no scheduler"},
		{"{k3s: {checks: [file: /a]}}", "k3s", "file:/a"},
		// With the derived need, this would be a cycle.
		{"{etcd: {needs: apiserver}}", "apiserver", "file:/ready"},
		// With two etcd checks, the lock has no one connection.
		{"{etcd: {checks: [etcd: 'http://b:1']}}", "etcd", "etcd:http://a:1 etcd:http://b:1 Holds=[pod/kube-apiserver] StableFor=3s"},
	} {
		config := merge(t, "control_plane: all\ngates: "+c.own, onAMaster)
		if got := outline(config, c.name); got != c.want {
			t.Errorf("%s gives %s: %s, want %s", c.own, c.name, got, c.want)
		}
		if again := planeLoader.Merge(config, Derived{}); !again.Equal(merge(t, "control_plane: all\ngates: "+c.own, "{}")) {
			t.Errorf("%s: a merge leaves something behind for the next", c.own)
		}
	}
}

func TestTheLongFormOfControlPlane(t *testing.T) {
	config := merge(t, `
control_plane: {programs: [etcd], enforce: false, etcd_prefix: /registry/, without: [apiserver-kms, /a//b]}
cluster: {etcd: own, masters: [m1]}
gates:
  etcd-disk: {enforce: true}
  own: {checks: [etcd: a, etcd: {endpoints: b, prefix: /other/}]}`, onAMaster)
	want := ControlPlane{[]string{"etcd"}, true, "/registry/", []string{"apiserver-kms", "/a/b"}, gate.Position{File: "c.yaml", Line: 2}}
	if !reflect.DeepEqual(*config.ControlPlane, want) {
		t.Errorf("got %+v", config.ControlPlane)
	}
	disk, own := config.Gates[0], config.Gates[len(config.Gates)-1]
	if disk.Observe || !config.Gates[1].Observe || own.Observe || disk.Checks[0].From != "etcd.yaml --data-dir" {
		t.Errorf("got %+v", config.Gates)
	}
	for i, prefix := range []string{"/registry/", "/other/"} {
		if got := reflect.ValueOf(own.Checks[i].Probe).Elem().FieldByName("Prefix").String(); got != prefix {
			t.Errorf("got the prefix %s, want %s", got, prefix)
		}
	}
	if config.Cluster.Etcd != "own" || merge(t, "control_plane: all", onAMaster).Cluster.APIServer != "apiserver" {
		t.Error("want the config's cluster, and without it the derived one")
	}
}

func TestFaultsOfControlPlane(t *testing.T) {
	for text, want := range map[string]string{
		"control_plane:":                                       `it has no value; want "all"`,
		"control_plane: true":                                  `unknown program "true"; want all, etcd or kube-apiserver`,
		"control_plane: [etdc]":                                `did you mean "etcd"?`,
		"control_plane: [all, etcd]":                           `"all" goes with no other`,
		"control_plane: {enforec: false}":                      `did you mean "enforce"?`,
		"control_plane: {without: etcd-dsik}":                  `did you mean "etcd-disk"?`,
		"control_plane: {without: pki/ca.crt}":                 "not an absolute path",
		"control_plane: all\n---\ncontrol_plane: all":          "given twice",
		"control_plane: all\ngates: {a: {needs: etdc}}":        `did you mean "etcd"?`,
		"control_plane: all\ngates: {etcd-dsik: {timeout: 9}}": "nothing could close it",
		"control_plane: all\ngates: {etcd: {stable_for: 1h}}":  "must be shorter than timeout",
		"control_plane: all\ngates: {etcd: {absent: x}}":       `unknown key "absent"`,
		"control_plane: all\ngates: {a: {checks: [fails: x]}}": `unknown kind of check "fails"`,
		"gates: {a: {needs: etcd}}":                            `unknown gate "etcd"`,
	} {
		if _, err := planeLoader.Parse("c.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}

func TestAFaultyDerivedGateIsANote(t *testing.T) {
	config := merge(t, "control_plane: all", `gates:
  etcd-disk: {holds: pod/etcd, checks: [file: relative, file: /data]}
  etcd: {holds: pod/kube-apiserver, needs: nowhere, checks: [etcd: "ftp://a", {file: /a, advisory: true}]}`)
	if got := outline(config, "etcd-disk"); got != "file:/data Holds=[pod/etcd]" {
		t.Errorf("the sound check must stay, got %s", got)
	}
	if got := outline(config, "etcd"); !strings.HasPrefix(got, "file:/a Absent=cannot tell") {
		t.Errorf("a gate that lost its one binding check must neither pass nor hold, got %s", got)
	}
	if len(config.Notes) != 2 || config.Notes[0].Kind != gate.CannotTell || !strings.Contains(config.Notes[0].Text, `"relative" is not an absolute path`) {
		t.Errorf("got the notes %v", config.Notes)
	}
}

func TestNoDerivedGatePassesBeforeTheNodeIsRead(t *testing.T) {
	config, err := planeLoader.Parse("c.yaml", []byte("control_plane: all\ngates: {apiserver: {checks: [file: /]}}"))
	must(t, err)
	for _, name := range planeLoader.Derivable.Gates {
		if got := outline(config, name); !strings.Contains(got, "Absent=") {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestOtherUsersLearnNoPrivateVariable(t *testing.T) {
	env := write(t, fixture.Dir(t), "env", "NAME=etcd\nTOKEN='T0 p'")
	must(t, os.Chmod(env, 0o600))
	config := parse(t, "env_files: "+env+"\n"+withChecks("file: /run/${NAME}/${TOKEN}"))
	restored, err := loader.Restore(config.Sources)
	must(t, err)
	for _, config := range []*Config{config, restored} {
		check := config.Gates[0].Checks[0]
		if check.ID != "file:/run/${NAME}/${TOKEN}" {
			t.Errorf("got %s", check.ID)
		}
		for said, want := range map[string]string{
			"T0 p, http://a/T0%20p": "${TOKEN}, http://a/${TOKEN}",
			"run: rm /etcd-data":    gate.Secret("run: rm /etcd-data"), // which root can still run
			"refused":               "refused",
		} {
			if got := check.Redact(said); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
	}
}
