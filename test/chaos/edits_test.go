//go:build node

package chaos

import (
	"fmt"
	"time"
)

const (
	editsPath = "/etc/readygate/conf.d/edits.yaml"
	// startTimeout is the TimeoutStartSec= of the unit that waits through a round of edits.
	startTimeout = 5 * time.Second
	longTimeout  = 20 * time.Minute
)

// An editor is an operator who changes a master's gates, holds and package,
// while one unit has been waiting for longer than its start timeout and another
// has been refused.
type editor struct {
	*master
	deb                     string
	waiting, refused, added editedUnit
	edition, name           int // of the file, and of the gates that are renamed
}

// An editedUnit is held until its condition holds.
type editedUnit struct {
	name      string // of the unit, and in its cause
	timeout   time.Duration
	condition *condition
}

func (u editedUnit) units() []string { return []string{u.name + ".service"} }

func (u editedUnit) gate(suffix int) string {
	return fmt.Sprintf("  %s-%d: {checks: [file: %s/%[1]s/ready], timeout: %[4]v, holds: %[1]s}\n", u.name, suffix, workDir, u.timeout)
}

func (m *master) newEditor(deb string) *editor {
	e := &editor{
		master: m, deb: deb,
		waiting: editedUnit{name: "waiting", timeout: longTimeout},
		refused: editedUnit{name: "refused", timeout: heldTimeout},
		added:   editedUnit{name: "added", timeout: heldTimeout},
	}
	e.waiting.condition, _ = m.fileCondition(e.waiting.name)
	e.refused.condition, _ = m.fileCondition(e.refused.name)
	// This one's file never comes: it may start only while it has no hold.
	e.added.condition = &condition{run: m.run, apply: func(free bool) { e.edit(!free) }}
	e.added.condition.become(true)
	for _, u := range []editedUnit{e.waiting, e.refused, e.added} {
		m.writeUnit(u.units()[0], "", fmt.Sprintf("TimeoutStartSec=%v\nExecStart=witness run", startTimeout))
	}
	e.write(false)
	return e
}

func (e *editor) write(withAdded bool) {
	e.edition++
	config := fmt.Sprintf("gates:\n  edit-%d: {checks: [file: /], holds: %s}\n", e.edition, e.waiting.name) + e.waiting.gate(e.name) + e.refused.gate(e.name)
	if withAdded {
		config += e.added.gate(e.name)
	}
	e.replace(editsPath, config, 0o644)
}

// edit returns once the daemon has the new config. Each edit also replaces an open gate that holds the waiting unit.
func (e *editor) edit(withAdded bool) {
	e.write(withAdded)
	if withAdded {
		e.sync(dice{})
	}
	e.systemctl("reload", daemon)
	e.awaitMetric(fmt.Sprintf(`readygate_gate_open{gate="edit-%d"}`, e.edition))
}

func (e *editor) track() *track {
	return &track{run: e.run, name: e.Name + "'s operator", around: e.underOldWaits, faults: []fault{
		{"config: gates renamed", e.rename},
		{"config: hold added and removed", exclusive(&e.configMu, e.addAndRemove)},
		{"systemd: units sync", e.sync},
		{"systemd: daemon-reload", func(dice) { e.systemctl("daemon-reload") }},
		{"package: upgraded", exclusive(&e.daemonMu, func(dice) { e.InstallDeb(e.deb) })},
	}}
}

// underOldWaits starts both units before a round, and opens their gates after it.
func (e *editor) underOldWaits(round func()) {
	e.order(e.waiting.units(), func(waiting []int) {
		e.order(e.refused.units(), func(refused []int) {
			e.awaitMark(e.waiting.units()[0], waiting[0], "began")
			time.Sleep(startTimeout)
			round()
			e.waiting.condition.set(true)
			e.refused.condition.set(true)
			e.awaitMark(e.waiting.units()[0], waiting[0], "ran")
			e.awaitMark(e.refused.units()[0], refused[0], "ran")
		})
	})
	e.waiting.condition.set(false)
	e.refused.condition.set(false)
}

// rename needs no sync.
func (e *editor) rename(dice) {
	e.name++
	e.edit(false)
}

// addAndRemove takes the new hold away while its unit waits, or after it was refused.
func (e *editor) addAndRemove(random dice) {
	e.added.condition.set(false)
	e.order(e.added.units(), func(offsets []int) {
		time.Sleep(random.seconds(0.5, 2*heldTimeout.Seconds()))
		e.added.condition.set(true)
		e.awaitMark(e.added.units()[0], offsets[0], "ran")
	})
}

// sync tries until it works, since it refuses the config of a bad reload.
func (e *editor) sync(dice) { e.Eventually("readygate", "units", "sync") }

func (e *editor) collect() {
	for _, u := range []editedUnit{e.waiting, e.refused, e.added} {
		e.collectUnits(u.units(), wait{workload: editedHold, gate: u.name, subject: u.name, timeout: u.timeout, truth: &u.condition.truth})
	}
}
