package pod

import (
	"errors"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	nri "github.com/containerd/nri/pkg/api"

	"readygate/gate"
	"readygate/test/fixture"
)

func TestFindCRIO(t *testing.T) {
	const (
		bin, conf, dropIns = "/usr/bin/crio", "/etc/crio/crio.conf", "/etc/crio/crio.conf.d/"
		unit, start        = "/etc/systemd/system/crio.service", "[Service]\nExecStart=/usr/bin/crio "
		recent             = "failed to synchronize pre-installed NRI Plugins"
		on, off            = "[crio.nri]\nenable_nri = true\n", "[crio.nri]\nenable_nri = false\n"
		validator          = "[crio.nri.default_validator]\nnri_validator_reject_oci_hook_adjustment = true\n"
	)
	usual := ContainerRuntime{Kind: CRIO, Socket: "/run/crio/crio.sock", PluginDir: "/opt/nri/plugins", PluginSocket: "/run/nri/nri.sock"}
	type files map[string]string
	for name, c := range map[string]struct {
		files   files
		refusal string
		want    ContainerRuntime
	}{
		"as it comes":         {files{bin: recent}, "", usual},
		"too old":             {files{bin: "NRI_PLUGIN_SOCKET", conf: on}, "/usr/bin/crio is too old", usual},
		"turned off":          {files{bin: recent, conf: off, dropIns + "a": "[crio.runtime]"}, "set enable_nri to true in " + conf + ",", usual},
		"turned on again":     {files{bin: recent, conf: off, dropIns + "a": on}, "", usual},
		"the last file wins":  {files{bin: recent, dropIns + "a": on, dropIns + "b/c.bak": off}, "in " + dropIns + "b/c.bak", usual},
		"a flag turns it off": {files{bin: recent, conf: off, unit: start + "--enable-nri=false"}, "in the flags of crio.service", usual},
		"a flag turns it on":  {files{bin: recent, conf: off, unit: start + "--enable-nri"}, "", usual},
		"it reads no file":    {files{bin: recent, conf: off, dropIns + "a": off, unit: start + "--config= --config-dir= -l debug"}, "", usual},
		"hooks are rejected":  {files{bin: recent, conf: validator + "nri_enable_default_validator = true"}, "adjustment = false in " + conf, usual},
		"by no validator":     {files{bin: recent, conf: validator}, "", usual},
		"bad TOML":            {files{bin: recent, dropIns + "a": "\n[crio"}, dropIns + "a:2:", usual},
		"the unit's own paths": {files{
			"/opt/bin/crio": recent, unit: "[Service]\nExecStart=/opt/bin/crio -d /d --nri-plugin-dir /p $CRIO_CONFIG_OPTIONS",
			"/d/a": "[crio.api]\nlisten = '/run/c.sock'\n[crio.nri]\nnri_disable_connections = true",
		}, "", ContainerRuntime{Kind: CRIO, Socket: "/run/c.sock", PluginDir: "/p"}},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			for path, content := range c.files {
				fixture.WriteFile(t, filepath.Join(root, path), content, 0o644)
			}
			got, err := FindCRIO(root)
			if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
				t.Errorf("got the error %v, want %q", err, c.refusal)
			}
			if got.Files = nil; !reflect.DeepEqual(got, c.want) {
				t.Errorf("got %+v, want %+v", got, c.want)
			}
		})
	}
	if _, err := FindCRIO(t.TempDir()); !errors.Is(err, ErrNotInstalled) {
		t.Errorf("an empty node: got %v, want ErrNotInstalled", err)
	}
}

func TestOnlyTheMarkerItselfGetsNoHook(t *testing.T) {
	var p plugin
	p.holds.Store(&Holds{Pods: []gate.Unit{etcd}, Command: []string{"readygate"}})
	sandbox := &nri.PodSandbox{Name: "etcd-a", Annotations: map[string]string{sourceKey: "file"}}
	for program, want := range map[string]int{markerProgram: 0, "etcd": 1} {
		adjustment, _, err := p.CreateContainer(t.Context(), sandbox, &nri.Container{Name: markerName, Args: []string{program}})
		if got := len(adjustment.GetHooks().GetCreateRuntime()); got != want || err != nil {
			t.Errorf("%s: got %d hooks and %v, want %d", program, got, err, want)
		}
	}
}
