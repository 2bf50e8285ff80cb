//go:build system

package derive_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"readygate/cmd/readygate/internal/validate"
	"readygate/gate"
	"readygate/gate/config"
	"readygate/probes/etcd"
	"readygate/probes/machine"
	"readygate/probes/pki"
	"readygate/test/fixture"
	"readygate/test/tree"
)

func TestDebiansEtcd(t *testing.T) {
	unit, err := os.ReadFile(fixture.DebianDir + "/lib/systemd/system/etcd.service")
	fixture.Must(t, err)
	defaults, err := os.ReadFile(fixture.DebianDir + "/etc/default/etcd")
	fixture.Must(t, err)
	stock := tree.Files{"/lib/systemd/system/etcd.service": string(unit), "/etc/default/etcd": string(defaults), "/etc/fstab": "LABEL=etcd /var/lib/etcd ext4"}

	text, gates := propose(t, stock.Write(t, t.TempDir()))
	if !slices.Equal(firstProbe[*etcd.Probe](t, gates["etcd"]).Endpoints, []string{"http://localhost:2379"}) ||
		firstProbe[*machine.Mount](t, gates["etcd-disk"]).Label != "etcd" {
		t.Errorf("as installed: got\n%s", text)
	}

	stock["/etc/default/etcd"] += "\nETCD_CERT_FILE=/pki/a.crt\nDAEMON_ARGS=\"--key-file /pki/a.key\"\n"
	text, gates = propose(t, stock.Write(t, t.TempDir()))
	if cert := firstProbe[*pki.Cert](t, gates["etcd-certs"]); cert.Key != "/pki/a.key" || cert.ReadableBy != "etcd" ||
		!slices.Equal(gates["etcd-certs"].Holds, []gate.Unit{"etcd.service"}) {
		t.Errorf("with TLS: got\n%s", text)
	}
}

func TestTheShippedExamplesSetNoTrap(t *testing.T) {
	examples := filepath.Join(fixture.Root(t), "deploy/examples")
	text, err := os.ReadFile(examples + "/config.yaml")
	fixture.Must(t, err)
	root := tree.UnitNode().Write(t, t.TempDir())
	if got := findTraps(t, root, string(text)); len(got) > 0 {
		t.Errorf("config.yaml: got %+v", got)
	}
	// Each brings its own config.
	for file, root := range map[string]string{"user-data.yaml": root, "kubeadm-user-data.yaml": kubeadmImage().Write(t, t.TempDir())} {
		if _, got, err := validate.Config(&config.Config{}, []string{examples + "/" + file}, validate.Options{Root: root}); err != nil || len(got) > 0 {
			t.Errorf("%s: got %+v, %v", file, got, err)
		}
	}
}

// A FUSE mount whose server never answers blocks as a dead NFS mount does.
func TestADeadShareHangsNeitherInitNorValidate(t *testing.T) {
	const script = `cd "$0"; mkdir dev backup; mount -t tmpfs none dev; mknod dev/fuse c 10 229; exec 3<>dev/fuse
		mount -i -c -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 dead backup
		timeout -s KILL 60 "$1" init --explicit --root "$0" >config.yaml; timeout -s KILL 60 "$1" validate --root "$0" config.yaml`
	root := tree.Merge(etcdUnit("ExecStart=/usr/bin/etcd --data-dir=/data/db"), tree.Files{"/etc/fstab": "nas:/backup /backup nfs\nLABEL=d /link ext4", "/link": "-> data"}).Write(t, t.TempDir())
	if out, err := exec.Command("unshare", "--mount", "sh", "-ec", script, root, fixture.Binary(t)).CombinedOutput(); err != nil || !strings.Contains(string(out), "mount:/data") {
		t.Errorf("want a check of etcd's own disk, got %v\n%s", err, out)
	}
}
