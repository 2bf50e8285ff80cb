package cli

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"readygate/cmd/readygate/internal/guard"
	"readygate/gate"
	"readygate/gate/cluster"
	"readygate/gate/socket"
)

func (a *app) showCluster() error {
	answer, asked, err := a.askAboutCluster(socket.ClusterRequest{})
	if err != nil {
		return err
	}
	report := answer.Cluster
	if !asked {
		master, err := a.thisMaster(a.sayLine, nil)
		if err != nil {
			return err
		}
		report = master.Status(a.ctx)
	}
	return cmp.Or(a.print(report, renderCluster(report)), exitIf(!report.Healthy(), exitClosed))
}

// askAboutCluster asks the daemon for a user without root, who cannot read the keys
// that the checks need. Unless it reports asked, the job is left to this process.
func (a *app) askAboutCluster(req socket.ClusterRequest) (answer socket.ClusterAnswer, asked bool, err error) {
	if os.Geteuid() == 0 {
		return answer, false, nil
	}
	req.Config = a.wantedConfig()
	if answer, err = a.daemon().Cluster(a.ctx, req); err == nil || a.ctx.Err() != nil || socket.HasCode(err, socket.BadConfig) {
		return answer, true, err
	}
	a.say("%v; checking in this process", err)
	return answer, false, nil
}

// renderCluster writes what is wrong first, then the tables, then what may yet fail.
func renderCluster(r cluster.Report) string {
	var causes, tables strings.Builder
	table := tabwriter.NewWriter(&tables, 0, 0, 2, ' ', 0)
	row := func(cells ...string) {
		for i, cell := range cells {
			cells[i] = cmp.Or(gate.OneLine(cell), "-")
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	if r.Trouble != "" {
		fmt.Fprintf(&causes, "cause: %s\n", gate.OneLine(r.Trouble))
	}
	if r.Removed {
		fmt.Fprintf(&causes, "cause: %v\n", cluster.ErrRemoved)
	}
	row("ETCD", "STATE", "ROLE", "CLUSTER", "VERSION", "URL")
	for _, m := range r.Members {
		if m.Cause != "" && !strings.Contains(r.Trouble, m.Name+" ") {
			fmt.Fprintf(&causes, "cause: %s: %s\n", m.Name, m.Cause)
		}
		id := ""
		if m.Cluster != 0 {
			id = m.Cluster.String()
		}
		row(masterName(m.Name, m.Own), string(m.State), roleOf(m), id, m.Version, m.URL)
	}
	if len(r.APIServers) > 0 {
		fmt.Fprintln(table)
		row("APISERVER", "STATE", "URL")
	}
	for _, s := range r.APIServers {
		if s.Cause != "" {
			fmt.Fprintf(&causes, "cause: the apiserver of %s: %s\n", s.Name, s.Cause)
		}
		row(masterName(s.Name, s.Own), string(s.State), s.URL)
	}
	_ = table.Flush() // into memory
	if r.Voters > 0 {
		verdict := "no more may fail"
		if r.NoSpace() {
			verdict = "but etcd is full (NOSPACE), and takes no write"
		} else if r.Spare > 0 {
			verdict = fmt.Sprint(r.Spare, " more may fail")
		}
		fmt.Fprintf(&tables, "\n%d of %d voters are up, and a quorum is %d: %s\n", r.VotersUp(), r.Voters, r.Quorum, verdict)
	}
	for _, res := range r.Reservations {
		fmt.Fprintf(&tables, "%s has had the turn for %s since %s\n", res.Node, res.Target, res.Since.Format(time.RFC3339))
		if res.Expired {
			fmt.Fprintf(&causes, "cause: %s on %s is not back from its guard: %s; mend it there, or run: %s\n",
				res.Target, res.Node, cmp.Or(res.Cause, "its time is up"), guard.ClearCommand)
		}
	}
	if causes.Len() > 0 {
		causes.WriteByte('\n')
	}
	return causes.String() + tables.String()
}

func masterName(name string, own bool) string {
	if own {
		return name + " (this node)"
	}
	return name
}

func roleOf(m cluster.Member) string {
	switch {
	case m.Learner:
		return "learner"
	case m.Leader:
		return "leader"
	case m.State == cluster.Up:
		return "follower"
	}
	return ""
}
