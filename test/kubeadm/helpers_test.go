//go:build node

package kubeadm

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"readygate/gate"
	"readygate/test/fixture"
	"readygate/test/node"
	"readygate/test/node/kubeadm"
	"readygate/test/node/prometheus"
)

const configPath = "/etc/readygate/config.yaml"

// etcdCheck gives a gate of the test's own the connection for its turns.
const etcdCheck = `{etcd: {endpoints: "https://127.0.0.1:2379", ca: /etc/kubernetes/pki/etcd/ca.crt,
      cert: /etc/kubernetes/pki/apiserver-etcd-client.crt, key: /etc/kubernetes/pki/apiserver-etcd-client.key}}`

// newMaster returns a lone master that has run "kubeadm init" without readygate.
func newMaster(t *testing.T, runtime kubeadm.Runtime) *kubeadm.Master {
	t.Helper()
	m := kubeadm.New(t, 1, runtime)[0]
	m.AddEtcdDisk()
	prometheus.Expose(m.Node)
	m.Boot()
	m.Init()
	m.AwaitReady()
	m.AwaitReported("etcd")
	return m
}

// holdPods installs the package, and holds what "init --kubeadm" proposes.
func holdPods(m *kubeadm.Master) {
	m.InstallReadygate()
	m.Sh("readygate init --kubeadm " + kubeadm.ConfigPath + " >" + configPath + "; readygate units sync")
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("want %q in:\n%s", part, text)
		}
	}
}

// awaitText repeats a command until it prints every part, however it exits.
func awaitText(t *testing.T, m *kubeadm.Master, argv []string, parts ...string) {
	t.Helper()
	fixture.Eventually(t, func() error {
		r := m.Run(argv...)
		for _, part := range parts {
			if !strings.Contains(r.Stdout+r.Stderr, part) {
				return fmt.Errorf("want %q from %v", part, r)
			}
		}
		return nil
	})
}

func wantFailure(t *testing.T, r node.Result, parts ...string) {
	t.Helper()
	if r.Code == 0 {
		t.Fatalf("want a failure, got %v", r)
	}
	wantText(t, r.Stdout+r.Stderr, parts...)
}

func metrics() []string { return []string{"curl", "-fsS", "http://127.0.0.1:10290/metrics"} }

// plugins returns a command line that prints the ids of the plugins, whoever started them, and exits 1 if there is none.
func plugins() []string { return kubeadm.Running("/opt/nri/plugins/1[01]-readygate") }

// awaitHeld returns once a pod waits and no hook is deciding on it, and checks that its program does not run.
func awaitHeld(t *testing.T, m *kubeadm.Master, pod, program string) {
	t.Helper()
	fixture.Eventually(t, func() error {
		waits := m.Run(kubeadm.Waiter(pod)...).Code == 0 && m.Run(kubeadm.Running("/usr/bin/readygate pod hook pod/"+pod)...).Code == 1
		if r := m.Run(kubeadm.Running(program)...); r.Code != 1 {
			t.Fatalf("%s runs: %v\n%s", program, r, m.Run("readygate", "history"))
		}
		if !waits {
			return fmt.Errorf("pod/%s does not wait", pod)
		}
		return nil
	})
}

// events returns this boot's events of one type about a pod.
func events(t *testing.T, m *kubeadm.Master, pod string, kind gate.EventType) (found []gate.Event) {
	t.Helper()
	var history struct {
		Boots []struct{ Events []gate.Event }
	}
	fixture.Must(t, json.Unmarshal([]byte(m.Must("readygate", "history", "--json")), &history))
	for _, event := range history.Boots[0].Events {
		if event.Unit == gate.PodUnit(pod) && event.Type == kind {
			found = append(found, event)
		}
	}
	return found
}

func awaitEvents(t *testing.T, m *kubeadm.Master, pod string, kind gate.EventType) (found []gate.Event) {
	t.Helper()
	fixture.Eventually(t, func() error {
		if found = events(t, m, pod, kind); len(found) == 0 {
			return fmt.Errorf("%s has no %q for pod/%s in:\n%s", m.Name, kind, pod, m.Must("readygate", "history"))
		}
		return nil
	})
	return found
}

// wantAllWereHeld checks that each pod of the control plane has passed its gates in this boot.
func wantAllWereHeld(t *testing.T, m *kubeadm.Master) {
	t.Helper()
	m.AwaitReady()
	for _, pod := range kubeadm.Pods {
		awaitEvents(t, m, pod, gate.WaitPassed)
		if unheld := events(t, m, pod, gate.StartedUnheld); len(unheld) > 0 {
			t.Fatalf("%s: %+v", m.Name, unheld)
		}
	}
	m.Await("readygate", "status", "--unmet")
}

func powerCut(m *kubeadm.Master) {
	m.PowerOff()
	m.Boot()
}

// The mark tells a cluster from an empty one with the same members.
func mark(m *kubeadm.Master) { m.Await(kubeadm.Etcdctl("put", "/mark", "the first cluster")...) }

func hasMark(m *kubeadm.Master) bool {
	return m.Await(kubeadm.Etcdctl("get", "/mark", "--print-value-only")...) == "the first cluster"
}
