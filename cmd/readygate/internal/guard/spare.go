package guard

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"readygate/gate"
	"readygate/gate/cluster"
)

// steadyAfterDown is how long a member or an apiserver that was seen down must be up to be counted on.
const steadyAfterDown = 10 * time.Second

// downs has when each member and apiserver of another master was last seen down.
type downs map[string]time.Time

// steady returns the report with those counted as unhealthy that have only just
// come up. What goes down under a guard is not noted: that guard sees it come back.
func (d downs) steady(r cluster.Report, guarded bool) cluster.Report {
	judge := func(key string, own bool, state *cluster.State, cause *string) {
		switch last, wasDown := d[key]; {
		case own:
		case guarded:
			delete(d, key)
		case *state == cluster.Down || *state == cluster.Unknown:
			d[key] = time.Now()
		case *state == cluster.Up && wasDown && time.Since(last) < steadyAfterDown:
			*state, *cause = cluster.Unhealthy, fmt.Sprintf("it was down just now, and must first stay up for %s", steadyAfterDown)
		}
	}
	r.Members, r.APIServers = slices.Clone(r.Members), slices.Clone(r.APIServers)
	for i := range r.Members {
		m := &r.Members[i]
		judge("member "+m.Name, m.Own, &m.State, &m.Cause)
	}
	for i := range r.APIServers {
		s := &r.APIServers[i]
		judge("apiserver "+s.URL, s.Own, &s.State, &s.Cause)
	}
	return r
}

// localPrograms are the gates of the programs that tell their health only on
// loopback. Other masters cannot ask them, so each daemon reports its own outages.
var localPrograms = []gate.Name{"scheduler", "controller-manager"}

// Outages has, for each of the localPrograms, the masters on which it does not work.
type Outages map[gate.Name][]string

// canSparePrograms refuses to take the last scheduler or controller manager that works.
func (r *run) canSparePrograms(ctx context.Context, outages Outages) error {
	for _, name := range localPrograms {
		out := slices.DeleteFunc(slices.Clone(outages[name]), func(node string) bool { return node == r.Hostname })
		if !slices.Contains(r.plan.Provided, name) || len(out) < r.report.OtherMastersUp() || r.Node.Open(ctx, []gate.Name{name}) != nil {
			continue
		}
		if len(out) == 0 {
			return fmt.Errorf("no other master is up to run a %s; a lone one needs --allow-outage", name)
		}
		return fmt.Errorf("no other %s is healthy: it does not work on %s", name, gate.OneLine(strings.Join(out, " or ")))
	}
	return nil
}

// ReportOutages tells the other masters which of the localPrograms do not work
// here. While all do, it writes nothing. Call it well within outageLasts.
func (m Master) ReportOutages(ctx context.Context, report cluster.Report, stored Stored, gates []gate.Status) {
	// A master whose apiserver is down is not counted on in any case.
	server, hasServer := report.OwnAPIServer()
	for _, g := range gates {
		isOut := g.State == gate.Closed && (!hasServer || server.State == cluster.Up)
		if slices.Contains(localPrograms, g.Name) && (isOut || slices.Contains(stored.Outages[g.Name], m.Hostname)) {
			_ = m.Store.SetOutage(ctx, report, g.Name, isOut) // the next call tries again
		}
	}
}
