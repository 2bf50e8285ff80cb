package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"readygate/test/fixture"
)

// newImage returns a host whose directory "image" is a node's tree with etcd.service.
func newImage(t *testing.T, config string) *host {
	h := newHost(t, "").with(func(cmd *exec.Cmd) {
		cmd.Env = slices.DeleteFunc(cmd.Env, func(v string) bool { return strings.HasPrefix(v, "READYGATE_CONFIG=") })
		cmd.Args = append(cmd.Args, "--root", "image")
	})
	h.write("image/etc/readygate/config.yaml", config)
	h.writeMode("image/usr/bin/readygate", "", 0o755)
	h.write("image/lib/systemd/system/etcd.service", "[Service]\nType=notify\nExecStart=/usr/bin/etcd\n[Install]\nWantedBy=multi-user.target\n")
	return h
}

func TestUnitsUnderARoot(t *testing.T) {
	const held = "gates: {keys: {checks: [file: /pki/key], holds: [etcd]}}"
	const dropins = "image/etc/systemd/system/etcd.service.d/"
	together(t, map[string]func(*testing.T){
		"pods of another runtime": func(t *testing.T) {
			h := newImage(t, "gates: {keys: {checks: [file: /pki/key], holds: [pod/mine]}}")
			h.run("units", "sync").exits(2).says("containerd is not installed")
			h.write("image/usr/bin/containerd", "containerd/containerd/v2/ NRI_PLUGIN_SOCKET")
			h.write("image/var/lib/kubelet/config.yaml", "containerRuntimeEndpoint: unix:///var/run/crio/crio.sock")
			h.run("units", "sync").exits(2).says("kubelet uses /run/crio/crio.sock")
			h.write("image/var/lib/kubelet/config.yaml", "containerRuntimeEndpoint: unix:///var/run/containerd/containerd.sock")
			h.run("units", "sync").exits(0).prints("created DIR/image/opt/nri/plugins/10-readygate")
			h.run("units", "remove").exits(0).prints("removed DIR/image/opt/nri/plugins/10-readygate")
		},
		"sync, drift and remove": func(t *testing.T) {
			h := newImage(t, held)
			h.write(dropins+"vendor.conf", "[Service]\nNice=1\n")
			files := func() []string {
				paths, err := filepath.Glob(h.path(dropins + "*"))
				fixture.Must(t, err)
				return slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "vendor.conf") })
			}
			h.run("validate").exits(0).says("is missing, so nothing holds etcd.service").prints("valid: 1 gate(s), 1 warning(s)")
			h.run("validate", "--strict").exits(2)
			h.run("units", "sync", "--dry-run").exits(0).prints("would create DIR/"+dropins, "ExecStartPre=", "/usr/bin/readygate wait --hold %n")
			equal(t, "the drop-ins after a dry run", len(files()), 0)
			h.run("units", "sync").exits(0).prints("created DIR/" + dropins)
			text, err := os.ReadFile(files()[0])
			fixture.Must(t, err)
			equal(t, "whether the drop-in names the image's own directory", strings.Contains(string(text), h.dir), false)
			h.run("units", "sync").exits(0).printsOnly("the drop-ins need no change\n")
			h.run("validate", "--strict").exits(0)

			h.write("image/etc/readygate/config.yaml", strings.Replace(held, "keys", "certs", 1))
			h.run("validate", "--strict").exits(0) // the drop-in does not name the gate
			h.write(dropins+"zz-readygate.conf", "# readygate drop-in, format 1\n[Service]\nExecStartPre=+/usr/bin/readygate wait keys --unit %n\n")
			h.run("validate").exits(0).says("has drifted")
			h.write("image/etc/readygate/config.yaml", "") // as a failed "init >" leaves it
			h.run("units", "sync").exits(2).endsSaying("is empty")
			h.run("units", "remove", "--dry-run").exits(0).prints("would remove")
			equal(t, "the drop-ins", len(files()), 1)
			h.run("units", "remove").exits(0).prints("removed")
			equal(t, "the drop-ins after their removal", len(files()), 0)
			equal(t, "another's drop-in", h.read(dropins+"vendor.conf"), "[Service]\nNice=1\n")
		},
		"a deadlock is refused": func(t *testing.T) {
			h := newImage(t, "gates: {quorum: {checks: [etcd: 'http://127.0.0.1:2379'], holds: [etcd]}}")
			h.run("validate").exits(2).says("config.yaml:1: error:", "etcd.service", "way out:")
			h.run("units", "sync").exits(2).endsSaying("no drop-in was changed")
			equal(t, "whether it wrote", h.exists(dropins), false)
			h.run("units", "sync", "--force").exits(0).says("warning:", "etcd.service").prints("created DIR/" + dropins)
		},
		"a swallowed failure in user-data": func(t *testing.T) {
			h := newImage(t, "gates: {keys: {checks: [file: /pki/key]}}")
			h.write("user-data", "#cloud-config\nruncmd:\n  - readygate wait keys\n  - chown etcd /pki/key\n")
			h.run("validate", "user-data").exits(0).says("user-data:3: warning:")
			h.write("user-data", "#cloud-config\nruncmd:\n  - readygate wait keys || exit\n  - chown etcd /pki/key\n")
			h.run("validate", "user-data", "--strict").exits(0)
		},
	})
}
