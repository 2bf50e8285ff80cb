package metrics

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"readygate/gate"
	"readygate/gate/cluster"
	"readygate/gate/record"
)

// A scrape turns a Snapshot into series.
type scrape struct {
	Snapshot
	out chan<- prometheus.Metric
}

// add emits one sample: of a counter if the name ends in _total, and otherwise of a gauge.
// Its labels are names and values in turn.
func (s scrape) add(name, help string, value float64, labels ...any) {
	kind, pairs := prometheus.GaugeValue, prometheus.Labels{}
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	for pair := range slices.Chunk(labels, 2) {
		pairs[fmt.Sprint(pair[0])] = label(fmt.Sprint(pair[1]))
	}
	s.out <- prometheus.MustNewConstMetric(prometheus.NewDesc("readygate_"+name, help, nil, pairs), kind, value)
}

func (s scrape) node() {
	s.add("etcd_on_wrong_data", "1 while etcd runs on another directory than its own, or on data that is not its member's.", truth(s.EtcdOnWrongData))
	s.add("config_last_reload_successful", "0 while the config on disk is refused and the last good one is in use.", truth(s.ConfigOK))
	for path, notAfter := range s.Expiries {
		s.add("certificate_expiry_timestamp_seconds", "When the certificate ends.", float64(notAfter.Unix()), "path", path)
	}
	for unit, files := range s.OldFiles {
		s.add("restart_needed", "1 while a program runs on an older version of a file that it reads only at its start.", truth(len(files) > 0), "unit", unit)
	}
	notes := map[gate.Note]float64{}
	for _, note := range s.Notes {
		notes[gate.Note{Kind: note.Kind, Unit: note.Unit}]++
	}
	for note, count := range notes {
		s.add("notes", "What status says of the control plane beside its gates, such as what cannot be told.", count, "kind", note.Kind, "unit", note.Unit)
	}
}

func (s scrape) gates() {
	waiters, bypassed := map[gate.Name]float64{}, map[gate.Name]bool{}
	for _, w := range s.Waiting {
		for _, name := range w.Gates {
			waiters[name]++
		}
	}
	for _, b := range s.Bypasses {
		if _, isUnit := b.Gate.AsUnit(); isUnit {
			bypassed[b.Gate] = true
		}
	}
	for _, g := range s.Gates {
		bypassed[g.Name] = g.State == gate.Bypassed
		s.add("gate_open", "1 while the gate's checks pass and its needs are met. A bypass does not count.", truth(g.Cause == ""), "gate", g.Name)
		s.add("gate_observed", "1 if the gate has enforce: false.", truth(g.Observe), "gate", g.Name)
		s.add("waiters", "Waits in progress at the daemon.", waiters[g.Name], "gate", g.Name)
		s.add("turn_expirations_total", "Turns of this boot that max_turn or a lost lease ended.", float64(s.Ledger.Expired[g.Name].Count), "gate", g.Name)
		if g.ProvidedBy != "" {
			s.add("gate_provider", "Always 1; the unit or pod that the gate is provided_by.", 1, "gate", g.Name, "unit", g.ProvidedBy)
		}
		for _, c := range g.Checks {
			if !c.StartOnly {
				s.add("check_passing", "1 while the check passes. start_only checks have no series.", truth(c.State == gate.Passing), "gate", g.Name, "check", c.ID, "kind", c.Kind)
			}
		}
	}
	for name, is := range bypassed {
		s.add("gate_bypassed", "1 while the gate is bypassed. A bypassed unit or pod has a series of its own.", truth(is), "gate", name)
	}
}

func (s scrape) holds() {
	held, failures := map[record.Hold]bool{}, map[gate.Unit]int{}
	wouldHold, unheld := maps.Clone(s.Ledger.WouldHold), maps.Clone(s.Ledger.Unheld)
	for _, h := range s.Holds {
		hold := record.Hold{Unit: h.Unit, Gate: h.Gate}
		held[hold], failures[h.Unit] = false, h.Failures
		include(wouldHold, hold)
		s.add("hold_enforced", "0 while the hold only observes, or its drop-in or plugin is missing.", truth(h.Enforced), "unit", h.Unit, "gate", h.Gate)
	}
	for unit, refusal := range s.Ledger.Refused {
		for _, name := range refusal.Event.Blamed() {
			held[record.Hold{Unit: unit, Gate: name}] = !refusal.Overtaken
		}
	}
	for _, w := range s.Waiting {
		for _, name := range w.Gates {
			if w.Unit != "" {
				held[record.Hold{Unit: w.Unit, Gate: name}] = true
			}
		}
	}
	for h, is := range held {
		s.add("unit_held", "1 while the unit waits for the gate, or was refused by it and is still to be started.", truth(is), "unit", h.Unit, "gate", h.Gate)
	}
	for h, tally := range wouldHold {
		s.add("would_hold_total", "Starts of this boot that a gate with enforce: false would have held.", float64(tally.Count), "unit", h.Unit, "gate", h.Gate)
	}
	for unit, count := range failures {
		if unit.IsPod() {
			include(unheld, unit)
		}
		s.add("unit_failures", "Runs of a held unit or pod that have failed since it last stayed up.", float64(count), "unit", unit)
	}
	for unit, tally := range unheld {
		s.add("unheld_starts_total", "Containers of a held pod that started in this boot without waiting.", float64(tally.Count), "unit", unit)
		s.add("last_unheld_start_timestamp_seconds", "When such a start was last noticed in this boot, or 0.", timestamp(tally), "unit", unit)
	}
	// Each root cause has one series, so that it raises one alert.
	for _, root := range rootCauses(s.Snapshot, held) {
		labels := []any{"gate", root.gate, "check", root.check, "unit", root.unit}
		s.add("root_cause", "1 for each cause of closed gates, held units and unmet timeouts that nothing deeper explains.", 1, labels...)
		s.add("root_cause_timed_out", "1 while a timeout that follows from the root cause is unmet.", truth(root.timedOut), labels...)
	}
}

func (s scrape) record() {
	timeouts := maps.Clone(s.Ledger.Timeouts)
	for _, g := range s.Gates {
		include(timeouts, g.Name)
	}
	for name, tally := range timeouts {
		unmet := slices.ContainsFunc(s.Ledger.Unmet, func(timeout gate.Event) bool { return slices.Contains(timeout.Blamed(), name) })
		s.add("gate_timed_out", "1 while a timeout of this boot is unmet.", truth(unmet), "gate", name)
		s.add("wait_timeouts_total", "Waits of this boot that timed out.", float64(tally.Count), "gate", name)
		s.add("last_timeout_timestamp_seconds", "When a wait last timed out in this boot, or 0.", timestamp(tally), "gate", name)
	}
	for _, reason := range gate.Fallbacks() {
		s.add("fallbacks_total", "Fallbacks taken in this boot.", float64(s.Ledger.Fallbacks[reason].Count), "reason", reason)
		s.add("last_fallback_timestamp_seconds", "When the fallback was last taken in this boot, or 0.", timestamp(s.Ledger.Fallbacks[reason]), "reason", reason)
	}
}

func (s scrape) cluster(r cluster.Report) {
	if r.Cluster != 0 {
		s.add("cluster_info", "Always 1; etcd's id of the cluster, as last seen.", 1, "cluster_id", r.Cluster.String())
	}
	for _, alarm := range []string{"NOSPACE", "CORRUPT"} {
		raised := slices.ContainsFunc(r.Members, func(m cluster.Member) bool { return slices.Contains(m.Alarms, alarm) })
		s.add("cluster_alarm", "1 while some etcd member has the alarm.", truth(raised), "alarm", alarm)
	}
	s.add("cluster_spare_members", "How many more etcd voters may fail. 0 also with no quorum, an alarm or a split.", float64(r.Spare))
	s.add("cluster_voters", "The voters in etcd's member list, or 0 if none is known.", float64(r.Voters))
	s.add("cluster_has_quorum", "1 while some etcd member serves this node a linearizable read.", truth(r.HasQuorum))
	s.add("cluster_split", "1 while the members are in more than one cluster.", truth(r.Split))
	if own, ok := r.OwnMember(); ok || r.Removed {
		s.add("cluster_own_member_up", "1 while this node's etcd member is in the quorum and caught up.", truth(own.State == cluster.Up))
	}
	if len(r.APIServers) > 0 {
		ready := 0.0
		for _, server := range r.APIServers {
			ready += truth(server.State == cluster.Up)
		}
		s.add("cluster_ready_apiservers", "The masters whose apiserver is ready.", ready)
		s.add("cluster_apiservers", "The masters that have an apiserver.", float64(len(r.APIServers)))
	}
	targets := slices.Concat([]gate.Unit{"node"}, s.Cluster.Guarded, s.Cluster.Overdue)
	for _, g := range s.Gates {
		targets = append(targets, g.Holds...)
	}
	slices.Sort(targets)
	for _, target := range slices.Compact(targets) {
		s.add("guard_active", "1 while a guard of this node has the turn, also across a reboot.", truth(slices.Contains(s.Cluster.Guarded, target)), "target", target)
		s.add("guard_overdue", "1 while the target of any master's guard is not back in time.", truth(slices.Contains(s.Cluster.Overdue, target)), "target", target)
	}
}

// include gives key a series, at 0 if nothing was counted.
func include[K comparable](tallies map[K]record.Tally, key K) {
	if _, ok := tallies[key]; !ok {
		tallies[key] = record.Tally{}
	}
}

// label makes text a valid label value: a path need not be UTF-8, and anyone may scrape.
func label[T ~string](text T) string { return strings.ToValidUTF8(gate.Public(string(text)), "\uFFFD") }

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

func timestamp(tally record.Tally) float64 {
	if tally.Count == 0 {
		return 0
	}
	return float64(tally.Last.UnixMilli()) / 1000
}
