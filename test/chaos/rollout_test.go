//go:build node

package chaos

import (
	"fmt"
	"time"

	"readygate/test/fixture"
	"readygate/test/node"
)

const (
	// badFlag makes the scheduler crash a moment after each start, so that it is often seen alive.
	badFlag = workDir + "/bad-flag"

	schedulerUnit = `[Unit]
StartLimitIntervalSec=0
[Service]
RuntimeDirectory=scheduler
ExecStart=sh -ec 'if test -e ` + badFlag + `; then sleep 2; exit 1; fi; touch /run/scheduler/healthy; exec sleep infinity'
Restart=always
RestartSec=1s
`
	schedulerGate = "  scheduler: {checks: [file: /run/scheduler/healthy], provided_by: scheduler}\n"
)

// addScheduler stands in for a program whose loss does not show in etcd's quorum.
func (m *master) addScheduler() {
	m.WriteFile("/etc/systemd/system/scheduler.service", schedulerUnit, 0o644)
	m.systemctl("start", "scheduler")
}

// startBadChange's command marks the master as changed.
func (m *master) startBadChange(timeout time.Duration) *node.Job {
	return m.Start("readygate", "guard", "scheduler", "--timeout", timeout.String(), "--",
		"sh", "-c", `touch "$0"; until systemctl restart scheduler; do sleep 0.1; done`, badFlag)
}

// rollOutBadChange breaks one master under guard, while the others wait to make the same change.
func (r *run) rollOutBadChange(random dice) {
	const timeout = 8 * time.Second
	broken, others := r.pickMaster(random)
	var first *node.Job
	fixture.Eventually(r.t, func() error {
		if first = broken.startBadChange(timeout); !broken.begins(first, badFlag) {
			return fmt.Errorf("no guard begins: %v", first.Wait())
		}
		return nil
	})
	// They wait for longer than the first waits for its scheduler.
	waiting := []*node.Job{others[0].startBadChange(2 * timeout), others[1].startBadChange(2 * timeout)}
	if result := first.Wait(); result.Code != 3 {
		r.t.Errorf("want a guard to say that its crashing scheduler is not back: %v", result)
	}
	for i, job := range waiting {
		if result := job.Wait(); result.Code != exitTimeout || others[i].Exists(badFlag) {
			r.t.Errorf("want a change that has broken %s to go no further: %v", broken.Name, result)
		}
	}
	for _, m := range r.masters {
		m.Must("rm", "-f", badFlag)
	}
	// Once it is mended, its turn ends with no other step.
	others[0].Eventually("readygate", "guard", "scheduler", "--timeout", timeout.String())
}
