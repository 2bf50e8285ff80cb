//go:build node

package chaos

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"readygate/test/fixture"
)

const (
	// ample is the timeout of a wait that is meant to pass.
	ample       = 20 * time.Second
	heldTimeout = 2 * time.Second
	settleFor   = 2 * time.Second
)

// A lane does one wait or one start after another, on a gate of its own.
type lane struct {
	gate    string
	config  string // OPTIONS stands for options that a reload changes
	play    func(dice)
	collect func() // if it has more to tell after the run
}

func (m *master) newLanes() []lane {
	lanes := []lane{
		m.fileLane("file", nil), m.fileLane("user", asNobody), m.execLane(), m.certLane(), m.stableLane(), m.etcdLane(),
		m.oneOffLane("one-off", nil), m.oneOffLane("user-one-off", asNobody),
		m.heldLane("held"), m.heldLane("needed", "needs-1", "needs-2"), m.turnLane("turn-a", ample), m.turnLane("turn-b", ample/2),
		m.podLane(),
	}
	// A long run gets more lanes, about as many as two cores can keep up with.
	for i := range min(m.run.leastWaits/usualWaits-1, 4) {
		lanes = append(lanes, m.fileLane(fmt.Sprint("file-", i), nil), m.fileLane(fmt.Sprint("user-", i), asNobody), m.oneOffLane(fmt.Sprint("one-off-", i), nil))
	}
	return lanes
}

func fileGate(name, path, more string) string {
	return fmt.Sprintf("  %s: {checks: [{file: %s, OPTIONS}], %s}\n", name, path, more)
}

// A caller runs waits from outside any unit.
type caller struct {
	*master
	wait      wait // what they have in common
	condition *condition
	user      []string // nil for root
	command   string
	args      []string
}

// call runs one wait, and meanwhile whatever is to happen during it.
func (c caller) call(timeout time.Duration, meanwhile func(done <-chan struct{})) {
	prefix := c.user
	if confinement := c.confinement.Load(); prefix == nil && confinement != nil {
		prefix = *confinement
	}
	w := c.wait
	w.node, w.truth, w.timeout, w.from = c.Name, &c.condition.truth, timeout, now()
	job := c.Start(slices.Concat(prefix, []string{"readygate", c.command, "--timeout", fmt.Sprint(timeout.Milliseconds(), "ms")}, c.args)...)
	ended := make(chan instant, 1)
	go func() {
		<-job.Done()
		ended <- now()
	}()
	if meanwhile != nil {
		meanwhile(job.Done())
	}
	if !within(timeout+releasePatience, job.Done()) {
		job.Kill()
	}
	result := job.Wait()
	w.to, w.exit, w.stderr = <-ended, result.Code, result.Stderr
	c.run.observe(func(o *observations) { o.waits = append(o.waits, w) })
}

// play does a wait whose precondition holds already, comes in time, comes at the deadline or never comes.
func (c caller) play(random dice) {
	script, short, delay, pause := random.IntN(10), random.seconds(0.3, 2), random.seconds(0.1, 1.5), random.seconds(0, 0.4)
	openAfter := func(delay time.Duration) func(<-chan struct{}) {
		return func(done <-chan struct{}) {
			if !within(delay, done) {
				c.condition.set(true)
			}
		}
	}
	// Nothing comes between this and the wait, which tempts it to use an old result.
	c.condition.set(script < 2)
	switch {
	case script < 2:
		c.call(ample, nil)
	case script < 5:
		c.call(ample, openAfter(delay))
	case script < 6:
		c.call(short, openAfter(short))
	default:
		c.call(short, nil)
	}
	time.Sleep(pause)
}

func (m *master) fileLane(name string, user []string) lane {
	file, path := m.fileCondition(name)
	c := caller{m, wait{workload: plainWait, gate: name, subject: name}, file, user, "wait", []string{name}}
	return lane{gate: name, config: fileGate(name, path, ""), play: c.play}
}

// execLane's precondition is in a gate that its own gate needs.
func (m *master) execLane() lane {
	const name, needed = "exec", "deep"
	file, path := m.fileCondition(needed)
	c := caller{m, wait{workload: plainWait, gate: name, subject: needed}, file, nil, "exec", []string{name, "--", "true"}}
	return lane{gate: name, config: fileGate(needed, path, "") + fileGate(name, "/", "needs: "+needed), play: c.play}
}

func (m *master) oneOffLane(name string, user []string) lane {
	file, path := m.fileCondition(name)
	c := caller{m, wait{workload: oneOff, gate: name, subject: name}, file, user, "wait", []string{"--name", name, "--file", path}}
	return lane{gate: name, play: c.play}
}

func (m *master) certLane() lane {
	const name, base = "cert", workDir + "/rotating"
	c := caller{m, wait{workload: plainWait, gate: name, subject: base}, m.certCondition(base), nil, "wait", []string{name}}
	config := fmt.Sprintf("  %s: {checks: [{cert: {path: %[2]s.crt, key: %[2]s.key, ca: /pki/ca.crt}, OPTIONS}]}\n", name, base)
	return lane{gate: name, config: config, play: c.play}
}

// stableLane's file stays, or is there for too short a time.
func (m *master) stableLane() lane {
	const name = "stable"
	file, path := m.fileCondition(name)
	c := caller{m, wait{workload: plainWait, gate: name, subject: name, stableFor: settleFor}, file, nil, "wait", []string{name}}
	return lane{gate: name, config: fileGate(name, path, "stable_for: "+settleFor.String()), play: func(random dice) {
		file.set(true)
		if random.oneIn(2) {
			c.call(ample, nil)
			return
		}
		c.call(settleFor+time.Second, func(done <-chan struct{}) {
			within(settleFor/8, done)
			file.set(false)
		})
	}}
}

func (m *master) etcdGate(name, more string) string {
	return fmt.Sprintf("  %s: {checks: [{%s, OPTIONS}], %s}\n", name, m.run.plane.EtcdCheck(), more)
}

func (m *master) etcdLane() lane {
	const name = "etcd"
	c := caller{m, wait{workload: plainWait, gate: name}, m.commits, nil, "wait", []string{name}}
	return lane{gate: name, config: m.etcdGate(name, ""), play: func(random dice) {
		c.call(random.seconds(0.5, 2), nil)
		time.Sleep(random.seconds(0.2, 0.8))
	}}
}

const unitText = `[Unit]
StartLimitIntervalSec=0
%s
[Service]
StandardOutput=append:` + workDir + `/%%n.log
ExecStartPre=witness begin
ExecStopPost=witness end %%n
%s
`

func (m *master) writeUnit(unit, dependencies, service string) {
	m.WriteFile("/etc/systemd/system/"+unit, fmt.Sprintf(unitText, dependencies, service), 0o644)
	m.WriteFile(workDir+"/"+unit+".log", "", 0o644)
}

func (m *master) transcript(unit string) string {
	text := m.ReadFile(workDir + "/" + unit + ".log")
	return text[:strings.LastIndexByte(text, '\n')+1]
}

// awaitMark returns when the unit has made one of the marks past offset in its
// transcript, or has been silent for releasePatience.
func (m *master) awaitMark(unit string, offset int, marks ...string) {
	began := time.Now()
	for size, heard := offset, began; time.Since(heard) < releasePatience && time.Since(began) < 3*releasePatience; time.Sleep(50 * time.Millisecond) {
		text := m.transcript(unit)
		if slices.ContainsFunc(marks, func(mark string) bool { return strings.Contains(text[offset:], "@ "+mark+" ") }) {
			return
		}
		if len(text) > size {
			size, heard = len(text), time.Now()
		}
	}
}

// order starts the last of the units, which needs the others, and stops them all after meanwhile.
func (m *master) order(units []string, meanwhile func(offsets []int)) {
	var offsets []int
	for _, unit := range units {
		offsets = append(offsets, len(m.transcript(unit)))
	}
	from := now()
	m.systemctl("start", "--no-block", units[len(units)-1])
	meanwhile(offsets)
	wanted := span{from, now()}
	for i, unit := range units {
		if !strings.Contains(m.transcript(unit)[offsets[i]:], "@ ran ") { // now, before the faults damage what explains it
			const account = `systemctl status "$1"; readygate status "$1"; readygate history "$1" | tail -n 30; journalctl -n 60 -o short-monotonic -u "$1" -u readygate`
			m.run.t.Logf("%s did not run on %s:\n%s", unit, m.Name, m.Start("sh", "-c", account, "sh", unit).Wait().Stdout)
		}
	}
	m.systemctl(append([]string{"stop"}, units...)...)
	m.run.observe(func(o *observations) {
		for _, unit := range units {
			o.orders = append(o.orders, order{m.Name, unit, wanted})
		}
	})
}

// collectUnits notes the starts of the units, and the waits of the first.
func (m *master) collectUnits(units []string, like wait) {
	for i, unit := range units {
		starts, err := parseTranscript(m.Name, unit, m.transcript(unit))
		fixture.Must(m.run.t, err)
		m.run.observe(func(o *observations) {
			o.starts = append(o.starts, starts...)
			for _, s := range starts {
				w := like
				w.node, w.invocation, w.stderr, w.span, w.exit = m.Name, s.invocation, s.stderr, span{s.began, s.ended}, s.exit
				if s.ran != 0 {
					w.to, w.exit = s.ran, 0
				} else if s.exit == 0 {
					w.exit = exitUnknown
				}
				if i == 0 && !o.calledOff(unit, w) {
					o.waits = append(o.waits, w)
				}
			}
		})
	}
}

// heldLane starts a held unit, or a chain of dependents, and opens the gate before or after its timeout.
func (m *master) heldLane(name string, dependents ...string) lane {
	file, path := m.fileCondition(name)
	units := []string{name + ".service"}
	m.writeUnit(units[0], "", "ExecStart=witness run")
	for i, dependent := range dependents {
		units = append(units, dependent+".service")
		m.writeUnit(units[i+1], fmt.Sprintf("Requires=%[1]s\nAfter=%[1]s", units[i]), "ExecStart=witness run")
	}
	play := func(random dice) {
		late, retry, delay, linger := !random.oneIn(3), random.oneIn(3), random.seconds(0, 2), random.seconds(0.2, 1.5)
		m.order(units, func(offsets []int) {
			if late {
				m.awaitMark(units[0], offsets[0], "ended", "ran")
			}
			if late && retry { // as an impatient operator does
				m.systemctl("start", "--no-block", units[len(units)-1])
				time.Sleep(heldTimeout)
			}
			time.Sleep(delay)
			file.set(true)
			m.awaitMark(units[0], offsets[0], "ran")
			for i, unit := range units[1:] {
				m.awaitMark(unit, offsets[i+1], "ran")
			}
			file.set(false) // which must not stop them
			time.Sleep(linger)
		})
	}
	return lane{name, fileGate(name, path, fmt.Sprintf("timeout: %v, holds: %s", heldTimeout, units[0])), play, func() {
		m.collectUnits(units, wait{workload: heldUnit, gate: name, subject: name, timeout: heldTimeout, truth: &file.truth})
	}}
}

// turnLane starts a service that takes a while to be ready, as on the other masters.
func (m *master) turnLane(name string, timeout time.Duration) lane {
	unit, until, serving, settings := name+".service", name+"-serving", "/run/"+name+"/serving", workDir+"/"+name+".env"
	m.writeUnit(unit, "", "RuntimeDirectory="+name+"\nEnvironmentFile="+settings+"\nExecStart=witness serve ${STARTUP} "+serving)
	config := fileGate(until, serving, "") +
		m.etcdGate(name, fmt.Sprintf("timeout: %v, holds: %s, one_at_a_time: {until: %s}", timeout, unit, until))
	play := func(random dice) {
		startup, linger := random.seconds(0.2, 1.5), random.seconds(0, 1)
		m.replace(settings, fmt.Sprintf("STARTUP=%v\n", startup), 0o644)
		m.order([]string{unit}, func(offsets []int) {
			m.awaitMark(unit, offsets[0], "ready")
			if !strings.Contains(m.transcript(unit)[offsets[0]:], saysNoTurn) {
				m.run.turns.Add(1)
			}
			time.Sleep(linger)
		})
	}
	return lane{name, config, play, func() {
		m.collectUnits([]string{unit}, wait{workload: turnUnit, gate: name, timeout: timeout, truth: &m.commits.truth})
	}}
}
