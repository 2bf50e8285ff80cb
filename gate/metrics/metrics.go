// Package metrics shows the daemon's state to Prometheus.
package metrics

import (
	"maps"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"readygate/gate"
	"readygate/gate/api"
	"readygate/gate/history"
)

// maxScrapes bounds the memory that stalled scrapers can hold.
const maxScrapes = 8

// A Snapshot is the daemon's state at one scrape.
type Snapshot struct {
	Gates    []gate.Status
	Ledger   *history.Ledger
	Waiters  map[gate.Name]int
	Waiting  map[history.Hold]bool // units that are in a wait now
	Holds    []api.Hold
	Bypasses []api.Bypass
	Expiries map[string]time.Time
	ConfigOK bool
	Cluster  *Cluster // nil with no cluster key, and until the first observation
}

// Metrics is the set of all metrics.
type Metrics struct {
	snapshot func() Snapshot
	waits    *prometheus.HistogramVec
	checks   *prometheus.HistogramVec
	registry *prometheus.Registry
}

// New returns metrics that call snapshot at each scrape.
func New(version string, snapshot func() Snapshot) *Metrics {
	m := &Metrics{
		snapshot: snapshot,
		registry: prometheus.NewRegistry(),
		waits: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "readygate_wait_duration_seconds", Help: "How long the waits of this boot took, however they ended.",
			Buckets: []float64{.01, .1, 1, 5, 15, 30, 60, 120, 300, 600, 1800},
		}, []string{"gate"}),
		checks: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "readygate_check_duration_seconds", Help: "How long one run of a check took.",
			Buckets: []float64{.001, .005, .025, .1, .25, .5, 1, 2.5, 5, 10},
		}, []string{"kind"}),
	}
	build := prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "readygate_build_info", Help: "Always 1; the labels name the build.",
		ConstLabels: prometheus.Labels{"version": version, "goversion": runtime.Version()},
	})
	build.Set(1)
	m.registry.MustRegister(m, m.waits, m.checks, build,
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// Handler serves a scrape.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{
		ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: maxScrapes,
		DisableCompression: true, // a compressor's tables are larger than the whole answer
	})
}

// ObserveRun counts one run of a check.
func (m *Metrics) ObserveRun(kind gate.Kind, took time.Duration) {
	m.checks.WithLabelValues(string(kind)).Observe(took.Seconds())
}

// ObserveWait counts a wait that has ended.
func (m *Metrics) ObserveWait(event gate.Event) {
	for _, name := range event.Gates {
		m.waits.WithLabelValues(label(name)).Observe(event.Wait.Took.Seconds())
	}
}

// Describe sends nothing, which leaves the collector unchecked: its series follow the config.
func (m *Metrics) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (m *Metrics) Collect(out chan<- prometheus.Metric) {
	s := m.snapshot()
	collectGates(out, s)
	collectUnheld(out, s)
	collectCluster(out, s)
	collectRecord(out, s)
	collectCauses(out, s, collectHolds(out, s))
	expiry := gauge(out, "certificate_expiry_timestamp_seconds", "When the certificate ends.", "path")
	for path, notAfter := range s.Expiries {
		expiry(float64(notAfter.Unix()), label(path))
	}
	gauge(out, "config_last_reload_successful", "0 while the config on disk is refused and the last good one is in use.")(truth(s.ConfigOK))
}

func collectGates(out chan<- prometheus.Metric, s Snapshot) {
	open := gauge(out, "gate_open", "1 while the gate's checks pass and its needs are met. A bypass does not count.", "gate")
	bypassed := gauge(out, "gate_bypassed", "1 while the gate is bypassed. A bypassed unit or pod has a series of its own.", "gate")
	waiters := gauge(out, "waiters", "Waits in progress at the daemon.", "gate")
	passing := gauge(out, "check_passing", "1 while the check passes. start_only checks have no series.", "gate", "check", "kind")
	observed := gauge(out, "gate_observed", "1 if the gate has enforce: false.", "gate")
	for _, b := range s.Bypasses {
		if _, isUnit := b.Gate.AsUnit(); isUnit && !slices.ContainsFunc(s.Gates, func(g gate.Status) bool { return g.Name == b.Gate }) {
			bypassed(1, label(b.Gate))
		}
	}
	for _, g := range s.Gates {
		observed(truth(g.Observe), label(g.Name))
		open(truth(g.Cause == ""), label(g.Name))
		bypassed(truth(g.State == gate.Bypassed), label(g.Name))
		waiters(float64(s.Waiters[g.Name]), label(g.Name))
		for _, check := range g.Checks {
			if !check.StartOnly {
				passing(truth(check.State == gate.Passing), label(g.Name), label(check.ID), string(check.Kind))
			}
		}
	}
}

func collectRecord(out chan<- prometheus.Metric, s Snapshot) {
	unmet := map[gate.Name]bool{}
	for _, timeout := range s.Ledger.Unmet {
		for _, name := range timeout.Blamed() {
			unmet[name] = true
		}
	}
	timeouts := maps.Clone(s.Ledger.Timeouts)
	expired := counter(out, "turn_expirations_total", "Turns of this boot that max_turn or a lost lease ended.", "gate")
	for _, g := range s.Gates {
		timeouts[g.Name] = s.Ledger.Timeouts[g.Name] // a series at 0 for each
		expired(float64(s.Ledger.Expired[g.Name].Count), label(g.Name))
	}
	timedOut := gauge(out, "gate_timed_out", "1 while a timeout of this boot is unmet.", "gate")
	total := counter(out, "wait_timeouts_total", "Waits of this boot that timed out.", "gate")
	last := gauge(out, "last_timeout_timestamp_seconds", "When a wait last timed out in this boot, or 0.", "gate")
	for name, tally := range timeouts {
		timedOut(truth(unmet[name]), label(name))
		total(float64(tally.Count), label(name))
		last(timestamp(tally), label(name))
	}
	fallbacks := counter(out, "fallbacks_total", "Fallbacks taken in this boot.", "reason")
	lastFallback := gauge(out, "last_fallback_timestamp_seconds", "When the fallback was last taken in this boot, or 0.", "reason")
	for _, reason := range gate.Fallbacks() {
		fallbacks(float64(s.Ledger.Fallbacks[reason].Count), string(reason))
		lastFallback(timestamp(s.Ledger.Fallbacks[reason]), string(reason))
	}
}

// collectHolds returns, for each hold, whether it keeps its unit from running now.
func collectHolds(out chan<- prometheus.Metric, s Snapshot) map[history.Hold]bool {
	holds, wouldHold, failures := map[history.Hold]bool{}, maps.Clone(s.Ledger.WouldHold), map[gate.Unit]int{}
	enforced := gauge(out, "hold_enforced", "0 while the hold only observes, or its drop-in or plugin is missing.", "unit", "gate")
	for _, h := range s.Holds {
		hold := history.Hold{Unit: h.Unit, Gate: h.Gate}
		holds[hold], wouldHold[hold], failures[h.Unit] = false, s.Ledger.WouldHold[hold], h.Failures
		enforced(truth(h.Enforced), label(h.Unit), label(h.Gate))
	}
	maps.Copy(holds, s.Waiting)
	for unit, refusal := range s.Ledger.Refused {
		for _, name := range refusal.Event.Blamed() {
			hold := history.Hold{Unit: unit, Gate: name}
			holds[hold] = holds[hold] || !refusal.Overtaken
		}
	}
	held := gauge(out, "unit_held", "1 while the unit waits for the gate, or was refused by it and is still to be started.", "unit", "gate")
	for hold, isHeld := range holds {
		held(truth(isHeld), label(hold.Unit), label(hold.Gate))
	}
	wouldHave := counter(out, "would_hold_total", "Starts of this boot that a gate with enforce: false would have held.", "unit", "gate")
	for hold, tally := range wouldHold {
		wouldHave(float64(tally.Count), label(hold.Unit), label(hold.Gate))
	}
	failed := gauge(out, "unit_failures", "Runs of a held unit or pod that have failed since it last stayed up.", "unit")
	for unit, count := range failures {
		failed(float64(count), label(unit))
	}
	return holds
}

func collectUnheld(out chan<- prometheus.Metric, s Snapshot) {
	pods := maps.Clone(s.Ledger.Unheld)
	for _, h := range s.Holds {
		if h.Unit.IsPod() {
			pods[h.Unit] = s.Ledger.Unheld[h.Unit] // a series at 0 for each
		}
	}
	total := counter(out, "unheld_starts_total", "Containers of a held pod that started in this boot without waiting.", "unit")
	last := gauge(out, "last_unheld_start_timestamp_seconds", "When such a start was last noticed in this boot, or 0.", "unit")
	for unit, tally := range pods {
		total(float64(tally.Count), label(unit))
		last(timestamp(tally), label(unit))
	}
}

// A series emits one sample of a metric.
type series func(value float64, labels ...string)

func gauge(out chan<- prometheus.Metric, name, help string, labels ...string) series {
	return metric(out, prometheus.GaugeValue, name, help, labels)
}

func counter(out chan<- prometheus.Metric, name, help string, labels ...string) series {
	return metric(out, prometheus.CounterValue, name, help, labels)
}

func metric(out chan<- prometheus.Metric, typ prometheus.ValueType, name, help string, labels []string) series {
	desc := prometheus.NewDesc("readygate_"+name, help, labels, nil)
	return func(value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, typ, value, labels...)
	}
}

// label makes text a valid label value: a path need not be UTF-8.
func label[T ~string](text T) string { return strings.ToValidUTF8(string(text), "\uFFFD") }

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

func timestamp(tally history.Tally) float64 {
	if tally.Count == 0 {
		return 0
	}
	return float64(tally.Last.UnixMilli()) / 1000
}
