//go:build system

package inspect_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"readygate/gate"
	"readygate/probes"
	"readygate/test/fixture"
)

func TestDebiansEtcd(t *testing.T) {
	unit, err := os.ReadFile(fixture.DebianDir + "/lib/systemd/system/etcd.service")
	fixture.Must(t, err)
	defaults, err := os.ReadFile(fixture.DebianDir + "/etc/default/etcd")
	fixture.Must(t, err)
	stock := tree{"/lib/systemd/system/etcd.service": string(unit), "/etc/default/etcd": string(defaults), "/etc/fstab": "LABEL=etcd /var/lib/etcd ext4"}

	text, gates := propose(t, stock.write(t, t.TempDir()))
	if !slices.Equal(firstProbe[*probes.Etcd](t, gates["etcd"]).Endpoints, []string{"http://localhost:2379"}) ||
		firstProbe[*probes.Mount](t, gates["etcd-disk"]).Label != "etcd" {
		t.Errorf("as installed: got\n%s", text)
	}

	stock["/etc/default/etcd"] += "\nETCD_CERT_FILE=/pki/a.crt\nDAEMON_ARGS=\"--key-file /pki/a.key\"\n"
	text, gates = propose(t, stock.write(t, t.TempDir()))
	if cert := firstProbe[*probes.Cert](t, gates["etcd-certs"]); cert.Key != "/pki/a.key" || cert.ReadableBy != "etcd" ||
		!slices.Equal(gates["etcd-certs"].Holds, []gate.Unit{"etcd.service"}) {
		t.Errorf("with TLS: got\n%s", text)
	}
}

func TestTheShippedExamplesSetNoTrap(t *testing.T) {
	examples := filepath.Join(fixture.Root(t), "deploy/examples")
	text, err := os.ReadFile(examples + "/config.yaml")
	fixture.Must(t, err)
	if got := findTraps(t, unitNode().write(t, t.TempDir()), string(text), examples+"/user-data.yaml"); len(got) > 0 {
		t.Errorf("got %+v", got)
	}
}
