//go:build node

package main

import (
	"testing"
	"time"

	"readygate/test/bench/score"
	"readygate/test/node/kubeadm"
)

// inspectMaster times init and validate on a running kubeadm master, with the time to enter the node.
func inspectMaster(t testing.TB) series {
	m := kubeadm.New(t, 1, kubeadm.Containerd2)[0]
	m.InstallReadygate()
	m.Boot()
	m.Init()
	m.AwaitReady()
	m.Sh("readygate init >/etc/readygate/config.yaml")
	got := series{}
	for range 9 {
		for _, command := range []string{"init", "validate"} {
			began := time.Now()
			m.Must("readygate", command)
			got[command] = append(got[command], score.Millis(time.Since(began)))
		}
	}
	return got
}
