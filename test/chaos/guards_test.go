//go:build node

package chaos

import (
	"fmt"
	"slices"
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

func (m *master) startGuard(timeout, delay time.Duration) guard {
	stamps := fmt.Sprintf("%s/guard-%d", workDir, now())
	job := m.Start("readygate", "guard", "etcd", "--timeout", timeout.String(), "--", "sh", "-c", slowRestart, stamps, fmt.Sprint(delay.Seconds()))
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
	how, delay, apart := random.IntN(3), random.seconds(4, 6), random.seconds(1, 3)
	if random.oneIn(3) { // long enough for its turn to be overdue
		delay, apart = delay+12*time.Second, apart+12*time.Second
	}
	var first guard
	fixture.Eventually(r.t, func() error {
		first = m.startGuard(time.Second, delay)
		for first.Running() && !m.Exists(first.stamps) {
			time.Sleep(50 * time.Millisecond)
		}
		if !m.Exists(first.stamps) {
			return fmt.Errorf("no guard begins: %v", first.finish())
		}
		return nil
	})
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
