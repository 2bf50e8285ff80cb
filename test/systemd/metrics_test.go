//go:build node

package systemd

import "testing"

func TestOnlyWrongDataCountsAsWrongData(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.Enable("etcd.service")
	h.Boot()
	h.AwaitActive(daemon)
	h.AwaitActive("etcd")
	h.WriteFile(configPath, `
gates:
  data: {checks: [{etcd_data: /var/lib/etcd/default, interval: 1s}], holds: [etcd]}
  other-fault: {checks: [etcd_data: /etc/passwd], holds: [etcd]}
`, 0o644)
	h.reload()
	h.awaitOutput("want a directory", "readygate", "status", "other-fault")
	h.awaitMetric(`gate_open{gate="data"} 1`)
	h.awaitMetric("etcd_on_wrong_data 0")
	h.Must("mount", "-t", "tmpfs", "tmpfs", "/var/lib/etcd")
	h.awaitMetric("etcd_on_wrong_data 1")
	h.Must("umount", "/var/lib/etcd")
	h.awaitMetric("etcd_on_wrong_data 0")
}
