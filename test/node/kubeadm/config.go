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
timeouts:
  kubernetesAPICall: 4m
  etcdAPICall: 4m
`

// The long timeouts keep leaders in place on a busy machine. kube-proxy, an
// addon, would need privileges that a node lacks.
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
encryptionAlgorithm: ECDSA-P256
proxy: {disabled: true}
dns: {disabled: true}
etcd:
  local:
    extraArgs:
      - {name: heartbeat-interval, value: "250"}
      - {name: election-timeout, value: "2500"}
      - {name: unsafe-no-fsync, value: "true"}
apiServer:
  extraArgs:
    - {name: shutdown-watch-termination-grace-period, value: 1s}
controllerManager:
  extraArgs:
    - {name: leader-elect-lease-duration, value: 120s}
    - {name: leader-elect-renew-deadline, value: 100s}
    - {name: leader-elect-retry-period, value: 10s}
scheduler:
  extraArgs:
    - {name: leader-elect-lease-duration, value: 120s}
    - {name: leader-elect-renew-deadline, value: 100s}
    - {name: leader-elect-retry-period, value: 10s}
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

# On a busy machine, the usual 2 s and 5 s would drop a healthy plugin.
[plugins."io.containerd.nri.v1.nri"]
plugin_request_timeout = "30s"
plugin_registration_timeout = "30s"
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
