package cli

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"readygate/gate"
	"readygate/gate/api"
	"readygate/gate/cluster"
)

func (a *app) showCluster(asJSON bool) error {
	report, err := a.observeCluster(context.Background())
	if err != nil {
		return err
	}
	if asJSON {
		err = printJSON(a.stdout, report)
	} else {
		_, err = a.stdout.Write(renderCluster(report))
	}
	if err == nil && !report.Healthy() {
		return exitWith(exitClosed)
	}
	return err
}

func (a *app) observeCluster(ctx context.Context) (cluster.Report, error) {
	if os.Geteuid() != 0 { // who cannot read the keys that the checks need
		if answer, err := a.daemon().Cluster(ctx, api.ClusterRequest{Config: a.wantedConfig()}); !a.goesOnAlone(ctx, err) {
			return answer.Cluster, err
		}
	}
	master, done, err := a.thisMaster(a.sayLine)
	if err != nil {
		return cluster.Report{}, err
	}
	defer done()
	return master.Node.Observe(ctx), nil
}

// goesOnAlone reports, and says, that the daemon's failure leaves the asking to this process.
func (a *app) goesOnAlone(ctx context.Context, err error) bool {
	if err == nil || ctx.Err() != nil || api.HasCode(err, api.BadConfig) {
		return false
	}
	a.say("%v; checking in this process", err)
	return true
}

// renderCluster writes what is wrong first, then the tables, then what may yet fail.
func renderCluster(r cluster.Report) []byte {
	var causes, tables bytes.Buffer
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
		spare := "no"
		if r.Spare > 0 {
			spare = fmt.Sprint(r.Spare)
		}
		fmt.Fprintf(&tables, "\n%d of %d voters are up, and a quorum is %d: %s more may fail\n", r.VotersUp(), r.Voters, r.Quorum, spare)
	}
	if causes.Len() > 0 {
		causes.WriteByte('\n')
	}
	return append(causes.Bytes(), tables.Bytes()...)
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
