package propose

import "readygate/cmd/readygate/internal/inspect/survey"

// A rule says what a program asks of the file or the address that a flag names.
type rule struct {
	flag string
	need need
	// The rule applies only with, or only without, that other flag.
	with, without string

	want setting // of a config file, beyond what its need asks

	// Of a certificate or a private key:
	key     string // the flag of the certificate's key
	usage   []string
	issuers []source // where its CA or its public key is, the likeliest first
	names   string   // the flag whose URLs others reach it by
	dialled bool     // it must also cover the hosts by which this node's clients reach it
}

// A source is a flag of the service itself or, with a role, of the service of
// this node that it talks to.
type source struct {
	role survey.Role
	flag string
}

// A need is a kind of thing that a flag can name.
type need int

const (
	validCert        need = iota // with its key, and of no use unless the other side accepts it
	matchingCert                 // loaded with its key at the start; if it is refused, only one feature fails
	signingCert                  // the same, and alone in its file
	sniCert                      // the same, written CERT,KEY[:NAMES]
	lateCert                     // opened with its key at the start, and loaded at its first use
	caBundle                     // certificates, among which other PEM blocks are skipped
	strictCABundle               // certificates, and no other PEM block
	publicKeys                   // the flag may be repeated
	privateKey                   // whose public key is among the issuers
	kubeconfig                   // that client-go loads
	ownKubeconfig                // the same, and its server must be ready
	yamlFile                     // which cannot be empty
	yamlOrEmpty                  // which can
	crlFile                      // read at each handshake
	anyFile                      // which may be empty
	encryptionConfig             // a yamlFile, and the KMS plugins that it names must listen
	logFile                      // created and rotated in its directory
	dataDir                      // etcd's, with its disk
	walDir                       // the same
	listenURLs                   // whose addresses are bound
	listenIP                     // which is bound
	advertiseIP                  // without which the default route's is taken
	etcdURLs                     // of which one must commit
	etcdOverrides                // the same for each RESOURCE#URL;URL
)

// rules returns the rules for a program's flags, in the order of their checks.
func rules(role survey.Role) []rule {
	var (
		server, client, both = []string{"server"}, []string{"client"}, []string{"server", "client"}
		peerCA               = []source{{flag: "peer-trusted-ca-file"}, {flag: "peer-ca-file"}}

		hasContext = text("matches", "current-context") // a kubeconfig check would also want what only the webhook needs

		// What the three programs of Kubernetes have in common.
		serving = []rule{
			{flag: "tls-sni-cert-key", need: sniCert},
			{flag: "client-ca-file", need: caBundle},
			{flag: "requestheader-client-ca-file", need: caBundle},
			{flag: "allow-metric-labels-manifest", need: yamlOrEmpty},
			{flag: "cloud-config", need: anyFile},
			{flag: "bind-address", need: listenIP},
		}
		clients = append([]rule{
			{flag: "kubeconfig", need: ownKubeconfig},
			{flag: "authentication-kubeconfig", need: kubeconfig},
			{flag: "authorization-kubeconfig", need: kubeconfig},
			{flag: "tls-cert-file", need: matchingCert, key: "tls-private-key-file"},
		}, serving...)
	)
	switch role {
	case survey.Etcd:
		return []rule{
			{
				flag: "cert-file", need: validCert, key: "key-file", usage: server, names: "advertise-client-urls", dialled: true,
				issuers: []source{{flag: "trusted-ca-file"}, {flag: "ca-file"}, {survey.APIServer, "etcd-cafile"}},
			},
			{flag: "peer-cert-file", without: "peer-client-cert-file", need: validCert, key: "peer-key-file", usage: both, names: "initial-advertise-peer-urls", issuers: peerCA},
			{flag: "peer-cert-file", with: "peer-client-cert-file", need: validCert, key: "peer-key-file", usage: server, names: "initial-advertise-peer-urls", issuers: peerCA},
			{flag: "peer-client-cert-file", need: validCert, key: "peer-client-key-file", usage: client, issuers: peerCA},
			{flag: "client-cert-file", need: matchingCert, key: "client-key-file", usage: client},
			{flag: "trusted-ca-file", need: strictCABundle},
			{flag: "ca-file", need: strictCABundle},
			{flag: "peer-trusted-ca-file", need: strictCABundle},
			{flag: "peer-ca-file", need: strictCABundle},
			{flag: "client-crl-file", need: crlFile},
			{flag: "peer-crl-file", need: crlFile},
			{flag: "data-dir", need: dataDir},
			{flag: "wal-dir", need: walDir},
			{flag: "listen-client-urls", need: listenURLs},
			{flag: "listen-client-http-urls", need: listenURLs},
			{flag: "listen-peer-urls", need: listenURLs},
			{flag: "listen-metrics-urls", need: listenURLs},
		}
	case survey.APIServer:
		return append([]rule{
			{
				flag: "tls-cert-file", need: validCert, key: "tls-private-key-file", usage: server, dialled: true,
				issuers: []source{{flag: "client-ca-file"}, {survey.ControllerManager, "root-ca-file"}},
			},
			{flag: "etcd-certfile", need: validCert, key: "etcd-keyfile", usage: client, issuers: []source{{survey.Etcd, "trusted-ca-file"}}},
			{flag: "etcd-cafile", need: strictCABundle},
			{flag: "kubelet-client-certificate", need: lateCert, key: "kubelet-client-key", usage: client},
			{flag: "kubelet-certificate-authority", need: caBundle},
			{flag: "proxy-client-cert-file", need: matchingCert, key: "proxy-client-key-file", usage: client, issuers: []source{{flag: "requestheader-client-ca-file"}}},
			{flag: "service-account-signing-key-file", need: privateKey, issuers: []source{{flag: "service-account-key-file"}}},
			{flag: "service-account-key-file", need: publicKeys},
			{flag: "oidc-ca-file", need: caBundle},
			{flag: "peer-ca-file", need: caBundle},
			{flag: "encryption-provider-config", need: encryptionConfig},
			{flag: "admission-control-config-file", need: yamlFile},
			{flag: "audit-policy-file", need: yamlFile, want: text("matches", "level")},
			{flag: "audit-webhook-config-file", need: yamlFile, want: hasContext},
			{flag: "authentication-config", need: yamlFile},
			{flag: "authentication-token-webhook-config-file", need: yamlFile, want: hasContext},
			{flag: "authorization-config", need: yamlFile},
			{flag: "authorization-policy-file", need: anyFile, want: text("format", "json-lines")},
			{flag: "authorization-webhook-config-file", need: yamlFile, want: hasContext},
			{flag: "egress-selector-config-file", need: yamlFile},
			{flag: "token-auth-file", need: anyFile, want: text("format", "tokens")},
			{flag: "tracing-config-file", need: yamlFile},
			{flag: "audit-log-path", need: logFile},
			{flag: "advertise-address", need: advertiseIP},
			{flag: "etcd-servers", need: etcdURLs},
			{flag: "etcd-servers-overrides", need: etcdOverrides},
		}, serving...)
	case survey.Scheduler:
		return append(clients, rule{flag: "config", need: yamlFile})
	case survey.ControllerManager:
		return append(clients, []rule{
			{flag: "service-account-private-key-file", need: privateKey, issuers: []source{{survey.APIServer, "service-account-key-file"}}},
			{flag: "root-ca-file", need: caBundle},
			{flag: "cluster-signing-cert-file", need: signingCert, key: "cluster-signing-key-file"},
			{flag: "cluster-signing-kube-apiserver-client-cert-file", need: signingCert, key: "cluster-signing-kube-apiserver-client-key-file"},
			{flag: "cluster-signing-kubelet-client-cert-file", need: signingCert, key: "cluster-signing-kubelet-client-key-file"},
			{flag: "cluster-signing-kubelet-serving-cert-file", need: signingCert, key: "cluster-signing-kubelet-serving-key-file"},
			{flag: "cluster-signing-legacy-unknown-cert-file", need: signingCert, key: "cluster-signing-legacy-unknown-key-file"},
			{flag: "leader-migration-config", need: yamlFile},
			{flag: "pv-recycler-pod-template-filepath-hostpath", need: yamlFile},
			{flag: "pv-recycler-pod-template-filepath-nfs", need: yamlFile},
		}...)
	}
	return nil
}
