package metrics

import (
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"readygate/gate"
	"readygate/gate/cluster"
	"readygate/gate/record"
	"readygate/gate/socket"
)

func TestWhatTheAlertsRestOn(t *testing.T) {
	closed := func(name gate.Name, provider gate.Unit) gate.Status {
		return gate.Status{Name: name, State: gate.Closed, Cause: "down", ProvidedBy: provider, Checks: []gate.CheckStatus{{ID: "c", State: gate.Failing, Message: string(name)}}}
	}
	m := New("test", func() Snapshot {
		return Snapshot{
			Ledger: record.NewLedger(nil),
			Gates:  []gate.Status{closed("apiserver", "pod/api"), closed("scheduler", "pod/scheduler"), {Name: "elsewhere", State: gate.Absent, Cause: "none"}},
			Holds:  []socket.Hold{{Unit: "pod/scheduler", Gate: "apiserver", Failures: 1}},
			Notes:  []gate.Note{{Kind: gate.CannotTell, Unit: "a.service", Text: "one"}, {Kind: gate.CannotTell, Unit: "a.service", Text: "two"}},
			Cluster: &Cluster{
				Report:  cluster.Report{Cluster: 0xab, Members: []cluster.Member{{Alarms: []string{"NOSPACE"}}}},
				Overdue: []gate.Unit{"pod/etcd"},
			},
			OldFiles: map[gate.Unit][]string{"pod/api": {"/pki/api.crt"}},
			Expiries: map[string]time.Time{"/pki/" + gate.Secret("private"): {}},
		}
	})
	m.Observe(gate.Event{Type: gate.GuardExpired, Unit: "node", Time: time.Unix(7, 0)})
	scrape := httptest.NewRecorder()
	m.Handler().ServeHTTP(scrape, httptest.NewRequestWithContext(t.Context(), "GET", "/metrics", nil))
	for text, want := range map[string]bool{
		`readygate_notes{kind="cannot_tell",unit="a.service"} 2`:         true,
		`readygate_cluster_info{cluster_id="ab"} 1`:                      true,
		`readygate_cluster_alarm{alarm="NOSPACE"} 1`:                     true,
		`readygate_cluster_alarm{alarm="CORRUPT"} 0`:                     true,
		`readygate_guard_overdue{target="pod/etcd"} 1`:                   true,
		`readygate_guard_active{target="pod/etcd"} 0`:                    true,
		`readygate_last_guard_expiry_timestamp_seconds{target="node"} 7`: true,
		`readygate_restart_needed{unit="pod/api"} 1`:                     true,
		`readygate_root_cause{check="c",gate="apiserver"`:                true,
		`readygate_root_cause{check="c",gate="scheduler"`:                false,
		`"elsewhere"`: false,
		"private":     false,
	} {
		if strings.Contains(scrape.Body.String(), text) != want {
			t.Errorf("the scrape has %s: %t", text, !want)
		}
	}
}
