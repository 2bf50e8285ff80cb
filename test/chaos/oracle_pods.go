package chaos

import (
	"fmt"
	"time"
)

// A podStart is the life of one static pod, from its manifest's coming to its going.
type podStart struct {
	node, gate string
	span
	hooked, opened, ran instant // its waiter was seen; the harness began to open its gate; its own stamp
	stopped             bool    // its program had ended before the harness removed it
	waiterLost          bool    // the harness killed or froze it, so a second wait began
	timeout             time.Duration
	truth               *truth
}

// judgePod differs from a unit's judges: a pod's wait goes on past the one timeout that it records.
func (o *observations) judgePod(p podStart, note func(counter, string, verdict, string)) {
	about := fmt.Sprintf("the pod on %s was wanted from %v, held at %v, let go at %v, and ran at %v", p.node, p.from, p.hooked, p.opened, p.ran)
	switch {
	case p.ran != 0:
		v, why := wait{span: span{p.from, p.ran}, truth: p.truth}.judgePass()
		note(falsePasses, about, v, why)
		note(unreleasedUnits, about, kept, "")
	case lagFactor*o.lag(p.span) > releasePatience:
		note(unreleasedUnits, about, ambiguous, "it did not run, but the machine stood still")
	default:
		note(unreleasedUnits, about, broken, "it did not run")
	}
	v := kept
	if p.stopped {
		v = broken
	}
	note(stoppedUnits, about, v, "it ended before the harness removed it")

	if p.waiterLost {
		return
	}
	records := o.countRecords(wait{node: p.node, gate: p.gate, span: p.span})
	switch v = kept; {
	case records > 1:
		v = broken
	case records == 0:
		v = o.judgeDelay(p.opened-p.hooked-p.timeout, p.span)
	}
	note(silentTimeouts, about, v, fmt.Sprintf("it is on the record %d times", records))
}
