package cli

import (
	"slices"
	"time"

	"readygate/cmd/readygate/internal/inspect"
	"readygate/gate"
)

// driftTimeout keeps a dead disk under a service's files from hanging status.
const driftTimeout = 2 * time.Second

// lookForDrift reads the node's files in the background. Its result warns of the drift of the gates that were shown.
func (a *app) lookForDrift() (warn func(shown []gate.Status)) {
	found := make(chan []inspect.Finding, 1)
	go func() {
		defer close(found)
		// To say what cannot be read is validate's job.
		if cfg, err := a.paths.Load(); err == nil && slices.ContainsFunc(cfg.Gates, func(g gate.Gate) bool { return len(g.Holds) > 0 }) {
			findings, _ := inspect.Drift(cfg.Gates)
			found <- findings
		}
	}()
	return func(shown []gate.Status) {
		select {
		case findings := <-found:
			for _, f := range findings {
				if slices.ContainsFunc(shown, func(g gate.Status) bool { return g.Name == f.Gate }) {
					a.newReport(false).print(f)
				}
			}
		case <-time.After(driftTimeout):
			a.say("warning: the held services' files were not read within %s, so drift is not shown", driftTimeout)
		}
	}
}
