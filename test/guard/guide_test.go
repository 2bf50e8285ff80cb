//go:build node

package guard

import (
	"bufio"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"readygate/test/fixture"
	"readygate/test/guard/scenario"
	"readygate/test/node"
	"readygate/test/node/controlplane"
)

// The guide needs no apiserver, which is what makes a master heavy, so a unit that sleeps has its name.
func TestTheGuide(t *testing.T) {
	t.Parallel()
	c := node.NewCluster(t, 3)
	for _, n := range c.Nodes {
		n.WriteUnit(controlplane.APIServer, "[Service]\nExecStart=sleep infinity\n")
	}
	p := bootEtcd(t, c)
	for _, n := range c.Nodes {
		install(n)
	}
	first, last := c.Nodes[0], c.Nodes[2]

	t.Log("\n" + first.Sh(scenario.Scripts(t, "restart.md", 2)[0]))

	// Debian's unit has an alias, which must be guarded as etcd is.
	first.Sh("mv /pki/etcd.key /pki/away")
	scenario.WantRefusal(t, first, "etcd2", "it would not start again", "/pki/etcd.key")
	first.Sh("mv /pki/away /pki/etcd.key")
	makeMistakes(t, first, last)

	serials := func() string {
		return first.Must("sh", "-c", "cksum /pki/etcd-peer.crt; systemctl show -p InvocationID etcd")
	}
	before := strings.Split(serials(), "\n")
	for _, n := range c.Nodes {
		cert := p.CA.Issue(t, fixture.CertSpec{CommonName: "new", Names: []string{n.Name, n.IP.String()}})
		n.WriteFile("/root/new/etcd-peer.crt", string(cert.CertPEM), 0o600)
		n.WriteFile("/root/new/etcd-peer.key", string(cert.KeyPEM), 0o600)
	}
	c.Must("sh", "-ec", scenario.Scripts(t, "rotating-certificates.md", 2)[1])
	if after := strings.Split(serials(), "\n"); after[0] == before[0] || after[1] == before[1] {
		t.Errorf("before the rotation %q, and after it %q", before, after)
	}

	scenario.Rebooting(t, c.Nodes, func() { overSSH(t, c.Nodes, scenario.Scripts(t, "rolling-reboot.md", 4)[0]) })

	steps := scenario.Scripts(t, "replacing-a-member.md", 3)
	last.Sh(steps[0])
	first.Sh(etcdctl + steps[1])
	scenario.WantRefusal(t, first, "etcd", "master-2 is down (it has been added, but has not started)")
	last.Sh(steps[2])
	first.Must("readygate", "guard", "etcd")
}

// overSSH runs a script on the host, where ssh has the test run a command on a node.
func overSSH(t *testing.T, nodes []*node.Node, script string) {
	t.Helper()
	shell := exec.CommandContext(t.Context(), "sh", "-c", `ssh() { echo "$*"; read -r code; return "$code"; }`+"\n"+script)
	requests, err := shell.StdoutPipe()
	fixture.Must(t, err)
	answers, err := shell.StdinPipe()
	fixture.Must(t, err)
	fixture.Must(t, shell.Start())
	for lines := bufio.NewScanner(requests); lines.Scan(); {
		login, command, _ := strings.Cut(lines.Text(), " ")
		job := nodes[slices.IndexFunc(nodes, func(n *node.Node) bool { return login == "root@"+n.Name })].Start("sh", "-c", "exec "+command)
		scenario.PowerUntilDone(t, nodes, job)
		r := job.Wait()
		t.Log(r)
		fmt.Fprintln(answers, r.Code)
	}
	fixture.Must(t, shell.Wait())
}

func install(n *node.Node) {
	n.InstallReadygate()
	n.WriteFile("/etc/readygate/config.yaml", n.Must("readygate", "init")+"\n", 0o644)
	n.Must("readygate", "units", "sync")
}
