//go:build system

package cli

import (
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"readygate/test/fixture"
)

// The commands of docs/reference/turns.md.
func TestEtcdctlTakesAndEndsATurn(t *testing.T) {
	t.Parallel()
	c := newCluster(t, fixture.StartEtcd(t, fixture.EtcdOptions{}), "etcd")
	etcdctl := func(args ...string) *exec.Cmd {
		return exec.Command("etcdctl", append([]string{"--endpoints", c.etcd.Endpoints()[0]}, args...)...)
	}
	lock := fixture.Start(t, etcdctl("lock", "/readygate/locks/etcd"))
	c.places(1)
	h, service := c.queued("an unnamed etcd client has had the turn")
	lock.Signal(syscall.SIGINT)
	service.awaitSaying("running")

	queue, err := etcdctl("get", "--prefix", "--sort-by=CREATE", "/readygate/locks/etcd/").Output()
	fixture.Must(t, err)
	key, value, _ := strings.Cut(string(queue), "\n")
	contains(t, "the place's value", value, `{"version":1,"node":"master-0"`)
	fixture.Must(t, etcdctl("del", key).Run())
	contains(t, "why the turn ended", h.only("turn-expired").Message, "lease")
}
