//go:build node

package chaos

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"readygate/test/fixture"
	"readygate/test/node"
	"readygate/test/node/controlplane"
)

// Guards restart etcd among etcd's own faults, and beside all the others.
func (r *run) guardFaults() []fault {
	return []fault{
		{"guards: all at once", func(random dice) { r.wantSuccess(startGuards(random, r.masters)) }},
		{"guards: a member is out", r.guardWithOneOut},
		{"guards: one killed or cut off", r.loseGuard},
		{"guards: one signalled, whose script has a child", r.signalGuard},
		{"guards: a member flaps", r.guardWithOneFlapping},
		{"guards: a bad change on every master", r.rollOutBadChange},
	}
}

// slowRestart stamps the file $0 before it stops etcd, and once etcd is ready
// again. systemctl fails while systemd re-executes.
const slowRestart = `exec >"$0" 2>/dev/null
sleep "$1"; date +%s%N
until systemctl stop etcd; do sleep 0.1; done
until systemctl start etcd; do sleep 0.1; done
date +%s%N`

// A guard is one run of readygate guard.
type guard struct {
	*master
	*node.Job
	stamps string
}

func (m *master) startGuard(timeout, delay time.Duration, launcher ...string) guard {
	stamps := fmt.Sprintf("%s/guard-%d", workDir, now())
	job := m.Start(slices.Concat([]string{"readygate", "guard", "etcd", "--timeout", timeout.String(), "--"}, launcher,
		[]string{"sh", "-c", slowRestart, stamps, fmt.Sprint(delay.Seconds())})...)
	return guard{m, job, stamps}
}

// finish waits for the guard and its command, which may outlive it, and notes what they did.
func (g guard) finish() node.Result {
	result := g.Wait()
	seen := absence{node: g.Name, guard: result.String()}
	if g.Exists(g.stamps) {
		var stopped, back int64
		fixture.Eventually(g.run.t, func() error {
			_, err := fmt.Sscanf(g.ReadFile(g.stamps), "%d\n%d\n", &stopped, &back)
			return err
		})
		seen.span = span{now() - time.Since(time.Unix(0, stopped)), now() - time.Since(time.Unix(0, back))}
	}
	g.run.observe(func(o *observations) { o.absences = append(o.absences, seen) })
	return result
}

func startGuards(random dice, masters []*master) (guards []guard) {
	for _, m := range masters {
		guards = append(guards, m.startGuard(2*time.Minute, random.seconds(0, 1)))
	}
	return guards
}

// wantSuccess keeps a guard that lets nothing through from scoring well.
func (r *run) wantSuccess(guards []guard) {
	for _, g := range guards {
		if result := g.finish(); result.Code != 0 {
			r.t.Errorf("a guard in a healthy cluster failed: %v", result)
		}
	}
}

func (r *run) pickMaster(random dice) (one *master, others []*master) {
	i := random.IntN(len(r.masters))
	return r.masters[i], slices.Delete(slices.Clone(r.masters), i, i+1)
}

func (r *run) guardWithOneOut(random dice) {
	out, others := r.pickMaster(random)
	pid := out.mainPID(controlplane.Etcd)
	var cutOff []*master
	begin, end := func() { out.Must("kill", "-STOP", pid) }, func() { out.Must("kill", "-CONT", pid) }
	switch random.IntN(3) {
	case 0:
		begin, end = func() { out.Must("kill", "-KILL", pid) }, func() { out.systemctl("restart", "--no-block", controlplane.Etcd) }
	case 1:
		cutOff, begin, end = []*master{out}, func() { r.cluster.Partition(out.Node) }, r.cluster.Heal
	}
	r.disturb(cutOff, 0, func() {
		begin()
		from := now()
		for _, g := range []guard{others[0].startGuard(2*time.Second, 0), others[1].startGuard(2*time.Second, 0)} {
			g.finish()
		}
		r.observe(func(o *observations) {
			o.absences = append(o.absences, absence{node: out.Name, span: span{from, now()}})
		})
	}, end)
}

// loseGuard kills a guard, cuts it off or both, while its command has yet to stop etcd and the others are waiting.
func (r *run) loseGuard(random dice) {
	m, others := r.pickMaster(random)
	const timeout = 8 * time.Second // which must cover its first look, or it runs nothing
	how, delay, apart := random.IntN(3), random.seconds(4, 6), random.seconds(1, 3)
	if random.oneIn(3) { // long enough for its turn to be overdue
		delay, apart = delay+timeout+11*time.Second, apart+timeout+11*time.Second
	}
	first := m.beginGuard(timeout, delay)
	if how != 0 {
		first.Signal(syscall.SIGKILL)
	}
	waiting := startGuards(random, others)
	if how != 1 {
		r.disturb([]*master{m}, apart, func() { r.cluster.Partition(m.Node) }, r.cluster.Heal)
	}
	first.finish()
	r.wantSuccess(waiting)
}

// beginGuard returns a guard whose command has begun.
func (m *master) beginGuard(timeout, delay time.Duration, launcher ...string) (g guard) {
	fixture.Eventually(m.run.t, func() error {
		if g = m.startGuard(timeout, delay, launcher...); !m.begins(g.Job, g.stamps) {
			return fmt.Errorf("no guard begins: %v", g.finish())
		}
		return nil
	})
	return g
}

// begins reports whether a guard's command makes its mark before the guard ends.
func (m *master) begins(guard *node.Job, mark string) bool {
	for guard.Running() && !m.Exists(mark) {
		time.Sleep(50 * time.Millisecond)
	}
	return m.Exists(mark)
}

// signalGuard ends a guard's script, whose child goes on to stop etcd while the others are waiting.
func (r *run) signalGuard(random dice) {
	m, others := r.pickMaster(random)
	first := m.beginGuard(time.Minute, random.seconds(5, 8), "sh", "-c", `"$@" & wait`, "sh")
	first.Signal([]syscall.Signal{syscall.SIGTERM, syscall.SIGHUP}[random.IntN(2)])
	waiting := startGuards(random, others)
	first.finish()
	r.wantSuccess(waiting)
}

// guardWithOneFlapping gives guards that have seen a member down a few seconds in which it is up.
func (r *run) guardWithOneFlapping(random dice) {
	out, others := r.pickMaster(random)
	start := func() { out.systemctl("restart", "--no-block", controlplane.Etcd) }
	r.disturb(nil, 0, func() {
		out.systemctl("stop", controlplane.Etcd)
		from := now()
		guards := []guard{others[0].startGuard(9*time.Second, 0), others[1].startGuard(9*time.Second, 0)}
		for _, g := range guards {
			for g.Running() && !strings.Contains(g.Stderr(), out.Name) {
				time.Sleep(50 * time.Millisecond)
			}
		}
		start()
		time.Sleep(4 * time.Second)
		out.systemctl("stop", controlplane.Etcd)
		for _, g := range guards {
			g.finish()
		}
		r.observe(func(o *observations) {
			o.absences = append(o.absences, absence{node: out.Name, span: span{from, now()}})
		})
	}, start)
}
