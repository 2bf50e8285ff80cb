//go:build node

package main

import (
	"regexp"
	"strconv"
	"testing"
	"time"

	"readygate/test/bench/score"
	"readygate/test/fixture"
	"readygate/test/node/kubeadm"
)

// inspectMaster times init and validate on a running kubeadm master, with the time
// to enter the node, and how much longer a wait takes with derived gates than with explicit ones.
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
	m.Sh("readygate init --explicit >/run/explicit.yaml; readygate init >/run/derived.yaml")
	for _, units := range []string{"", ", with 1000 unrelated units"} {
		for way, env := range map[string]string{"through the daemon": "", "with no daemon": "READYGATE_RUNTIME_DIR=/run/alone"} {
			explicit, derived := timeWaits(t, m, "explicit", env), timeWaits(t, m, "derived", env)
			for i := range derived {
				got[way+units] = append(got[way+units], derived[i]-explicit[i])
			}
		}
		m.Sh(`for i in $(seq 1000); do printf '[Service]\nExecStart=/bin/true\n' >/etc/systemd/system/other$i.service; done`)
	}
	return got
}

// timeWaits times waits on an open gate from inside the node, each after a manifest was touched.
func timeWaits(t testing.TB, m *kubeadm.Master, config, env string) (millis []float64) {
	out := m.Must("bash", "-ec", `cp /run/`+config+`.yaml /etc/readygate/config.yaml; systemctl restart readygate.service; readygate wait etcd-certs
		for i in $(seq 9); do
			touch /etc/kubernetes/manifests/etcd.yaml
			began=${EPOCHREALTIME/./}; `+env+` readygate wait etcd-certs >/dev/null 2>&1; echo took $((${EPOCHREALTIME/./} - began))
		done`)
	for _, match := range regexp.MustCompile(`took (\d+)`).FindAllStringSubmatch(out, -1) {
		micros, err := strconv.ParseFloat(match[1], 64)
		fixture.Must(t, err)
		millis = append(millis, micros/1000)
	}
	return millis
}
