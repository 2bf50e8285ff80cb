package install

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"readygate/gate"
	"readygate/test/fixture"
	"readygate/units/pod"
)

const (
	etcd        gate.Unit = "pod/etcd"
	link, spare           = "/opt/nri/plugins/" + pod.PluginName, "/opt/nri/plugins/" + pod.SparePluginName
)

var holdsEtcd = []gate.Gate{{Holds: []gate.Unit{etcd}}, {Holds: []gate.Unit{etcd}}}

func image(t *testing.T) Options {
	return Options{Root: t.TempDir(), Binary: "/usr/bin/readygate", Pods: &pod.Holds{Link: link}}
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
	wantChanges(t, holdsEtcd, opts, "create "+pod.HoldsFile, "create "+link, "create "+spare)
	wantChanges(t, holdsEtcd, opts)
	h, err := pod.ReadHolds(opts.Root)
	if target, _ := os.Readlink(opts.Root + link); err != nil || !slices.Equal(h.Pods, []gate.Unit{etcd}) || target != opts.Binary {
		t.Fatalf("got %+v, %v and a link to %q", h, err, target)
	}

	fixture.WriteFile(t, opts.Root+pod.HoldsFile, "{", 0o644)
	wantChanges(t, holdsEtcd, opts, "update "+pod.HoldsFile)

	opts.Pods.Link = "/p/" + pod.PluginName
	wantChanges(t, holdsEtcd, opts, "update "+pod.HoldsFile, "remove "+link, "remove "+spare, "create /p/"+pod.PluginName, "create /p/"+pod.SparePluginName)

	// The link is found though containerd and its config are gone.
	opts.Pods.Link = link
	wantChanges(t, nil, opts, "remove "+pod.HoldsFile, "remove /p/"+pod.PluginName, "remove /p/"+pod.SparePluginName)
}

func TestAForeignPluginIsNeverTouched(t *testing.T) {
	opts := image(t)
	fixture.WriteFile(t, opts.Root+link, "theirs", 0o755)
	if _, err := Plan(holdsEtcd, opts); !errors.Is(err, ErrCannotHold) {
		t.Errorf("got %v, want a refusal", err)
	}
	wantChanges(t, nil, opts)
}

func TestAnUpgradeRewritesWhatEarlierReleasesInstalled(t *testing.T) {
	opts := image(t)
	opts.Binary, opts.Flags = "/opt/my $bin/100%/readygate", []string{"--config", `/a "b"/$c%n.yaml`}
	gates := []gate.Gate{{Holds: []gate.Unit{"a.service", "b@.service", "masked.service", etcd}}}
	changes, err := Plan(gates, opts)
	fixture.Must(t, errors.Join(err, Apply(changes), os.Remove(opts.Root+spare)))
	const program, flags = `"+/opt/my $bin/100%%/readygate"`, ` --config "/a \"b\"/$$c%%n.yaml"`
	const first = "# readygate drop-in, format 1\n[Service]\nExecStartPre=" + program + " wait disk certs --unit %n" + flags + "\n"
	const dir = "/etc/systemd/system/"
	for path, text := range map[string]string{
		"a.service.d/" + FileName:      first,
		"masked.service.d/" + FileName: first,
		"b@.service.d/" + FileName:     "# readygate drop-in, format 2\n[Service]\nExecStartPre=" + program + " wait --hold %n" + flags + "\n",
		"a.service.d/mine.conf":        "[Service]\nExecStartPre=/usr/bin/udevadm wait --unit /dev/sda\n",
	} {
		fixture.WriteFile(t, opts.Root+dir+path, text, 0o644)
	}
	fixture.Must(t, os.Symlink("/dev/null", opts.Root+dir+"masked.service"))

	for _, want := range []int{4, 0} {
		changes, err = PlanUpgrade(opts.Root)
		if fixture.Must(t, errors.Join(err, Apply(changes))); len(changes) != want {
			t.Fatalf("got %+v, want %d changes", changes, want)
		}
	}
	wantChanges(t, gates, opts) // so it is all as a sync would have it
}
