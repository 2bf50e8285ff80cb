package pod

import (
	"errors"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"readygate/test/fixture"
)

// The real 1.6 and 2 are read by the tests on kubeadm nodes. These stand for their programs.
const (
	v16  = "containerd/containerd/runtime/v2/"
	v170 = v16 + " NRI_PLUGIN_SOCKET"
	v17  = v170 + " failed to synchronize pre-installed NRI Plugins"
	v2   = "containerd/containerd/v2/ NRI_PLUGIN_SOCKET"
)

func TestFindContainerd(t *testing.T) {
	const bin, nri = "/usr/bin/containerd", "[plugins.'io.containerd.nri.v1.nri']\n"
	const validator = "[plugins.'io.containerd.nri.v1.nri'.default_validator]\nreject_oci_hook_adjustment = true\n"
	usual := ContainerRuntime{Socket: "/run/containerd/containerd.sock", PluginDir: "/opt/nri/plugins", PluginSocket: "/run/nri/nri.sock"}
	type files map[string]string
	for name, c := range map[string]struct {
		files   files
		refusal string
		want    ContainerRuntime
	}{
		"2 with no config":     {files{bin: v2}, "", usual},
		"a name across chunks": {files{bin: strings.Repeat("x", 256<<10-10) + v2}, "", usual},
		"1.6":                  {files{bin: v16, containerdTOML: nri + "disable = false"}, "install containerd 2", usual},
		"1.7 as it comes":      {files{bin: v17}, "set disable = false under [plugins.\"io.containerd.nri.v1.nri\"] in " + containerdTOML, usual},
		"1.7.25 turned on":     {files{bin: v170, containerdTOML: nri + "disable = false"}, "older than 1.7.26", usual},
		"a config of version 4": {files{
			bin: v2, containerdTOML: "version = 4\n[plugins.'io.containerd.server.v1.grpc']\naddress = '/run/c.sock'",
		}, "", ContainerRuntime{Socket: "/run/c.sock", PluginDir: usual.PluginDir, PluginSocket: usual.PluginSocket}},
		"1.7 turned on":      {files{bin: v17, containerdTOML: nri + "disable = false\r\n"}, "", usual},
		"a disabled plugin":  {files{bin: v2, containerdTOML: `disabled_plugins = ["io.containerd.nri.v1.nri"]`}, "out of disabled_plugins", usual},
		"hooks are rejected": {files{bin: v2, containerdTOML: validator + "enable = true"}, "reject_oci_hook_adjustment = false in " + containerdTOML, usual},
		"by no validator":    {files{bin: v2, containerdTOML: validator}, "", usual},
		"bad TOML":           {files{bin: v2, containerdTOML: "version = 3\n[plugins"}, containerdTOML + ":2:", usual},
		"the last import wins": {files{
			bin: v2, containerdTOML: `imports = ["conf.d/*.toml", "config.toml"]`,
			"/etc/containerd/conf.d/a.toml": nri + "disable = false", "/etc/containerd/conf.d/b.toml": nri + "disable = true",
		}, "in /etc/containerd/conf.d/b.toml", usual},
		"a flag for the socket": {files{
			bin: v2, containerdTOML: "[grpc]\naddress = '/run/c.sock'",
			"/etc/systemd/system/containerd.service": "[Service]\nExecStart=/usr/bin/containerd -a " + usual.Socket,
		}, "", usual},
		"the unit's own paths": {files{
			bin: v16, "/opt/bin/containerd": v2,
			"/etc/systemd/system/containerd.service": "[Service]\nExecStart=/opt/bin/containerd --config /etc/c.toml\n",
			"/etc/c.toml":                            "[grpc]\naddress = '/run/c.sock'\n" + nri + "plugin_path = '/p'\ndisable_connections = true",
		}, "", ContainerRuntime{Socket: "/run/c.sock", PluginDir: "/p"}},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			for path, content := range c.files {
				fixture.WriteFile(t, filepath.Join(root, path), content, 0o644)
			}
			got, err := FindContainerd(root)
			if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
				t.Errorf("got the error %v, want %q", err, c.refusal)
			}
			if got.Files = nil; !reflect.DeepEqual(got, c.want) {
				t.Errorf("got %+v, want %+v", got, c.want)
			}
		})
	}
	if _, err := FindContainerd(t.TempDir()); !errors.Is(err, ErrNotInstalled) {
		t.Errorf("an empty node: got %v, want ErrNotInstalled", err)
	}
}
