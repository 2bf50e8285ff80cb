package pod

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"readygate/gate"
	"readygate/test/fixture"
	"readygate/units/containerd"
	"readygate/units/dropin"
)

const link = "/opt/nri/plugins/" + PluginName

var holdsEtcd = []gate.Gate{{Holds: []gate.Unit{"kubelet.service", etcd}}, {Holds: []gate.Unit{etcd}}}

func image(t *testing.T) Options {
	return Options{
		Options: dropin.Options{Root: t.TempDir(), Binary: "/usr/bin/readygate"},
		Runtime: containerd.Runtime{PluginDir: filepath.Dir(link)}, RuntimeDir: "/run/readygate",
	}
}

func wantChanges(t *testing.T, gates []gate.Gate, opts Options, want ...string) {
	t.Helper()
	changes, err := Plan(gates, opts)
	fixture.Must(t, err)
	fixture.Must(t, Apply(changes))
	var got []string
	for _, c := range changes {
		got = append(got, string(c.Action)+" "+strings.TrimPrefix(c.Path, opts.Root))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestTheFilesFollowTheConfig(t *testing.T) {
	opts := image(t)
	wantChanges(t, nil, opts)
	wantChanges(t, holdsEtcd, opts, "create "+HoldsFile, "create "+link)
	wantChanges(t, holdsEtcd, opts)
	h, err := ReadHolds(opts.Root)
	if target, _ := os.Readlink(opts.Root + link); err != nil || !slices.Equal(h.Pods, []gate.Unit{etcd}) || target != opts.Binary {
		t.Fatalf("got %+v, %v and a link to %q", h, err, target)
	}

	fixture.WriteFile(t, opts.Root+HoldsFile, "{", 0o644)
	wantChanges(t, holdsEtcd, opts, "update "+HoldsFile)

	opts.Runtime.PluginDir = "/p"
	wantChanges(t, holdsEtcd, opts, "update "+HoldsFile, "create /p/"+PluginName, "remove "+link)

	// The link is found though containerd and its config are gone.
	opts.Runtime.PluginDir = filepath.Dir(link)
	wantChanges(t, nil, opts, "remove "+HoldsFile, "remove /p/"+PluginName)
}

func TestAForeignPluginIsNeverTouched(t *testing.T) {
	opts := image(t)
	fixture.WriteFile(t, opts.Root+link, "theirs", 0o755)
	if _, err := Plan(holdsEtcd, opts); !errors.Is(err, dropin.ErrCannotHold) {
		t.Errorf("got %v, want a refusal", err)
	}
	wantChanges(t, nil, opts)
}
