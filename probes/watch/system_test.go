//go:build system

package watch

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"readygate/gate"
	"readygate/test/fixture"
	"readygate/test/probetest"
)

func TestOwnersAndMounts(t *testing.T) {
	if !probetest.Isolated(t) {
		return
	}
	const disk = "truncate -s 8M disk; mkfs.ext4 -q disk; mkdir a; mount -o loop disk a"
	for _, s := range []scene{
		{"chown and setfacl", "f", "touch f", []string{"chown 1234:1234 f", "setfacl -m u:99:r f"}},
		{"mounted over", "a/b/f", "mkdir -p a/b", []string{"mount -t tmpfs none a", "mkdir a/b", "touch a/b/f", "chmod 700 a", "umount a", "touch a/b/f"}},
		{"same disk again", "a/f", disk, []string{"umount a; mount -o loop disk a; touch a/f", "chmod 600 a/f"}},
		{"file mounted over", "f", "touch f g", []string{"mount --bind g f", "echo x >g"}},
		{"bind mount", "b/f", "mkdir a b; mount --bind a b", []string{"touch a/f", "chmod 600 a/f"}},
		{"directory inside itself", "a/b/f", "mkdir -p a/b; mount --bind a a/b", []string{"touch a/f", "chmod 600 a/f", "umount a/b", "touch a/b/f"}},
		{"mount elsewhere", "a/f", "mkdir a b", []string{"quiet mount -t tmpfs none b"}},
	} {
		t.Run(s.name, func(t *testing.T) { s.play(t, probetest.Tmpfs(t)) })
	}
}

func TestKernelEvents(t *testing.T) {
	if !probetest.Isolated(t) {
		return
	}
	dir := probetest.Tmpfs(t)
	probetest.Sh(t, dir, "mkdir a; mount -t tmpfs none /run; mkdir -p "+unitsDir)
	for _, c := range []struct {
		hints gate.Hints
		steps []string
	}{
		{gate.Hints{Mounts: true}, []string{"mount -t tmpfs none a", "mount -o remount,ro a", "umount a"}},
		{gate.Hints{Addresses: true}, []string{"ip address add 192.0.2.1/24 dev lo", "ip link set lo up", "ip address add 2001:db8::1/64 dev lo"}},
		{gate.Hints{Hostname: true}, []string{"hostname one", "hostname two"}},
		{gate.Hints{Units: []gate.Unit{`a\x2db.mount`}}, []string{`ln -s id '` + unitsDir + `/invocation:a\x2db.mount'`}},
	} {
		l := listen(newHub(t), c.hints)
		for _, step := range c.steps {
			l.wakes.Store(0)
			probetest.Sh(t, dir, step)
			l.await(t, step)
		}
	}
}

// A FUSE mount whose server never answers blocks as a dead NFS mount does.
func TestDeadMountDelaysNoOneElse(t *testing.T) {
	if !probetest.Isolated(t) {
		return
	}
	h, dir := newHub(t), probetest.Tmpfs(t)
	probetest.Sh(t, dir, "mkdir dead; mknod fuse c 10 229")
	listen(h, paths(dir+"/dead/before"))
	server, err := unix.Open(dir+"/fuse", unix.O_RDWR|unix.O_CLOEXEC, 0)
	fixture.Must(t, err)
	fixture.Must(t, unix.Mount("dead", dir+"/dead", "fuse", 0, fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0", server)))
	returned := make(chan struct{})
	go func() {
		listen(h, paths(dir+"/dead/after"))
		close(returned)
	}()
	time.Sleep(100 * time.Millisecond) // lets both block

	l := listen(h, paths(dir+"/f"))
	probetest.Sh(t, dir, "touch f")
	l.await(t, "touch")
	select {
	case <-returned:
		t.Error("the dead mount did not block, so nothing was tested")
	default:
	}
	fixture.Must(t, unix.Close(server))
	<-returned
}

func TestLimitsUsedUp(t *testing.T) {
	if !probetest.InUserNamespace(t) {
		return
	}
	dir := fixture.Dir(t)
	for _, limit := range []string{"instances", "watches"} {
		setLimit := func(n string) { fixture.Must(t, os.WriteFile("/proc/sys/user/max_inotify_"+limit, []byte(n), 0)) }
		setLimit("0")
		var mu sync.Mutex
		var reports []string
		h := newHub(t)
		h.Degraded = func(err error) {
			mu.Lock()
			defer mu.Unlock()
			reports = append(reports, err.Error())
		}
		listen(h, paths(dir+"/a"))
		listen(h, paths(dir+"/b"))

		setLimit("100")
		l := listen(h, paths(dir+"/"+limit))
		probetest.Sh(t, dir, "touch "+limit)
		l.await(t, "the limit was raised")
		fixture.Eventually(t, func() error {
			mu.Lock()
			defer mu.Unlock()
			if len(reports) != 1 || !strings.Contains(reports[0], "fs.inotify.max_user_"+limit) {
				return fmt.Errorf("reports are %q, want one that names the limit", reports)
			}
			return nil
		})
	}
}
