//go:build node

package kubeadm

import (
	"fmt"
	"strings"

	"readygate/units/cri"
)

// crioConfig is for a node that has no iptables and no registry.
const crioConfig = `[crio.runtime]
disable_hostport_mapping = true

[crio.image]
pause_image = "` + PauseImage + `"
`

// crioUnit follows the one that CRI-O ships. A node may not lower OOM scores, which _CRIO_ROOTLESS leaves out of the specs.
const crioUnit = `[Unit]
Before=kubelet.service

[Service]
Type=notify
Environment=_CRIO_ROOTLESS=1
ExecStart=/usr/bin/crio $CRIO_CONFIG_OPTIONS
TasksMax=infinity
TimeoutStartSec=0
Restart=on-failure
RestartSec=10

[Install]
WantedBy=multi-user.target
Alias=cri-o.service
`

// crun refuses the cgroups of a host that has both versions, and a node has no keyring to give.
const crunWithoutCgroups = `#!/bin/sh
for arg; do
	shift
	case $arg in
	--systemd-cgroup) ;;
	create) set -- "$@" create --no-new-keyring ;;
	*) set -- "$@" "$arg" ;;
	esac
done
LD_LIBRARY_PATH=/opt/crun/lib exec /opt/crun/bin/crun --cgroup-manager=disabled "$@"
`

const importWithSkopeo = `#!/bin/sh -e
for image in /opt/kit/images/*.tar; do
	skopeo copy --quiet "docker-archive:$image" "containers-storage:$(tar -xOf "$image" manifest.json | cut -d'"' -f8)"
done
mkdir -p /var/lib/containerd
touch /var/lib/containerd/imported
`

// UseCRIO puts CRI-O in the place of containerd.service on a
// master that is powered off. It needs "test/install --slow".
func (m *Master) UseCRIO() {
	m.t.Helper()
	const installed = "/var/cache/readygate-test/"
	m.Chroot("systemctl", "disable", "containerd.service")
	m.Chroot("rm", "/usr/lib/systemd/system/containerd.service")
	m.AddDisk("/var/lib/containers")
	m.Share(installed+"crun", "/opt/crun")
	m.Share(installed+"crio", "/opt/crio")
	for _, program := range []string{"crio", "pinns"} {
		m.CopyIn(installed+"crio/"+program, "/usr/bin/"+program)
	}
	for _, program := range []string{"conmon", "skopeo"} {
		m.WriteFile("/usr/bin/"+program, fmt.Sprintf("#!/bin/sh\nLD_LIBRARY_PATH=/opt/crio/lib exec /opt/crio/%s \"$@\"\n", program), 0o755)
	}
	m.WriteFile("/usr/bin/crun", crunWithoutCgroups, 0o755)
	m.WriteFile("/usr/local/sbin/import-images", importWithSkopeo, 0o755)
	m.WriteFile("/etc/containers/policy.json", `{"default": [{"type": "insecureAcceptAnything"}]}`, 0o644)
	m.WriteFile("/etc/containers/storage.conf", "[storage]\ndriver = 'overlay'\nrunroot = '/run/containers/storage'\ngraphroot = '/var/lib/containers/storage'\n", 0o644)
	m.WriteFile("/etc/crio/crio.conf.d/10-node.conf", crioConfig, 0o644)
	m.WriteUnit("crio.service", crioUnit)
	m.WriteUnit("import-images.service.d/skopeo.conf", "[Unit]\nAfter=crio.service\n[Service]\nExecStart=\nExecStart=/usr/local/sbin/import-images\n")
	m.Enable("crio.service")
	m.WriteFile(ConfigPath, strings.ReplaceAll(m.Config(), cri.DefaultSocket, cri.CRIOSocket), 0o600)
}
