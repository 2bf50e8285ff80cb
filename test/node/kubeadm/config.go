//go:build node

package kubeadm

import "fmt"

// ConfigPath is where [New] writes [Master.Config].
const ConfigPath = "/etc/kubeadm.yaml"

// Config returns kubeadm's config for the master: for "init" on the first, and
// for "join" on the others. The first master stands in for the load balancer.
func (m *Master) Config() string {
	first := m.Cluster().Nodes[0]
	if m.Name == first.Name {
		return fmt.Sprintf(initConfig, m.IP, m.version)
	}
	return fmt.Sprintf(joinConfig, m.IP, first.IP)
}

const (
	token          = "abcdef.0123456789abcdef"
	certificateKey = "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff"
)

const commonConfig = `nodeRegistration:
  criSocket: unix:///run/containerd/containerd.sock
  imagePullPolicy: Never
  ignorePreflightErrors: [all]
`

// Every timeout is kubeadm's, etcd's and containerd's own. What is set here
// is for the privileges that a node lacks, as kube-proxy, an addon, would need.
const initConfig = `apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
bootstrapTokens: [{token: ` + token + `}]
certificateKey: "` + certificateKey + `"
localAPIEndpoint: {advertiseAddress: %[1]s}
skipPhases: [addon]
` + commonConfig + `---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: %[2]s
controlPlaneEndpoint: %[1]s:6443
proxy: {disabled: true}
dns: {disabled: true}
---
` + kubeletConfig

const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: [none]
failSwapOn: false
makeIPTablesUtilChains: false
localStorageCapacityIsolation: false
evictionHard: {memory.available: "1", nodefs.available: "1", imagefs.available: "1"}
imageGCHighThresholdPercent: 100
`

const joinConfig = `apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
discovery:
  bootstrapToken: {apiServerEndpoint: "%[2]s:6443", token: ` + token + `, unsafeSkipCAVerification: true}
controlPlane:
  certificateKey: "` + certificateKey + `"
  localAPIEndpoint: {advertiseAddress: %[1]s}
` + commonConfig

var containerdConfigs = map[Runtime]string{
	Containerd2: `version = 3

[plugins."io.containerd.cri.v1.runtime"]
disable_apparmor = true
restrict_oom_score_adj = true

[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {NoNewKeyring = true, BinaryName = "/usr/bin/runc-without-limits"}
`,
	Containerd1: `version = 2

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "` + PauseImage + `"
disable_apparmor = true
disable_cgroup = true
restrict_oom_score_adj = true

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {NoNewKeyring = true}
`,
}
