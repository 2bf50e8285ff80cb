//go:build node

package main

import (
	"fmt"
	"testing"
	"time"

	"readygate/test/bench/score"
	"readygate/test/node/kubeadm"
)

// slowDisk has the mount of etcd's disk wait, as for a volume that is attached late.
const slowDisk = `[Unit]
DefaultDependencies=no
[Service]
Type=oneshot
ExecStart=sh -c 'until [ -e /run/disk-attached ]; do sleep 0.05; done'
`

// attach brings the disk, and prints "ours" or "empty" once the apiserver is ready. Its arguments
// ask for the namespaces, which a cluster that lacks kubeadm's role bindings refuses.
const attach = `touch /run/disk-attached
until curl -fsk https://127.0.0.1:6443/readyz >/dev/null; do sleep 0.1; done
case $("$@" 2>&1) in *'"ours"'*) echo ours ;; *'error: 403'*) echo empty ;; *) exit 1 ;; esac`

// lateDisk boots a master with readygate and one without, whose etcd disks come after a ninth of
// longest, a third and all of it. It times each from then until its apiserver is ready.
func lateDisk(t testing.TB, longest time.Duration) series {
	masters := map[string]*kubeadm.Master{"held": beforeKubeadm(t, true), "plain": beforeKubeadm(t, false)}
	namespaces := kubeadm.API("/api/v1/namespaces")
	for _, m := range masters {
		m.Init()
		m.Await(append(namespaces, "--json", `{"metadata": {"name": "ours"}}`)...)
		m.PowerOff()
		m.WriteUnit("attach-disk.service", slowDisk)
		m.WriteFile("/etc/fstab", kubeadm.EtcdDisk+" /var/lib/etcd none bind,nofail,x-systemd.requires=attach-disk.service 0 0\n", 0o644)
	}
	got := series{}
	for _, delay := range []time.Duration{longest / 9, longest / 3, longest} {
		for _, m := range masters {
			m.Boot()
		}
		time.Sleep(delay)
		for _, name := range []string{"plain", "held"} { // the first is up by now, and does not delay the second
			began := time.Now()
			data := masters[name].Must(append([]string{"sh", "-c", attach, "sh"}, namespaces...)...)
			got[fmt.Sprint(name, " ", delay, " ", data)] = []float64{score.Millis(time.Since(began))}
			masters[name].PowerOff()
			masters[name].Chroot("rm", "-rf", "/var/lib/etcd/member") // on the root disk
		}
	}
	return got
}
