package cli

import (
	"os"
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
