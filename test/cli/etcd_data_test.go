package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"readygate/test/fixture"
)

func TestLostEtcdDataIsRememberedInTheStateDirectory(t *testing.T) {
	const config = `gates: {disk: {checks: [etcd_data: {path: DIR/data, cert: DIR/crt}]}}`
	bothWays(t, map[string]scenario{"wiped": {config, func(h *host) {
		h.write("crt", string(fixture.NewCA(h.t, "etcd-ca").Issue(h.t, fixture.CertSpec{}).CertPEM))
		h.run("wait", "disk", "--once").exits(0)
		h.write("data/member/snap/db", "x")
		h.run("wait", "disk", "--once").exits(0)
		fixture.Must(h.t, os.RemoveAll(h.path("data")))
		h.run("wait", "disk", "--once").exits(1).endsSaying("rm DIR/state/etcd-data/")
		h.run("wait", "--once", "--etcd-data", "{path: DIR/data, cert: DIR/crt}").exits(1).endsSaying("DIR/data has lost its data")
	}}})
}

func TestAnEtcdOnANewClusterClosesItsOwnGate(t *testing.T) {
	t.Parallel()
	cluster := fixture.StartEtcd(t, fixture.EtcdOptions{})
	member := cluster.Members[0]
	h := newHost(t, fmt.Sprintf("gates: {disk: {checks: [etcd_data: %s]}, etcd: {checks: [etcd: %q]}}", member.DataDir(), member.URL))
	h.run("wait", "etcd").exits(0)
	member.Stop()
	fixture.Must(t, os.RemoveAll(member.DataDir()))
	cluster.Start()
	h.run("wait", "etcd", "--once").exits(1).endsSaying("holds a new, empty cluster", "rm DIR/state/etcd-data/")
	h.serve()
	h.run("wait", "etcd", "--once").exits(1).endsSaying("holds a new, empty cluster")
	records, _ := filepath.Glob(h.path("state/etcd-data/*.json")) // not their directory, where the daemon writes a new one at once
	for _, record := range records {
		fixture.Must(t, os.Remove(record))
	}
	h.run("wait", "disk", "etcd").exits(0)
}
