//go:build system

package probes

import (
	"fmt"
	"testing"

	"readygate/test/fixture"
	"readygate/test/probetest"
)

func TestCertFromOpenSSL(t *testing.T) {
	t.Parallel()
	const (
		sign = `; openssl req -new -key key -subj /CN=a -out csr
			printf 'subjectAltName=DNS:a,IP:10.0.0.5\nextendedKeyUsage=clientAuth' >ext
			openssl x509 -req -in csr -CA ca -CAkey ca.key -extfile ext -text -out crt`
		check = "cert: {path: @/crt, key: @/key, ca: @/ca, names: [a, 10.0.0.5]}"
	)
	playLocal(t, fixture.Dir(t), []localStep{
		{"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=ca -keyout ca.key -out ca; openssl genrsa -traditional -out key 2048" + sign, check, ""},
		{"openssl pkcs8 -topk8 -nocrypt -in key -out k; mv k key", check, ""},
		{"openssl genpkey -algorithm ed25519 -out key", check, "@/key is another certificate's key…"},
		{"true" + sign, check, ""},
		{"openssl ecparam -genkey -name secp384r1 -out key; grep 'EC PARAMETERS' key" + sign, check, ""},
		{"openssl pkcs12 -export -in crt -inkey key -certfile ca -passout pass: | openssl pkcs12 -nodes -passin pass: -out x", "cert: {path: @/x, key: @/x, ca: @/ca}", ""},
		{"openssl pkey -in key -aes128 -passout pass:word -out x", "cert: {path: @/crt, key: @/x}", "@/x is encrypted with a passphrase…"},
		{"openssl ec -in key -aes128 -passout pass:word -out x", "cert: {path: @/crt, key: @/x}", "@/x is encrypted with a passphrase…"},
		{"openssl pkey -in key -outform der -out x", "cert: {path: @/crt, key: @/x}", "@/x is DER, want PEM…"},
		{"openssl pkey -in key -pubout -out x", "cert: {path: @/crt, key: @/x}", "@/x holds a public key, want a private key"},
		{"", "cert: @/csr", "@/csr holds a certificate request, want a certificate"},
		{"openssl x509 -req -in csr -CA ca -CAkey ca.key -sha1 -out x", "cert: {path: @/x, ca: @/ca}", "@/x does not chain to @/ca: …SHA1…"},
	})
}

func TestCertFromCfssl(t *testing.T) {
	t.Parallel()
	playLocal(t, fixture.Dir(t), []localStep{
		{`echo '{"CN":"ca"}' | cfssl gencert -initca - | cfssljson -bare ca
		  echo '{"CN":"a","hosts":["a","10.0.0.5"],"key":{"algo":"rsa","size":2048}}' | cfssl gencert -ca ca.pem -ca-key ca-key.pem - | cfssljson -bare a`,
			"cert: {path: @/a.pem, key: @/a-key.pem, ca: @/ca.pem, names: [a, 10.0.0.5]}", ""},
		{"", "cert: {path: @/ca.pem, key: @/ca-key.pem}", ""},
	})
}

func TestCertFromKubeadm(t *testing.T) {
	if !probetest.Isolated(t) {
		return
	}
	probetest.PrivateEtc(t)
	dir := probetest.Tmpfs(t)
	fixture.WriteFile(t, dir+"/kubeadm.yaml", fmt.Sprintf(`apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: 192.0.2.10}
nodeRegistration: {name: cp1, criSocket: "unix://%s/none.sock"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.34.3
encryptionAlgorithm: ECDSA-P256
certificatesDir: %[1]s
`, dir), 0o644)
	const etcd = "cert: {path: @/etcd/server.crt, key: @/etcd/server.key, ca: @/etcd/ca.crt, readable_by: keeper}"
	playLocal(t, dir, []localStep{
		{fixture.Tool(t, "kubeadm") + " init phase certs all --config kubeadm.yaml; " + addKeeper,
			"cert: {path: @/apiserver.crt, key: @/apiserver.key, ca: @/ca.crt, names: [cp1, kubernetes.default, 192.0.2.10], min_validity: 300d}", ""},
		{"", "cert: {path: @/apiserver-etcd-client.crt, key: @/apiserver-etcd-client.key, ca: @/etcd/ca.crt}", ""},
		{"", "cert: {path: @/apiserver-etcd-client.crt, ca: @/ca.crt}", `…its issuer is "CN=etcd-ca", but @/ca.crt holds "CN=kubernetes"`},
		{"", etcd, "@/etcd/server.key is not readable by keeper: it is owned by root:root with mode 0600"},
		{"chown keeper etcd/server.key", etcd, ""},
		{"chmod 600 etcd/ca.crt", etcd, "@/etcd/ca.crt is not readable by keeper…"},
		{"chmod 600 etcd/server.crt", etcd, "@/etcd/server.crt is not readable by keeper…"},
	})
}
