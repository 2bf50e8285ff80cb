package node

import "readygate/gate"

// An installer is one unit of a distribution that runs the control plane, or a
// part of it, inside one program. In its paths, $D is the data directory.
type installer struct {
	name string
	// The unit has this name, or runs this program with this first operand.
	unit          gate.Unit
	program, verb string

	settings  string // a YAML file with a .d directory beside it, or a file of flags
	envPrefix string // of the variables that stand for settings
	dataDir   string // $D, unless the setting data-dir moves it
	state     string // what must be on the right disk

	// The names of settings:
	addressKey, portKey, datastoreKey string

	ports   []int       // but for the apiserver's and etcd's
	sockets []string    // that it serves
	files   []string    // that it makes or renews: directories or globs
	needs   []gate.Unit // without which it does not answer

	apiPort    int // 0 if it has no apiserver
	kubeconfig string
	etcd       Access
	hasEtcd    func(settings Flags, hasData bool) bool // asked only if no datastore is set
}

func installers() []installer {
	const snap, snapDir = "snap.microk8s.daemon-", "/var/snap/microk8s/current"
	k3s, k3sAgent := rancher("k3s", "k3s.service", "K3S_")
	k3s.name, k3s.ports = "k3s", append(k3s.ports, 6444)
	k3s.hasEtcd = func(s Flags, hasData bool) bool {
		return !s.Bool("disable-etcd", false) && (hasData || s.Bool("cluster-init", false) || s.Get("server") != "")
	}
	rke2, rke2Agent := rancher("rke2", "rke2-server.service", "RKE2_")
	rke2.name, rke2Agent.name, rke2.ports = "RKE2", "RKE2", append(rke2.ports, 9345)
	rke2.hasEtcd = func(s Flags, _ bool) bool { return !s.Bool("disable-etcd", false) }
	return []installer{
		k3s, k3sAgent, rke2, rke2Agent,
		{
			name: "k0s", unit: "k0scontroller.service", program: "k0s", verb: "controller",
			settings: "/etc/k0s/k0s.yaml", dataDir: "/var/lib/k0s", state: "$D/etcd",
			addressKey: "spec.api.address", portKey: "spec.api.port", datastoreKey: "spec.storage.etcd.externalCluster.endpoints",
			ports: []int{9443, 10257, 10259}, files: []string{"$D/pki", "$D/etcd/member"},
			apiPort: 6443, kubeconfig: "$D/pki/admin.conf",
			etcd:    Access{CA: "$D/pki/etcd/ca.crt", Cert: "$D/pki/apiserver-etcd-client.crt", Key: "$D/pki/apiserver-etcd-client.key"},
			hasEtcd: func(s Flags, _ bool) bool { return s.Get("spec.storage.type") != "kine" && !s.Bool("single", false) },
		},
		{
			name: "k0s", unit: "k0sworker.service", program: "k0s", verb: "worker", dataDir: "/var/lib/k0s", state: "$D",
			ports: []int{10248, 10250}, sockets: []string{"/run/k0s/containerd.sock"}, files: []string{"$D/kubelet.conf"},
		},
		{
			name: "MicroK8s", unit: snap + "kubelite.service",
			settings: snapDir + "/args/kube-apiserver", dataDir: snapDir, state: "$D/var/kubernetes/backend",
			addressKey: "advertise-address", portKey: "secure-port",
			ports: []int{10248, 10250, 10257, 10259}, needs: []gate.Unit{snap + "k8s-dqlite.service", snap + "containerd.service"},
			apiPort: 16443, kubeconfig: "$D/credentials/client.config",
		},
		{
			name: "MicroK8s", unit: snap + "k8s-dqlite.service", dataDir: snapDir, state: "$D/var/kubernetes/backend",
			sockets: []string{"$D/var/kubernetes/backend/kine.sock:12379"},
		},
		{name: "MicroK8s", unit: snap + "etcd.service", ports: []int{12379}},
	}
}

// rancher returns what the servers and the agents of k3s and RKE2 have in common.
func rancher(program string, unit gate.Unit, envPrefix string) (server, agent installer) {
	agent = installer{
		name: program, unit: gate.Unit(program + "-agent.service"), program: program, verb: "agent",
		settings: "/etc/rancher/" + program + "/config.yaml", envPrefix: envPrefix,
		dataDir: "/var/lib/rancher/" + program, state: "$D/agent", addressKey: "node-ip",
		ports: []int{10248, 10250}, sockets: []string{"/run/k3s/containerd/containerd.sock"},
		files: []string{"$D/agent/*.crt", "$D/agent/*.key", "$D/agent/*.kubeconfig"},
	}
	server = agent
	server.unit, server.verb, server.state = unit, "server", "$D/server/db/etcd"
	server.portKey, server.datastoreKey = "https-listen-port", "datastore-endpoint"
	server.ports = []int{10248, 10250, 10257, 10259}
	server.apiPort, server.kubeconfig = 6443, "/etc/rancher/"+program+"/"+program+".yaml"
	server.files = append([]string{server.kubeconfig, "$D/server/tls", "$D/server/cred", "$D/server/*token", "$D/server/db/state.db", "$D/server/db/etcd/member"}, agent.files...)
	server.etcd = Access{CA: "$D/server/tls/etcd/server-ca.crt", Cert: "$D/server/tls/etcd/client.crt", Key: "$D/server/tls/etcd/client.key"}
	return server, agent
}
