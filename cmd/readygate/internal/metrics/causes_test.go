package metrics

import (
	"fmt"
	"slices"
	"testing"

	"readygate/gate"
	"readygate/gate/record"
)

func TestRootCauses(t *testing.T) {
	closed := func(name gate.Name, failure string, needs ...gate.Name) gate.Status {
		check := gate.CheckStatus{ID: gate.CheckID(name + "-check"), State: gate.Failing, Message: failure}
		advisory := gate.CheckStatus{ID: "advice", State: gate.Failing, Message: "soon", Advisory: true}
		return gate.Status{Name: name, State: gate.Closed, Cause: failure, Needs: needs, Checks: []gate.CheckStatus{advisory, check}, ProvidedBy: gate.Unit(name + ".service")}
	}
	open := func(name gate.Name, checks ...gate.CheckStatus) gate.Status {
		return gate.Status{Name: name, State: gate.Open, Checks: checks}
	}
	bypassed := closed("certs", "bad key")
	bypassed.State = gate.Bypassed
	type held = map[gate.Unit][]gate.Name
	for name, c := range map[string]struct {
		gates    []gate.Status
		held     held
		timedOut []gate.Name
		want     []string
	}{
		"all is open": {gates: []gate.Status{open("certs")}},
		"a chain of held providers": {
			[]gate.Status{closed("api", "refused", "etcd"), closed("certs", "bad key"), closed("etcd", "no etcd")},
			held{"etcd.service": {"certs"}, "api.service": {"etcd"}, "a.service": {"api"}}, []gate.Name{"api"},
			[]string{"certs certs-check etcd.service true"},
		},
		"a provider that is not held": {
			[]gate.Status{closed("certs", "bad key"), closed("etcd", "no etcd")}, held{"api.service": {"etcd"}}, []gate.Name{"etcd"},
			[]string{"certs certs-check  false", "etcd etcd-check api.service true"},
		},
		"one file under two gates": {
			[]gate.Status{closed("a", "no CA"), closed("b", "no CA")}, held{"b.service": {"b"}}, []gate.Name{"a", "b"},
			[]string{"a a-check b.service true"},
		},
		"two files and an open gate": {
			[]gate.Status{closed("a", "no CA"), closed("b", "no key"), open("c")}, held{"x.service": {"a", "b", "c"}}, []gate.Name{"a", "b", "c"},
			[]string{"a a-check x.service true", "b b-check x.service true"},
		},
		"a bypassed need": {
			[]gate.Status{bypassed, closed("b", "no key", "certs")}, held{"x.service": {"b"}}, nil,
			[]string{"b b-check x.service false", "certs certs-check  false"},
		},
		"a deadlock": {
			[]gate.Status{closed("etcd", "no etcd"), closed("api", "refused")}, held{"etcd.service": {"api"}, "api.service": {"etcd"}}, nil,
			[]string{"api api-check etcd.service false"},
		},
		"a start_only check counts only for a start": {
			[]gate.Status{
				open("a", gate.CheckStatus{ID: "port", State: gate.Failing, StartOnly: true, Message: "in use"}),
				open("b", gate.CheckStatus{ID: "other", State: gate.Failing, StartOnly: true, Message: "also in use"}),
			}, held{"x.service": {"a"}}, nil, []string{"a port x.service false"},
		},
		"a turn":    {[]gate.Status{open("a")}, held{"x.service": {"a"}}, []gate.Name{"a"}, []string{"a  x.service true"}},
		"a one-off": {nil, nil, []gate.Name{"adhoc"}, []string{"adhoc   true"}},
	} {
		s := Snapshot{Gates: c.gates, Ledger: &record.Ledger{Unmet: []gate.Event{{Gates: c.timedOut, Wait: &gate.WaitRecord{}}}}}
		holds := map[record.Hold]bool{}
		for unit, names := range c.held {
			for _, name := range names {
				holds[record.Hold{Unit: unit, Gate: name}] = true
			}
		}
		var got []string
		for _, root := range rootCauses(s, holds) {
			got = append(got, fmt.Sprintf("%s %s %s %t", root.gate, root.check, root.unit, root.timedOut))
		}
		if slices.Sort(got); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
