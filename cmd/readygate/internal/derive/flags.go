package derive

import "readygate/cmd/readygate/internal/node"

// A rule says what a program asks of the file or the address that a flag names.
type rule struct {
	flag string
	add  func(*service, rule) // adds its checks
	// The rule applies only with, or only without, that other flag.
	with, without string

	key string // the flag that goes with it: a certificate's key, or the data's log

	// Of a certificate or a private key:
	usage   []string
	issuers []source // where its CA or its public key is, the likeliest first
	names   string   // the flag whose URLs others reach it by
	serving bool     // it must also cover the hosts by which this node's clients reach it
	late    bool     // it is opened with its key at the start, but loaded only at its first use
}

// A source is a flag of the service itself or, with a role, of the service of
// this node that it talks to.
type source struct {
	role node.Role
	flag string
}

// rules returns the rules for a program's flags, in the order of their checks.
func rules(role node.Role) []rule {
	var (
		server, client, both = []string{"server"}, []string{"client"}, []string{"server", "client"}
		peerCA               = []source{{flag: "peer-trusted-ca-file"}, {flag: "peer-ca-file"}}

		yamlFile = fileWith(set("not_empty", "true"), set("format", "yaml"))
		policy   = fileWith(set("not_empty", "true"), set("format", "yaml"), set("matches", "level"))
		// A kubeconfig check would also want what only the webhook needs.
		webhook              = fileWith(set("not_empty", "true"), set("format", "yaml"), set("matches", "current-context"))
		bundle, strictBundle = bundleOf("certificates"), bundleOf("only-certificates") // etcd skips no other PEM block

		// What the three programs of Kubernetes have in common.
		common = []rule{
			{flag: "tls-sni-cert-key", add: (*service).addSNICerts},
			{flag: "client-ca-file", add: bundle},
			{flag: "requestheader-client-ca-file", add: bundle},
			{flag: "allow-metric-labels-manifest", add: fileWith(set("format", "yaml"))},
			{flag: "cloud-config", with: "cloud-provider", add: (*service).addCloudConfig},
		}
		clients = append([]rule{
			{flag: "kubeconfig", add: (*service).addOwnKubeconfig},
			{flag: "authentication-kubeconfig", add: (*service).addOtherKubeconfig},
			{flag: "authorization-kubeconfig", add: (*service).addOtherKubeconfig},
			{flag: "tls-cert-file", add: (*service).addMatchingCert, key: "tls-private-key-file"},
		}, common...)
	)
	switch role {
	case node.Etcd:
		return []rule{
			{
				flag: "cert-file", add: (*service).addValidCert, key: "key-file", usage: server, names: "advertise-client-urls", serving: true,
				issuers: []source{{flag: "trusted-ca-file"}, {flag: "ca-file"}, {node.APIServer, "etcd-cafile"}},
			},
			{flag: "peer-cert-file", without: "peer-client-cert-file", add: (*service).addValidCert, key: "peer-key-file", usage: both, names: "initial-advertise-peer-urls", issuers: peerCA},
			{flag: "peer-cert-file", with: "peer-client-cert-file", add: (*service).addValidCert, key: "peer-key-file", usage: server, names: "initial-advertise-peer-urls", issuers: peerCA},
			{flag: "peer-client-cert-file", add: (*service).addValidCert, key: "peer-client-key-file", usage: client, issuers: peerCA},
			{flag: "client-cert-file", add: (*service).addMatchingCert, key: "client-key-file", usage: client},
			{flag: "trusted-ca-file", add: strictBundle},
			{flag: "ca-file", add: strictBundle},
			{flag: "peer-trusted-ca-file", add: strictBundle},
			{flag: "peer-ca-file", add: strictBundle},
			{flag: "client-crl-file", add: fileWith(set("format", "crl"))},
			{flag: "peer-crl-file", add: fileWith(set("format", "crl"))},
			{flag: "data-dir", add: (*service).addData, key: "wal-dir"},
		}
	case node.APIServer:
		return append([]rule{
			{
				flag: "tls-cert-file", add: (*service).addValidCert, key: "tls-private-key-file", usage: server, serving: true,
				issuers: []source{{flag: "client-ca-file"}, {node.ControllerManager, "root-ca-file"}},
			},
			{flag: "etcd-certfile", add: (*service).addValidCert, key: "etcd-keyfile", usage: client, issuers: []source{{node.Etcd, "trusted-ca-file"}}},
			{flag: "etcd-cafile", add: strictBundle},
			{flag: "kubelet-client-certificate", add: (*service).addMatchingCert, late: true, key: "kubelet-client-key", usage: client},
			{flag: "kubelet-certificate-authority", add: bundle},
			{flag: "proxy-client-cert-file", add: (*service).addMatchingCert, key: "proxy-client-key-file", usage: client, issuers: []source{{flag: "requestheader-client-ca-file"}}},
			{flag: "service-account-signing-key-file", add: (*service).addPrivateKey, issuers: []source{{flag: "service-account-key-file"}}},
			{flag: "service-account-key-file", add: (*service).addPublicKeys},
			{flag: "oidc-ca-file", add: bundle},
			{flag: "peer-ca-file", add: bundle},
			{flag: encryptionFlag, add: (*service).addEncryption},
			{flag: "admission-control-config-file", add: yamlFile},
			{flag: "audit-policy-file", add: policy},
			{flag: "audit-webhook-config-file", add: webhook},
			{flag: "authentication-config", add: yamlFile},
			{flag: "authentication-token-webhook-config-file", add: webhook},
			{flag: "authorization-config", add: yamlFile},
			{flag: "authorization-policy-file", add: fileWith(set("type", "file"), set("format", "json-lines"))},
			{flag: "authorization-webhook-config-file", add: webhook},
			{flag: "egress-selector-config-file", add: yamlFile},
			{flag: "token-auth-file", add: fileWith(set("type", "file"), set("format", "tokens"))},
			{flag: "tracing-config-file", add: yamlFile},
			{flag: "audit-log-path", add: (*service).addLog},
			{flag: "advertise-address", add: (*service).addRoute},
			{flag: "etcd-servers", add: (*service).addStore},
			{flag: "etcd-servers-overrides", add: (*service).addOverrides},
		}, common...)
	case node.Scheduler:
		return append(clients, rule{flag: "config", add: yamlFile})
	case node.ControllerManager:
		return append(clients, []rule{
			{flag: "service-account-private-key-file", add: (*service).addPrivateKey, issuers: []source{{node.APIServer, "service-account-key-file"}}},
			{flag: "root-ca-file", add: bundle},
			{flag: "cluster-signing-cert-file", add: (*service).addSigningCert, key: "cluster-signing-key-file"},
			{flag: "cluster-signing-kube-apiserver-client-cert-file", add: (*service).addSigningCert, key: "cluster-signing-kube-apiserver-client-key-file"},
			{flag: "cluster-signing-kubelet-client-cert-file", add: (*service).addSigningCert, key: "cluster-signing-kubelet-client-key-file"},
			{flag: "cluster-signing-kubelet-serving-cert-file", add: (*service).addSigningCert, key: "cluster-signing-kubelet-serving-key-file"},
			{flag: "cluster-signing-legacy-unknown-cert-file", add: (*service).addSigningCert, key: "cluster-signing-legacy-unknown-key-file"},
			{flag: "leader-migration-config", with: "enable-leader-migration", add: yamlFile},
			{flag: "pv-recycler-pod-template-filepath-hostpath", add: yamlFile},
			{flag: "pv-recycler-pod-template-filepath-nfs", add: yamlFile},
		}...)
	}
	return nil
}
