//go:build system

package probes

import (
	"testing"

	"readygate/test/fixture"
	"readygate/test/probetest"
)

func TestEtcdDataIsWritable(t *testing.T) {
	if !probetest.Isolated(t) {
		return
	}
	probetest.PrivateEtc(t)
	const check = "etcd_data: {path: @/data, user: keeper}"
	playLocal(t, probetest.Tmpfs(t), []localStep{
		{"", check, "@/data is not writable by keeper: user keeper does not exist"},
		{addKeeper, check, "@/data does not exist, and etcd cannot create it: @ is not writable by keeper: it is owned by root:root with mode 0755"},
		{"", "etcd_data: @/data/deeper", ""},
		{"ln -s nowhere data", check, `@/data is a symlink to "nowhere", which does not exist`},
		{"rm data; touch data", check, "@/data is a regular file, want a directory"},
		{"rm data; mkdir -p data/lost+found", check, "@/data is not writable by keeper: it is owned by root:root with mode 0755"},
		{"chown keeper data", check, ""},
		{makeEtcdData + "; chown -R keeper data/member", check, ""},
		{"chown root data/member/snap/db", check, "@/data/member/snap/db is not writable by keeper: it is owned by root:root with mode 0644"},
		{"", "file: {path: @/data/member/snap/db, readable_by: keeper, writable_by: keeper}", "@/data/member/snap/db is not writable by keeper…"},
		{"setfacl -m u:keeper:rw data/member/snap/db", check, ""},
		{"", "file: {path: @/data/member/*/*, writable_by: keeper}", ""},
		{"mount -o remount,size=1M $PWD; head -c 2M /dev/zero >big || true", check, "the disk of @/data is full: it has no space left for etcd"},
		{"", "etcd_data: @/new", "the disk of @ is full: it has no space left for etcd"},
		{"rm big; mount -o remount,nr_inodes=64 $PWD; touch $(seq 64) || true", check, "the disk of @/data is full: it has no inode left for etcd"},
		{"rm [0-9]*", check, ""},
		{"mount -o remount,ro $PWD", check, "@/data is not writable by keeper: its file system is read-only"},
		{"", "file: {path: @/data, writable_by: root}", "@/data is not writable by root: its file system is read-only"},
	})
}

// The certificates are kubeadm's and the data is etcd's. No check runs between a renewal and the wipe.
func TestEtcdDataThroughKubeadmsLife(t *testing.T) {
	if !probetest.Isolated(t) {
		return
	}
	dir := fixture.Dir(t)
	fixture.WriteFile(t, dir+"/kubeadm.yaml", `apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: 192.0.2.10}
nodeRegistration: {name: master, criSocket: "unix:///none"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.34.3
encryptionAlgorithm: ECDSA-P256
certificatesDir: `+dir+"/pki\n", 0o644)
	probetest.PrivateEtc(t)
	probetest.Sh(t, dir, "ip link set lo up")
	etcd := fixture.StartEtcd(t, fixture.EtcdOptions{})
	_, err := etcd.Client().Put(t.Context(), "key", "value")
	fixture.Must(t, err)
	_, err = etcd.Client().Defragment(t.Context(), etcd.Members[0].URL) // commits the database
	fixture.Must(t, err)
	etcd.Stop()
	kubeadm := func(command string) string {
		return fixture.Tool(t, "kubeadm") + " " + command + " --config kubeadm.yaml; "
	}
	var (
		makeCA   = kubeadm("init phase certs etcd-ca")
		makeCert = kubeadm("init phase certs etcd-server")
		renew    = "cp pki/etcd/server.key old; " + kubeadm("certs renew etcd-server") + "if cmp -s old pki/etcd/server.key; then exit 1; fi; "
		runEtcd  = "cp -a " + etcd.Members[0].DataDir() + " data"
		reset    = "cp pki/etcd/ca.* .; rm -rf pki/* data; "
	)
	const lost = "…has lost its data: mount…"
	for _, step := range []struct{ name, script, cause string }{
		{"before init", "true", ""},
		{"init", makeCA + makeCert, ""},
		{"etcd has run", runEtcd, ""},
		{"renewed twice, then wiped", renew + renew + "rm -r data", lost},
		{"renewed while wiped", renew, lost},
		{"issued anew while wiped", "rm pki/etcd/server.*; " + makeCert, lost},
		{"restored", runEtcd, ""},
		{"reset", reset, "…which only a member with a new certificate may…"},
		{"join", "mkdir pki/etcd; cp ca.* pki/etcd; " + makeCert, ""},
		{"the joined etcd has run", runEtcd, ""},
		{"wiped again", "rm -r data", lost},
		{"reset and init", reset + makeCA + makeCert, ""},
	} {
		probetest.Sh(t, dir, step.script)
		t.Run(step.name, func(t *testing.T) {
			probetest.Want(t, rememberingEtcdData(t, dir, "pki/etcd/server.crt").Check(t.Context()), step.cause)
		})
	}
}
