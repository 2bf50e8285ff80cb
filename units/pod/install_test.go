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
	"readygate/units/dropin"
)

const link = "/opt/nri/plugins/" + PluginName

var holdsEtcd = []gate.Gate{{Holds: []gate.Unit{"kubelet.service", etcd}}, {Holds: []gate.Unit{etcd}}}

// image returns options for a tree with what passes for containerd 2.
func image(t *testing.T) Options {
	root := t.TempDir()
	fixture.WriteFile(t, filepath.Join(root, "usr/bin/containerd"), "containerd/containerd/v2/ NRI_PLUGIN_SOCKET", 0o755)
	return Options{Options: dropin.Options{Root: root, Binary: "/usr/bin/readygate"}, RuntimeDir: "/run/readygate"}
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

	fixture.WriteFile(t, opts.Root+"/etc/containerd/config.toml", "[plugins.'io.containerd.nri.v1.nri']\nplugin_path = '/p'", 0o644)
	wantChanges(t, holdsEtcd, opts, "update "+HoldsFile, "create /p/"+PluginName, "remove "+link)

	// Removal needs no containerd.
	fixture.Must(t, errors.Join(os.RemoveAll(opts.Root+"/etc/containerd"), os.RemoveAll(opts.Root+"/usr")))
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
