//go:build node

package node

import (
	"cmp"
	_ "embed"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// Patience bounds every wait in this package. It is long because it only has
// to tell a hang from a busy machine.
const Patience = 3 * time.Minute

//go:embed image.sh
var imageScript string

// A Debian is the suite that a node runs.
type Debian string

// The suites that tests run on. READYGATE_TEST_DEBIAN replaces the default, Debian12.
const (
	Debian12 Debian = "bookworm" // systemd 252
	Debian13 Debian = "trixie"   // systemd 257
)

// A Cluster is a set of nodes on one network.
type Cluster struct {
	Nodes []*Node

	t     testing.TB
	space workspace
}

// New returns one node, master-0, that is still powered off, so that its disk
// can be prepared.
func New(t testing.TB) *Node {
	t.Helper()
	return NewCluster(t, 1).Nodes[0]
}

// NewOn is New for a test that needs a certain systemd.
func NewOn(t testing.TB, suite Debian) *Node {
	t.Helper()
	return newCluster(t, 1, suite).Nodes[0]
}

// Boot returns one running node.
func Boot(t testing.TB) *Node {
	t.Helper()
	n := New(t)
	n.Boot()
	return n
}

// NewCluster returns powered-off nodes called master-0, master-1 and so on,
// at 192.0.2.10, 192.0.2.11 and so on.
func NewCluster(t testing.TB, size int) *Cluster {
	t.Helper()
	return newCluster(t, size, cmp.Or(Debian(os.Getenv("READYGATE_TEST_DEBIAN")), Debian12))
}

func newCluster(t testing.TB, size int, suite Debian) *Cluster {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Fatal("node tests need root")
	}
	image, err := host("sh", "-c", imageScript, "image.sh", string(suite))
	if err != nil {
		t.Fatalf("cannot build the base image (./test/run installs what that needs): %v", err)
	}
	space, release, err := claimWorkspace()
	if err != nil {
		t.Fatal(err)
	}
	c := &Cluster{t: t, space: space}
	t.Cleanup(func() {
		if t.Failed() {
			for _, n := range c.Nodes {
				n.logJournal()
			}
		}
		if err := release(); err != nil {
			t.Errorf("cannot remove the cluster: %v", err)
		}
	})

	c.createBridge()
	hosts := "127.0.0.1 localhost\n::1 localhost\n"
	for i := range size {
		n := &Node{
			Name:    fmt.Sprintf("master-%d", i),
			IP:      netip.AddrFrom4([4]byte{192, 0, 2, byte(10 + i)}),
			t:       t,
			cluster: c,
		}
		n.createDisk(strings.TrimSpace(image))
		n.plugIn()
		hosts += fmt.Sprintf("%s %s\n", n.IP, n.Name)
		c.Nodes = append(c.Nodes, n)
	}
	for _, n := range c.Nodes {
		n.WriteFile("/etc/hostname", n.Name+"\n", 0o644)
		n.WriteFile("/etc/hosts", hosts, 0o644)
	}
	return c
}

// Boot powers every node on at once, and returns as [Node.Boot] does.
func (c *Cluster) Boot() {
	c.t.Helper()
	for _, n := range c.Nodes {
		n.powerOn()
	}
	for _, n := range c.Nodes {
		n.awaitSystemd()
	}
}

// Start begins the same command on every node.
func (c *Cluster) Start(argv ...string) []*Job {
	c.t.Helper()
	jobs := make([]*Job, len(c.Nodes))
	for i, n := range c.Nodes {
		jobs[i] = n.Start(argv...)
	}
	return jobs
}

// Must runs the same command on every node at once, and wants each to exit 0.
func (c *Cluster) Must(argv ...string) {
	c.t.Helper()
	for _, job := range c.Start(argv...) {
		job.Must()
	}
}

func (n *Node) createDisk(image string) {
	n.t.Helper()
	upper, work := filepath.Join(n.dir(), "upper"), filepath.Join(n.dir(), "work")
	for _, dir := range []string{upper, work, n.Disk()} {
		check(n.t, os.MkdirAll(dir, 0o755))
	}
	// The disk outlives no host reboot, so "volatile" spares it every fsync.
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,volatile", image, upper, work)
	if err := unix.Mount(n.id(), n.Disk(), "overlay", 0, options); err != nil {
		n.t.Fatalf("cannot mount an overlay on %s: %v", n.Disk(), err)
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// poll calls try until it succeeds, and returns its last error if it never does.
func poll(try func() error) error {
	deadline := time.Now().Add(Patience)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		err := try()
		if err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}
