// Package metrics shows the daemon's state to Prometheus.
package metrics

import (
	"net/http"
	"runtime"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"readygate/gate"
	"readygate/gate/cluster"
	"readygate/gate/record"
	"readygate/gate/socket"
)

// maxScrapes bounds the memory that stalled scrapers can hold.
const maxScrapes = 8

// A Snapshot is the daemon's state at one scrape.
type Snapshot struct {
	Gates    []gate.Status
	Ledger   *record.Ledger
	Waiting  []socket.Waiting
	Holds    []socket.Hold
	Bypasses []socket.Bypass
	Expiries map[string]time.Time
	Notes    []gate.Note
	ConfigOK bool
	// EtcdOnWrongData says that etcd runs here, but not on its member's data.
	EtcdOnWrongData bool
	Cluster         *Cluster // nil with no cluster key, and until the first observation
	// OldFiles holds, for each program, the files that it read at its start and that were since replaced.
	OldFiles map[gate.Unit][]string
}

// A Cluster is what the daemon last saw of the masters.
type Cluster struct {
	Report  cluster.Report
	Guarded []gate.Unit // the targets for which this node has a turn
	Overdue []gate.Unit // the targets of any master's turns that are not back in time
}

// Metrics is the set of all metrics.
type Metrics struct {
	version  string
	snapshot func() Snapshot
	waits    *prometheus.HistogramVec
	checks   *prometheus.HistogramVec
	expired  *prometheus.GaugeVec
	registry *prometheus.Registry
}

// New returns metrics that call snapshot at each scrape.
func New(version string, snapshot func() Snapshot) *Metrics {
	m := &Metrics{
		version:  version,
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
		expired: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "readygate_last_guard_expiry_timestamp_seconds", Help: "When a guarded target was last not back in time, in this boot.",
		}, []string{"target"}),
	}
	m.registry.MustRegister(m, m.waits, m.checks, m.expired, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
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

// Observe counts an event of this boot.
func (m *Metrics) Observe(event gate.Event) {
	switch {
	case event.Type.EndsWait():
		for _, name := range event.Gates {
			m.waits.WithLabelValues(label(name)).Observe(event.Wait.Took.Seconds())
		}
	case event.Type == gate.GuardExpired:
		m.expired.WithLabelValues(label(event.Unit)).Set(float64(event.Time.Unix()))
	}
}

// Describe sends nothing, which leaves the collector unchecked: its series follow the config.
func (m *Metrics) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (m *Metrics) Collect(out chan<- prometheus.Metric) {
	s := scrape{m.snapshot(), out}
	s.Gates = slices.DeleteFunc(s.Gates, func(g gate.Status) bool { return g.State == gate.Absent }) // with no program, it is neither open nor closed
	s.add("build_info", "Always 1; the labels name the build.", 1, "version", m.version, "goversion", runtime.Version())
	s.node()
	s.gates()
	s.holds()
	s.record()
	if s.Cluster != nil {
		s.cluster(s.Cluster.Report)
	}
}
