package cluster

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// masters returns what m0 sees of n healthy masters, of which m1 leads. Member i has the id i+1.
func masters(n int, changes ...change) Observation {
	o := Observation{Hostname: "m0", LocalHosts: []string{"m0"}}
	var list []Listed
	for i := range n {
		name := fmt.Sprint("m", i)
		list = append(list, Listed{ID: ID(i + 1), Name: name, PeerURLs: []string{"https://" + name + ":2380"}, ClientURLs: []string{"https://" + name + ":2379"}})
		o.APIServers = append(o.APIServers, APIServer{Name: name, Own: i == 0, State: Up})
	}
	for _, l := range list {
		o.Answers = append(o.Answers, Answer{URL: l.ClientURLs[0], Self: &Self{Cluster: 0xc1, ID: l.ID, Leader: ID(min(n, 2)), Applied: 5000, Members: slices.Clone(list)}})
	}
	for _, change := range changes {
		change(&o)
	}
	return o
}

type change func(*Observation)

func answer(edit func(*Answer), members ...int) change {
	return func(o *Observation) {
		for _, i := range members {
			edit(&o.Answers[i])
		}
	}
}

func refused(members ...int) change {
	return answer(func(a *Answer) { a.Self, a.Fault, a.Dead = nil, "connection refused", true }, members...)
}

func unreachable(members ...int) change {
	return answer(func(a *Answer) { a.Self, a.Fault = nil, "no answer" }, members...)
}

func leaderless(members ...int) change {
	return answer(func(a *Answer) { a.Self.Leader, a.Fault = 0, "has no leader" }, members...)
}

// listed changes member i in every list.
func listed(i int, edit func(*Listed)) change {
	return func(o *Observation) {
		for _, a := range o.Answers {
			if a.Self != nil && i < len(a.Self.Members) {
				edit(&a.Self.Members[i])
			}
		}
	}
}

func learner(i int) change {
	return func(o *Observation) {
		listed(i, func(l *Listed) { l.Learner = true })(o)
		o.Answers[i].Fault, o.Answers[i].Self.Members = "is a learner", nil
	}
}

func unstarted(i int) change {
	return func(o *Observation) {
		listed(i, func(l *Listed) { l.Name, l.ClientURLs = "", nil })(o)
		o.Answers = slices.Delete(o.Answers, i, i+1)
	}
}

func apiservers(state State, which ...int) change {
	return func(o *Observation) {
		for _, i := range which {
			o.APIServers[i].State, o.APIServers[i].Cause = state, "why"
		}
	}
}

// alone makes member i a cluster of its own.
func alone(i int, id ID) change {
	return answer(func(a *Answer) {
		a.Self.Cluster, a.Self.Leader, a.Self.Members = id, a.Self.ID, a.Self.Members[i:i+1]
	}, i)
}

func elsewhere(o *Observation) { o.Hostname, o.LocalHosts = "other", nil }

var (
	member    = Parts{Member: true}
	apiserver = Parts{APIServer: true}
	both      = Parts{Member: true, APIServer: true}
)

func TestCanSpare(t *testing.T) {
	const safe, down = "safe", "already down"
	for name, c := range map[string]struct {
		seen  Observation
		takes Parts
		want  string
		spare int
	}{
		"all well":             {masters(3), both, safe, 1},
		"another is down":      {masters(3, refused(2)), member, "m2 is down (connection refused), so without m0 only 1 of 3 members is left, want 2", 0},
		"another is cut off":   {masters(3, unreachable(2)), member, "m2 cannot be asked (no answer), so", 0},
		"only the apiserver":   {masters(3, refused(2), apiservers(Down, 2)), apiserver, safe, 0},
		"neither":              {masters(3, refused(2), apiservers(Down, 1, 2)), Parts{}, safe, 0},
		"lone master":          {masters(1), member, "only 0 of 1 members are left, want 1; so small a cluster needs --allow-outage", 0},
		"two masters":          {masters(2), member, "only 1 of 2 members is left, want 2", 0},
		"five":                 {masters(5), both, safe, 2},
		"five, one down":       {masters(5, refused(4)), both, safe, 1},
		"five, two down":       {masters(5, refused(3, 4)), member, "m3 is down (connection refused) and m4 is down", 0},
		"a learner is no help": {masters(4, learner(3), refused(2)), member, "only 1 of 3 members is left", 0},
		"nor a hindrance":      {masters(4, learner(3), refused(3)), member, safe, 1},
		"this is the learner":  {masters(4, learner(0), refused(3)), member, safe, 0},
		"being replaced":       {masters(3, unstarted(2)), member, "m2 is down (it has been added, but has not started)", 0},
		"added before removal": {masters(4, unstarted(3)), member, "only 2 of 4 members are left, want 3", 0},
		"this is the new one":  {masters(3, unstarted(0)), member, down, 0},
		"lag": {masters(3, answer(func(a *Answer) { a.Self.Applied, a.Fault = 10, "a read does not finish" }, 2)),
			member, "m2 is unhealthy (it lags more than 1000 entries behind)", 0},
		"slow reads":     {masters(3, answer(func(a *Answer) { a.Fault = "a read does not finish" }, 2)), member, "m2 is unhealthy (a read does not finish)", 0},
		"caught up late": {masters(3, answer(func(a *Answer) { a.Self.Applied = 10 }, 2)), member, safe, 1},
		"an alarm":       {masters(5, answer(func(a *Answer) { a.Self.Alarms = []string{"CORRUPT"} }, 4)), apiserver, "etcd has the alarm CORRUPT", 0},
		"two clusters":   {masters(5, alone(4, 0xc2)), member, "there are two clusters: https://m0:2379 is in c1, and https://m4:2379 in c2", 0},
		"this is stray":  {masters(3, alone(0, 0xc2)), member, "there are two clusters", 0},
		"forced anew":    {masters(5, alone(4, 0xc1)), member, "two clusters with one id", 0},
		"two leaders":    {masters(5, answer(func(a *Answer) { a.Self.Leader, a.Fault = 5, "hangs" }, 4)), member, "etcd has two leaders, m1 and m4", 0},
		"lists differ":   {masters(5, answer(func(a *Answer) { a.Self.Members = a.Self.Members[:4] }, 2)), member, "members are changing", 0},
		"a balancer":     {masters(3, answer(func(a *Answer) { a.Self.ID = 2 }, 2)), member, "m2 cannot be asked (the member 2 answers at its URL)", 0},

		"this is down":            {masters(3, refused(0)), member, down, 0},
		"this and another":        {masters(3, refused(0, 2), leaderless(1)), member, down, 0},
		"all are down":            {masters(3, refused(0, 1, 2), apiservers(Unhealthy, 0, 1, 2)), both, down, 0},
		"an election":             {masters(3, leaderless(0, 1, 2), apiservers(Unhealthy, 0, 1, 2)), both, "etcd has no quorum", 0},
		"an election's apiserver": {masters(3, leaderless(0, 1, 2), apiservers(Unhealthy, 0, 1, 2)), apiserver, "etcd has no quorum", 0},
		"only looks down":         {masters(3, refused(0, 2)), member, "only 1 of 3 members is left", 0},
		"bad credentials":         {masters(3, unreachable(0, 1, 2)), member, "no etcd member gives the member list: m0 cannot be asked", 0},

		"the last apiserver":         {masters(3, apiservers(Unhealthy, 1), apiservers(Unknown, 2)), apiserver, "no other apiserver is ready: that of m1 is unhealthy (why) and that of m2 cannot be asked", 1},
		"its member":                 {masters(3, apiservers(Down, 1, 2)), member, "no other apiserver is ready", 1},
		"its node, with member down": {masters(3, refused(0), apiservers(Down, 1, 2)), both, "no other apiserver is ready", 0},
		"no apiserver can be asked":  {masters(3, apiservers(Unknown, 0, 1, 2)), apiserver, "no other apiserver is ready", 1},
		"none is ready":              {masters(3, apiservers(Unhealthy, 0, 1, 2)), apiserver, safe, 1},
		"this apiserver is down":     {masters(3, apiservers(Down, 0, 1, 2)), apiserver, down, 1},

		"whose member?":      {masters(3, elsewhere), member, "cannot tell which etcd member is this node's", 1},
		"all on one host":    {masters(3, elsewhere, func(o *Observation) { o.LocalHosts = []string{"m0", "m1"} }), member, "cannot tell", 1},
		"by name":            {masters(3, elsewhere, refused(2), func(o *Observation) { o.Hostname = "M2.example.org" }), member, down, 0},
		"address beats name": {masters(3, refused(2), func(o *Observation) { o.Hostname = "m2" }), member, "without m0", 0},
		"external etcd":      {masters(3, elsewhere, refused(2), func(o *Observation) { o.MayLackMember = true }), both, safe, 0},
		"its own under another address": {masters(3, apiservers(Down, 1, 2), func(o *Observation) {
			o.APIServers = append(o.APIServers, APIServer{Name: "m0", State: Up})
		}), apiserver, "no other apiserver is ready", 1},
	} {
		r, got := Judge(c.seen), safe
		if err := r.CanSpare(c.takes); err != nil {
			got = err.Error()
		} else if r.AlreadyDown(c.takes) {
			got = down
		}
		if !strings.Contains(got, c.want) || r.Spare != c.spare {
			t.Errorf("%s: got %q with %d to spare, want %q with %d", name, got, r.Spare, c.want, c.spare)
		}
		if want := strings.Contains(c.want, "two clusters"); r.Split != want {
			t.Errorf("%s: split is %v", name, r.Split)
		}
	}
}

// Whatever state each member is in, a yes leaves a quorum or takes nothing away.
func TestNoYesCostsTheQuorum(t *testing.T) {
	states := []func(...int) change{func(...int) change { return func(*Observation) {} }, refused, unreachable, leaderless}
	for size := 1; size <= 5; size++ {
		for combination := range 1 << (2 * size) {
			var changes []change
			othersUp := 0
			for i := range size {
				state := combination >> (2 * i) & 3
				if changes = append(changes, states[state](i)); state == 0 && i > 0 {
					othersUp++
				}
			}
			nothingToLose := combination&3 == 1 && othersUp == 0
			if got, want := Judge(masters(size, changes...)).CanSpare(member) == nil, othersUp > size/2 || nothingToLose; got != want {
				t.Fatalf("%d members in the states %b: safe is %v", size, combination, got)
			}
		}
	}
}

func TestTheTableOutlastsTheQuorum(t *testing.T) {
	remembered := masters(3).Answers[0].Self.Members
	for name, seen := range map[string]Observation{
		"from a member with no leader": masters(3, leaderless(0), refused(1, 2)),
		"from memory":                  masters(3, refused(0, 1, 2), func(o *Observation) { o.Remembered = remembered }),
	} {
		r := Judge(seen)
		if own, _ := r.OwnMember(); r.HasQuorum || r.Healthy() || r.Voters != 3 || own.Name != "m0" || r.Members[2].State != Down || r.List != nil {
			t.Errorf("%s: %+v", name, r)
		}
	}
}

func TestWorks(t *testing.T) {
	for want, seen := range map[string]Observation{
		"<nil>":                                masters(3, refused(2)),
		"this node's etcd member is down":      masters(3, refused(0)),
		"this node's etcd member is unhealthy": masters(3, leaderless(0)),
		"this node's apiserver is unhealthy":   masters(3, apiservers(Unhealthy, 0)),
		"cannot tell":                          masters(3, elsewhere),
	} {
		if got := fmt.Sprint(Judge(seen).Works(both)); !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
