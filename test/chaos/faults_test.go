//go:build node

package chaos

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"readygate/gate"
	"readygate/test/fixture"
	"readygate/test/node"
	"readygate/test/node/controlplane"
)

// A fault is injected, lasts a while and is mended.
type fault struct {
	name   string
	inject func(dice)
}

// A track has one fault at a time, each once in a round. Tracks run side by side, so their faults combine.
type track struct {
	run    *run
	name   string
	faults []fault
	around func(round func()) // if set, it runs each round
	rest   time.Duration      // before each fault, beyond the usual few seconds
	rounds atomic.Int32
}

// exclusive keeps a fault apart from those that it would spoil.
func exclusive(mu *sync.Mutex, inject func(dice)) func(dice) {
	return func(random dice) {
		mu.Lock()
		defer mu.Unlock()
		inject(random)
	}
}

func (r *run) tracks() []*track {
	tracks := []*track{{run: r, name: "etcd", faults: append([]fault{
		{"etcd: members killed", r.killEtcd},
		{"etcd: members paused", r.pauseEtcd},
		{"etcd: node partitioned", r.partition},
		{"etcd: client certificates rotated", r.rotate},
	}, r.guardFaults()...)}}
	for _, m := range r.masters {
		tracks = append(tracks, &track{run: r, name: m.Name, faults: []fault{
			{"daemon: kill -9", exclusive(&m.daemonMu, m.killDaemon)},
			{"daemon: SIGSTOP", exclusive(&m.daemonMu, m.stopDaemon)},
			{"daemon: good reload", m.reload},
			{"daemon: bad reload", exclusive(&m.configMu, exclusive(&m.daemonMu, m.reloadBadly))},
			{"daemon: inotify used up", exclusive(&m.daemonMu, m.denyInotify)},
			{"daemon: stalling clients", m.stallClients},
		}}, &track{run: r, name: m.Name + "'s systemd", rest: 5 * time.Second, faults: []fault{
			{"systemd: daemon-reexec", m.after("daemon-reexec")},
			{"systemd: D-Bus restarted", m.after("restart", "dbus.service")},
		}}, &track{run: r, name: m.Name + "'s disk", faults: []fault{
			{"state: directory full", m.fillDisk},
			{"state: directory read-only", m.freezeDisk},
			{"state: history damaged", m.damageHistory},
		}}, m.editor.track(), m.podTrack())
	}
	return tracks
}

func (t *track) play() {
	for random := t.run.random("faults", t.name); t.run.ctx.Err() == nil; t.rounds.Add(1) {
		if t.around == nil {
			t.playRound(random)
		} else {
			t.around(func() { t.playRound(random) })
		}
	}
}

func (t *track) playRound(random dice) {
	r := t.run
	for _, i := range random.Perm(len(t.faults)) {
		if within(t.rest+random.seconds(2, 5), r.ctx.Done()) {
			return
		}
		f, from := t.faults[i], now()
		f.inject(random)
		r.mu.Lock()
		r.faults[f.name]++
		r.diary = append(r.diary, fmt.Sprintf("%v to %v, %s: %s", from.Round(time.Millisecond), now().Round(time.Millisecond), t.name, f.name))
		r.mu.Unlock()
	}
}

func (m *master) killDaemon(random dice) {
	for range 1 + random.IntN(3) {
		pid := m.mainPID(daemon)
		m.Must("kill", "-KILL", pid)
		fixture.Eventually(m.run.t, func() error {
			if m.mainPID(daemon) == pid {
				return errors.New("the daemon has not been restarted")
			}
			return nil
		})
		time.Sleep(random.seconds(0, 1.5))
	}
}

func (m *master) stopDaemon(random dice) {
	length := random.seconds(2, 8)
	if random.oneIn(5) {
		length = lease + 2*time.Second
	}
	pid := m.mainPID(daemon)
	m.Must("kill", "-STOP", pid)
	time.Sleep(length)
	m.Run("kill", "-CONT", pid) // unless the watchdog has had it
}

// reload is done when the daemon has a gate that only the new config has.
func (m *master) reload(random dice) {
	for range 2 {
		edition := random.IntN(1e6)
		m.writeConfig(edition)
		m.systemctl("reload", daemon)
		m.awaitMetric(fmt.Sprintf(`readygate_gate_open{gate="edition-%d"}`, edition))
	}
}

func (m *master) reloadBadly(random dice) {
	good := m.ReadFile(configPath)
	m.replace(configPath, []string{good + "  typo: {chekcs: []}\n", good[:len(good)-10], "gates:\n\tfile:\n"}[random.IntN(3)], 0o644)
	m.Run("systemctl", "reload", daemon) // which fails
	m.awaitMetric("readygate_config_last_reload_successful 0")
	if random.oneIn(2) {
		m.killDaemon(random)
	}
	time.Sleep(random.seconds(1, 3))
	m.replace(configPath, good, 0o644)
	m.systemctl("reload", daemon)
}

func (m *master) awaitMetric(text string) {
	m.Eventually("sh", "-c", `curl -fsS --max-time 10 http://127.0.0.1:10290/metrics | grep -qF "$0"`, text)
}

// denyInotify runs the daemon and root's waits in a user namespace that has no
// instances or no watches left. The host's limits are neither changed nor used.
func (m *master) denyInotify(random dice) {
	const dropIn, handle = "/run/systemd/system/" + daemon + ".d/inotify.conf", workDir + "/userns"
	limit := []string{"max_inotify_instances", "max_inotify_watches"}[random.IntN(2)]
	if !m.Exists(handle + "-" + limit) {
		m.makeUserNamespace(handle+"-"+limit, limit)
	}
	enter := []string{"nsenter", "--user=" + handle + "-" + limit}
	m.WriteFile(dropIn, "[Service]\nExecStart=\nExecStart=+"+strings.Join(enter, " ")+" readygate serve\n", 0o644)
	m.confinement.Store(&enter)
	m.restartDaemon()
	time.Sleep(random.seconds(3, 6))
	if watches := m.Run("sh", "-c", `grep -rs '^inotify' "/proc/$0/fdinfo"`, m.mainPID(daemon)).Stdout; watches != "" {
		m.run.t.Fatalf("with %s at 0, the daemon still has watches:\n%s", limit, watches)
	}
	m.confinement.Store(nil)
	fixture.Must(m.run.t, os.Remove(m.Path(dropIn)))
	m.restartDaemon()
}

func (m *master) restartDaemon() {
	m.systemctl("daemon-reload")
	m.systemctl("restart", daemon)
}

// makeUserNamespace leaves at handle a namespace with the same users, and that limit at 0.
func (m *master) makeUserNamespace(handle, limit string) {
	t := m.run.t
	holder := m.Start("unshare", "--user", "sh", "-c", "echo $$; exec sleep infinity")
	defer holder.Kill()
	awaitOutput(m, holder)
	process := "/proc/" + strings.TrimSpace(holder.Stdout())
	m.Sh(fmt.Sprintf("for map in uid_map gid_map; do echo 0 0 65536 >%[1]s/$map; done; touch %[2]s; mount --bind %[1]s/ns/user %[2]s", process, handle))
	// A node's /proc/sys is read-only, so the limit is set from the host, and only if the namespace is not the host's.
	own, err := os.Readlink("/proc/self/ns/user")
	fixture.Must(t, err)
	const script = `[ "$(readlink /proc/self/ns/user)" != "$0" ] && echo 0 >"/proc/sys/user/$1"`
	if out, err := exec.Command("nsenter", "--user="+m.Path(handle), "sh", "-c", script, own, limit).CombinedOutput(); err != nil {
		t.Fatalf("cannot lower %s in a new user namespace: %v\n%s", limit, err, out)
	}
}

func awaitOutput(m *master, job *node.Job) {
	fixture.Eventually(m.run.t, func() error {
		if !strings.HasSuffix(job.Stdout(), "\n") {
			return fmt.Errorf("a command on %s has printed nothing but %q", m.Name, job.Stderr())
		}
		return nil
	})
}

func (m *master) stallClients(random dice) {
	stall := []string{"witness", "stall", "/run/readygate/readygate.sock", neverOpen}
	for _, job := range []*node.Job{m.Start(stall...), m.Start(slices.Concat(asNobody, stall)...)} {
		defer job.Kill()
		awaitOutput(m, job)
	}
	time.Sleep(random.seconds(3, 7))
}

// after returns a fault that is a systemctl command, after a pause that leaves the units time to work.
func (m *master) after(args ...string) func(dice) {
	return func(random dice) {
		time.Sleep(random.seconds(0, 6))
		m.systemctl(args...)
	}
}

func (m *master) fillDisk(random dice) {
	ballast := m.Path(stateDir + "/ballast")
	if err := os.WriteFile(ballast, make([]byte, 9<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
		m.run.t.Fatalf("want the state directory to fill up, got %v", err)
	}
	time.Sleep(random.seconds(3, 6))
	fixture.Must(m.run.t, os.Remove(ballast))
}

func (m *master) freezeDisk(random dice) {
	m.Eventually("mount", "-o", "remount,ro", stateDir) // refused while a file is being written
	time.Sleep(random.seconds(2, 5))
	m.Must("mount", "-o", "remount,rw", stateDir)
}

// damageHistory spoils an old line of each file, and leaves a torn write at its end.
func (m *master) damageHistory(random dice) {
	t, dir := m.run.t, m.Path(stateDir+"/history")
	tail, choice := []string{`{"v":1,"crc":1,"event":{"id":"TO`, strings.Repeat("\x00", 512), "\xff\xfe\n{}\n[", "\n\n"}[random.IntN(4)], random.IntN(1e6)
	m.harvest() // a line can be lost only once it has been counted
	// A torn write is a writer's, so it takes the writers' lock.
	lock, err := os.Open(filepath.Join(dir, ".lock"))
	fixture.Must(t, err)
	defer lock.Close()
	fixture.Must(t, unix.Flock(int(lock.Fd()), unix.LOCK_EX))
	paths, _ := filepath.Glob(filepath.Join(dir, "*.jsonl")) // the pattern is valid
	for _, path := range paths {
		text, err := os.ReadFile(path)
		fixture.Must(t, err)
		if spots := m.expendable(text); len(spots) > 0 {
			fixture.Must(t, writeTo(path, 0, func(f *os.File) (int, error) { return f.WriteAt([]byte("\x00#"), spots[choice%len(spots)]) }))
		}
		fixture.Must(t, writeTo(path, os.O_APPEND, func(f *os.File) (int, error) { return f.WriteString(tail) }))
	}
}

// expendable returns the middle of each line but those that no reader could do
// without: a unit's, and a timeout that has not been harvested.
func (m *master) expendable(text []byte) (spots []int64) {
	offset := 0
	for line := range bytes.Lines(text) {
		_, rest, _ := bytes.Cut(line, []byte(`"id":"`))
		id, _, _ := bytes.Cut(rest, []byte(`"`))
		counted := !bytes.Contains(line, []byte(`"type":"timeout"`)) || m.harvested[gate.EventID(id)]
		if len(id) > 0 && counted && !bytes.Contains(line, []byte(`"unit"`)) {
			spots = append(spots, int64(offset+len(line)/2))
		}
		offset += len(line)
	}
	return spots
}

func writeTo(path string, flags int, write func(*os.File) (int, error)) error {
	file, err := os.OpenFile(path, os.O_WRONLY|flags, 0)
	if err != nil {
		return err
	}
	_, err = write(file)
	return errors.Join(err, file.Close())
}

// outage takes one member out, or two, which leaves no quorum.
func (r *run) outage(random dice, signal string, mend func(m *master, pid string)) {
	pids := map[*master]string{}
	for _, i := range random.Perm(len(r.masters))[:1+random.IntN(2)] {
		pids[r.masters[i]] = r.masters[i].mainPID(controlplane.Etcd)
	}
	var cutOff []*master
	if len(pids) > 1 {
		cutOff = r.masters
	}
	r.disturb(cutOff, random.seconds(3, 6), func() {
		for m, pid := range pids {
			m.Must("kill", signal, pid)
		}
	}, func() {
		for m, pid := range pids {
			mend(m, pid)
		}
	})
}

// disturb does something to etcd for a while, during which no write from cutOff can commit.
func (r *run) disturb(cutOff []*master, length time.Duration, begin, end func()) {
	change := func(open bool, apply func()) {
		for _, m := range cutOff {
			m.commits.blur()
		}
		apply()
		for _, m := range cutOff {
			m.commits.become(open)
		}
	}
	change(false, begin)
	time.Sleep(length)
	change(true, end)
	for _, m := range r.masters {
		m.Eventually(controlplane.Etcdctl("put", "/chaos", "mended")...)
	}
}

func (r *run) killEtcd(random dice) {
	r.outage(random, "-KILL", func(m *master, _ string) { m.systemctl("restart", "--no-block", controlplane.Etcd) })
}

func (r *run) pauseEtcd(random dice) {
	r.outage(random, "-STOP", func(m *master, pid string) { m.Must("kill", "-CONT", pid) })
}

func (r *run) partition(random dice) {
	m := r.masters[random.IntN(len(r.masters))]
	r.disturb([]*master{m}, random.seconds(3, 8), func() { r.cluster.Partition(m.Node) }, r.cluster.Heal)
}

// rotate leaves each node's key for etcd without its certificate for a while.
func (r *run) rotate(random dice) {
	certs := map[*master]*fixture.Cert{}
	r.disturb(nil, random.seconds(0.5, 2), func() {
		for _, m := range r.masters {
			certs[m] = m.issue()
			m.WriteFile("/pki/client.key", string(certs[m].KeyPEM), 0o600)
		}
	}, func() {
		for m, cert := range certs {
			m.replace("/pki/client.crt", string(cert.CertPEM), 0o644)
		}
	})
}
