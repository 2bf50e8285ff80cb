//go:build node

package node

import (
	"context"
	"fmt"
	"net"
	"os"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// HubIP is the address of the cluster's switch, where [Cluster.StartOnHub]
// runs programs.
const HubIP = "192.0.2.1"

func netnsPath(name string) string { return "/run/netns/" + name }

func (c *Cluster) hub() string { return string(c.space) + "-hub" }

func (c *Cluster) createBridge() {
	c.t.Helper()
	mustHost(c.t, "ip", "netns", "add", c.hub())
	c.ip(c.hub(), "link set lo up")
	c.ip(c.hub(), "link add switch up type bridge")
	c.ip(c.hub(), "address add "+HubIP+"/24 dev switch")
}

func (n *Node) plugIn() {
	n.t.Helper()
	c := n.cluster
	mustHost(n.t, "ip", "netns", "add", n.id())
	c.ip(c.hub(), "link add "+n.Name+" master switch type veth peer name eth0 netns "+n.id())
	c.ip(n.id(), "link set lo up")
	c.ip(n.id(), "link set eth0 up")
	c.ip(n.id(), "address add "+n.IP.String()+"/24 dev eth0")
}

func (n *Node) setLink(state string) {
	n.t.Helper()
	n.cluster.ip(n.cluster.hub(), "link set "+n.Name+" "+state)
}

func (c *Cluster) ip(namespace, command string) {
	c.t.Helper()
	mustHost(c.t, append([]string{"ip", "-n", namespace}, strings.Fields(command)...)...)
}

// Partition silently drops every packet between the given nodes and the rest.
// The hub still reaches all of them. It replaces any earlier partition.
func (c *Cluster) Partition(side ...*Node) {
	c.t.Helper()
	apart := map[string]bool{}
	for _, n := range side {
		apart[n.Name] = true
	}
	for _, n := range c.Nodes {
		rules := "flush ruleset; add table ip partition; " +
			"add chain ip partition input { type filter hook input priority 0; }"
		for _, peer := range c.Nodes {
			if apart[peer.Name] != apart[n.Name] {
				rules += fmt.Sprintf("; add rule ip partition input ip saddr %s drop", peer.IP)
			}
		}
		mustHost(c.t, "nsenter", "--net="+netnsPath(n.id()), "nft", rules)
	}
}

// Heal ends a partition.
func (c *Cluster) Heal() {
	c.t.Helper()
	c.Partition()
}

// StartOnHub begins one of the host's programs, such as Prometheus, on the
// cluster's network. It sees the host's files and knows nodes only by address.
func (c *Cluster) StartOnHub(argv ...string) *Job {
	c.t.Helper()
	group := c.space.cgroup().child("hub")
	check(c.t, group.create())
	enter := []string{"nsenter", "--net=" + netnsPath(c.hub()), "--"}
	return start(c.t, "hub: "+strings.Join(argv, " "), group.wrap(append(enter, argv...)...))
}

// Dial connects from the hub to an IP address and port. It fits
// http.Transport.DialContext, and is safe to call from any goroutine.
func (c *Cluster) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return dialIn(ctx, c.hub(), network, address)
}

// Dial is like [Cluster.Dial] from inside the node, so it reaches its loopback.
func (n *Node) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return dialIn(ctx, n.id(), network, address)
}

func dialIn(ctx context.Context, namespace, network, address string) (conn net.Conn, err error) {
	// A name would be looked up and dialled from other threads, on the host's network.
	if name, _, _ := net.SplitHostPort(address); net.ParseIP(name) == nil {
		return nil, fmt.Errorf("cannot dial %q: want an IP address and a port", address)
	}
	ns, err := os.Open(netnsPath(namespace))
	if err != nil {
		return nil, err
	}
	defer ns.Close()
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // never unlocked, so the thread ends with this goroutine
		if err = unix.Setns(int(ns.Fd()), unix.CLONE_NEWNET); err == nil {
			conn, err = new(net.Dialer).DialContext(ctx, network, address)
		}
	}()
	<-done
	return conn, err
}
