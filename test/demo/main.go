// Command demo shows readygate holding a control plane for a late key. It runs
// the real daemon, a real etcd with TLS and, if one is on PATH, a real
// kube-apiserver. It needs neither root nor systemd, and listens only on loopback.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"readygate/test/fixture"
)

func main() {
	err := fixture.Within(func(scope *fixture.Scope) {
		interrupted := make(chan os.Signal, 1)
		signal.Notify(interrupted, syscall.SIGINT, syscall.SIGTERM)
		go func() {
			<-interrupted
			scope.Close()
			os.Exit(1)
		}()
		play(newNode(scope))
	})
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func play(n *node) {
	n.say("Building readygate. The node's files are in %s.", n.dir)
	fixture.Binary(n.t)
	if _, err := exec.LookPath("kube-apiserver"); err == nil {
		n.addAPIServer()
	}
	n.say("Its config:")
	n.writeConfig()
	n.serve()

	n.say("The node boots. Each service waits for its gate, as it would in ExecStartPre=. etcd's key has not come yet.")
	etcdHeld := n.start("etcd", "wait", "etcd-certs")
	etcdHeld.AwaitStderr(n.t, "does not exist")
	apiserverHeld := n.start("apiserver", "wait", "etcd")
	apiserverHeld.AwaitStderr(n.t, "does not exist")

	n.say("A provisioner creates the key, still empty.")
	n.putKey(nil, 0o600)
	etcdHeld.AwaitStderr(n.t, "is empty")

	n.say("It fills in the key of another certificate.")
	n.putKey(n.etcd.ClientCert.KeyPEM, 0o600)
	etcdHeld.AwaitStderr(n.t, "another certificate's key")

	n.say("A script with less patience times out, loudly: its last line is the root cause.")
	n.run(124, "script", "wait", "etcd", "--timeout", "2s")
	n.run(1, "operator", "status")
	n.showMetrics("readygate_gate_open", "readygate_gate_timed_out")

	n.say("The right key comes, but anyone can read it.")
	n.putKey(n.etcd.ServerCert.KeyPEM, 0o644)
	etcdHeld.AwaitStderr(n.t, "0644")

	n.say("chmod 600: the gate opens.")
	fixed := time.Now()
	fixture.Must(n.t, os.Chmod(n.keyFile(), 0o600))
	n.finish(0, "etcd", etcdHeld)
	n.say("That took %v. etcd starts; the next gate opens once its writes have committed for a second.", time.Since(fixed).Round(100*time.Microsecond))
	n.startEtcd()
	n.finish(0, "apiserver", apiserverHeld)

	if n.apiserver == nil {
		n.say("No kube-apiserver is on PATH, so the demo leaves out that gate.")
	} else {
		n.say("kube-apiserver starts, and the scheduler is held until it is ready.")
		n.apiserver.Start()
		n.run(0, "scheduler", "wait", "apiserver")
	}

	n.say("Every gate is open, and the timeout stays on the record.")
	n.run(0, "operator", "status")
	n.run(0, "operator", "history")
}
