package watch

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"readygate/gate"
	"readygate/test/fixture"
	"readygate/test/probetest"
)

// A listener counts the wakes of one subscription.
type listener struct {
	wakes atomic.Int64
	stop  func()
}

func newHub(t testing.TB) *Hub {
	h := New()
	t.Cleanup(func() { fixture.Must(t, h.Close()) })
	return h
}

func listen(h *Hub, hints gate.Hints) *listener {
	l := &listener{}
	l.stop = h.Watch(hints, func() { l.wakes.Add(1) })
	return l
}

func paths(all ...string) gate.Hints { return gate.Hints{Paths: all} }

func (l *listener) await(t *testing.T, what string) {
	t.Helper()
	fixture.Eventually(t, func() error {
		if l.wakes.Load() == 0 {
			return fmt.Errorf("no wake after: %s", what)
		}
		return nil
	})
}

// settle returns once every earlier file event has been dealt with. Events keep
// their order, so it is enough to see one more through.
func settle(t *testing.T, h *Hub) {
	t.Helper()
	path := fixture.WriteFile(t, filepath.Join(fixture.Dir(t), "last"), "", 0o600)
	last := listen(h, paths(path))
	defer last.stop()
	fixture.Must(t, os.Chmod(path, 0o644))
	last.await(t, "the last event")
	fixture.Eventually(t, func() error {
		h.mu.Lock()
		defer h.mu.Unlock()
		for s := range h.walkers {
			if s.walking {
				return fmt.Errorf("still following %s", s.paths)
			}
		}
		return nil
	})
}

// A scene is a path and what happens to it. Each step must wake the
// subscription, unless it begins with "quiet".
type scene struct {
	name, path, setUp string
	steps             []string
}

func (s scene) play(t *testing.T, dir string) {
	probetest.Sh(t, dir, s.setUp)
	h := newHub(t)
	l := listen(h, paths(dir+"/"+s.path))
	for _, step := range s.steps {
		settle(t, h)
		l.wakes.Store(0)
		script, quiet := strings.CutPrefix(step, "quiet ")
		probetest.Sh(t, dir, script)
		if !quiet {
			l.await(t, step)
		} else if settle(t, h); l.wakes.Load() != 0 {
			t.Errorf("woken by: %s", script)
		}
	}
}

func TestFileEvents(t *testing.T) {
	const deep = "mkdir -p a/b/c; touch a/b/c/f"
	for _, s := range []scene{
		{"life of a file", "f", "", []string{": >f", "echo x >f", "chmod 600 f", "chown $(id -u) f", "touch f", "rm f", ": >f", "echo x >>f"}},
		{"rename into place", "f", "touch f", []string{"quiet echo 1 >f.tmp", "mv f.tmp f", "chmod 600 f", "echo 2 >t; mv t f", "echo 3 >f", "mv f g", "quiet echo 4 >g"}},
		{"symlink swap", "f", "touch a b; ln -s a f", []string{"quiet chmod 600 b", "ln -s b t; mv -T t f", "chmod 644 b", "quiet chmod 600 a"}},
		{"..data swap", "f", "mkdir ..1 ..2; touch ..1/f ..2/f; ln -s ..1 ..data; ln -s ..data/f f", []string{
			"ln -s ..2 ..tmp; mv -T ..tmp ..data", "quiet rm -r ..1", "echo x >..2/f",
		}},
		{"target elsewhere", "a/f", `mkdir a b c; ln -s ../b/f a/f; ln -s "$PWD/c/f" b/f`, []string{"touch c/f", "chown $(id -u) c/f", "chmod 700 c", "rm b/f"}},
		{"symlink loop", "f", "ln -s g f; ln -s f g", []string{"rm g", "touch g"}},
		{"hard link", "a/f", "mkdir a b; touch a/f; ln a/f b/g", []string{"chmod 600 b/g", "echo x >b/g"}},
		{"ancestor's mode", "a/b/c/f", deep, []string{"chmod 700 a/b/c", "chmod 700 a"}},
		{"ancestor renamed", "a/b/c/f", deep, []string{"mv a z", "quiet chmod 600 z/b/c/f", deep, "chmod 600 a/b/c/f", "mv a y; mv z a", "chmod 644 a/b/c/f"}},
		{"ancestor removed", "a/b/c/f", deep, []string{"rm -r a", deep, "rm -r a; " + deep, "chmod 600 a/b/c/f"}},
		{"removed while open", "a/f", "mkdir a", []string{"exec 3<a; rmdir a; mkdir a", "touch a/f"}},
		{"parents come later", "a/b/c/f", "", []string{"mkdir -p a/b/c", "touch a/b/c/f"}},
		{"parent is a file at first", "a/f", "touch a", []string{"rm a; mkdir a", "touch a/f"}},
		{"glob", "*.key", "touch a.key", []string{"chmod 600 a.key", "quiet touch a.crt .b.key", "touch b.key", "echo x >b.key", "rm a.key"}},
		{"glob of directories", "m-*/pki/?.key", "", []string{"quiet mkdir other", "mkdir -p m-1/pki", "touch m-1/pki/a.key", "quiet touch m-1/pki/ab.key m-1/x"}},
		{"glob of symlinks", "a/*", "mkdir a; touch f; ln -s ../f a/f", []string{"chmod 600 f"}},
		{"brackets in a name", "f[1]", "", []string{"touch 'f[1]'"}},
		{"FIFO", "f", "", []string{"mkfifo f", "chmod 600 f"}},
		{"busy neighbours", "a/f", "mkdir a; touch a/f", []string{"quiet touch g a/g; echo x >a/g; chmod 600 a/g; mv a/g a/h; rm a/h; mkdir a/d"}},
	} {
		t.Run(s.name, func(t *testing.T) { s.play(t, fixture.Dir(t)) })
	}
}

func TestDirectoryBecomesReadable(t *testing.T) {
	if probetest.AsNobody(t) {
		scene{path: "a/f", setUp: "mkdir -m 0 a", steps: []string{"chmod 700 a", "touch a/f"}}.play(t, fixture.Dir(t))
	}
}

func TestAWakeFollowsAFileMadeWithItsParents(t *testing.T) {
	h, dir := newHub(t), fixture.Dir(t)
	for i := range 100 {
		path := filepath.Join(dir, strconv.Itoa(i), "b/c/f")
		seen := &listener{}
		stop := h.Watch(paths(path), func() {
			if _, err := os.Stat(path); err == nil {
				seen.wakes.Add(1)
			}
		})
		fixture.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		fixture.Must(t, os.WriteFile(path, nil, 0o600))
		seen.await(t, path)
		stop()
	}
}

func TestTwoNamesOfOneFile(t *testing.T) {
	h, dir := newHub(t), fixture.Dir(t)
	probetest.Sh(t, dir, "touch a; ln a b; ln a c")
	a, b := listen(h, paths(dir+"/a")), listen(h, paths(dir+"/b"))
	probetest.Sh(t, dir, "chmod 600 c")
	a.await(t, "chmod")
	b.await(t, "chmod")

	a.stop()
	settle(t, h)
	b.wakes.Store(0)
	probetest.Sh(t, dir, "chmod 644 c")
	b.await(t, "chmod once the first name is no longer watched")
}

func TestOneEventWakesOneOfAThousand(t *testing.T) {
	h, dir := newHub(t), fixture.Dir(t)
	var all []*listener
	for i := range 1000 {
		all = append(all, listen(h, paths(filepath.Join(dir, strconv.Itoa(i)))))
	}
	probetest.Sh(t, dir, "touch 500")
	settle(t, h)
	for i, l := range all {
		if woken := l.wakes.Load() > 0; woken != (i == 500) {
			t.Errorf("subscription %d: woken is %t", i, woken)
		}
		l.stop()
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if left := h.files.notifier.WatchList(); len(left) > 0 || h.files.root != nil || len(h.files.byInode) > 0 {
		t.Errorf("watches are left after every stop: %v", left)
	}
}

func TestOverflow(t *testing.T) {
	h, dir := newHub(t), fixture.Dir(t)
	limit, err := strconv.Atoi(probetest.Sh(t, dir, "touch 0 1; cat /proc/sys/fs/inotify/max_queued_events"))
	fixture.Must(t, err)
	l := listen(h, paths(dir+"/a/f"))

	func() {
		h.mu.Lock() // stalls the event loop
		defer h.mu.Unlock()
		const readAhead = 5000
		for i := range limit + readAhead {
			fixture.Must(t, os.Chmod(filepath.Join(dir, strconv.Itoa(i%2)), 0o600))
		}
		probetest.Sh(t, dir, "mkdir a")
	}()
	l.await(t, "an event lost to overflow")
	settle(t, h)
	l.wakes.Store(0)
	probetest.Sh(t, dir, "touch a/f")
	l.await(t, "an event in the directory that was missed")
}

func descriptors(t *testing.T) (all string) {
	entries, err := os.ReadDir("/proc/self/fd")
	fixture.Must(t, err)
	for _, entry := range entries {
		target, _ := os.Readlink("/proc/self/fd/" + entry.Name())
		all += target + " "
	}
	return all
}

func TestOpensOnlyWhatIsNeeded(t *testing.T) {
	before := descriptors(t)
	h := New()
	listen(h, gate.Hints{})
	if now := descriptors(t); now != before {
		t.Errorf("with no hints, descriptors went from %s to %s", before, now)
	}
	listen(h, gate.Hints{Hostname: true})
	if now := descriptors(t); strings.Contains(now, "inotify") || !strings.Contains(now, "hostname") {
		t.Errorf("for the hostname, descriptors are %s", now)
	}
	listen(h, gate.Hints{Paths: []string{"/"}, Mounts: true, Addresses: true, Clock: true})
	fixture.Must(t, h.Close())
	listen(h, paths("/")).stop()
	if now := descriptors(t); now != before {
		t.Errorf("after Close, descriptors went from %s to %s", before, now)
	}
}

// A test may not step the clock, so this asks the kernel how the timer is set.
func TestClockTimerIsCancelledByAStep(t *testing.T) {
	fd, err := openClockTimer()
	fixture.Must(t, err)
	defer os.NewFile(uintptr(fd), "timer").Close()
	info, err := os.ReadFile("/proc/self/fdinfo/" + strconv.Itoa(fd))
	fixture.Must(t, err)
	for _, want := range []string{"clockid: 0\n", "ticks: 0\n", "settime flags: 03\n"} {
		if !strings.Contains(string(info), want) {
			t.Errorf("want %q in:\n%s", want, info)
		}
	}
}

// BenchmarkWake times a change to one of many watched files until its wake.
func BenchmarkWake(b *testing.B) {
	for _, event := range []string{"chmod", "create"} {
		for _, others := range []int{0, 1000} {
			b.Run(fmt.Sprintf("%s/others=%d", event, others), func(b *testing.B) {
				h, dir := newHub(b), fixture.Dir(b)
				for i := range others {
					listen(h, paths(fixture.WriteFile(b, filepath.Join(dir, strconv.Itoa(i)), "", 0o600)))
				}
				var total time.Duration
				for b.Loop() {
					change := func() error { return os.Symlink("nowhere", dir+"/f") }
					if event == "chmod" {
						fixture.WriteFile(b, dir+"/f", "", 0o600)
						change = func() error { return os.Chmod(dir+"/f", 0o644) }
					}
					time.Sleep(time.Millisecond) // lets the events of the set-up pass
					woken := make(chan time.Time, 16)
					stop := h.Watch(paths(dir+"/f"), func() { woken <- time.Now() })
					start := time.Now()
					fixture.Must(b, change())
					total += (<-woken).Sub(start)
					stop()
					fixture.Must(b, os.Remove(dir+"/f"))
				}
				b.ReportMetric(float64(total.Nanoseconds())/float64(b.N), "ns/op")
			})
		}
	}
}
