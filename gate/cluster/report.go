package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"readygate/gate"
)

// A Report is a judged observation, and the document that status --cluster --json prints.
type Report struct {
	// Cluster is the id that most members give. If none gives one it is the last one seen, or 0.
	Cluster    ID          `json:"cluster_id,omitzero"`
	Members    []Member    `json:"members"`
	APIServers []APIServer `json:"apiservers"`
	// Voters is 0 if there is no member list. Members then has the configured endpoints.
	Voters int `json:"voters"`
	Quorum int `json:"quorum"`
	// Spare is how many more voters may fail.
	Spare     int  `json:"spare_members"`
	HasQuorum bool `json:"has_quorum"`
	Split     bool `json:"split"`
	// Trouble is what is wrong with the cluster as a whole. No master can be spared while there is any.
	Trouble string `json:"trouble,omitempty"`
	// NoOwnMember says that this node is known to run no member.
	NoOwnMember bool `json:"no_own_member,omitempty"`
	// Removed says that this node's member has been removed from the cluster.
	Removed bool `json:"own_member_removed,omitempty"`
	// Reservations are those of the masters' guards, if etcd could be asked for them. Judge leaves them out.
	Reservations []Reservation `json:"reservations,omitempty"`
	// List is the member list of a member that is part of a quorum, or nil.
	List []Listed `json:"-"`
}

// A Reservation says that a master's guard keeps the others waiting.
type Reservation struct {
	Node   string    `json:"node"`
	Target gate.Unit `json:"target"`
	Since  time.Time `json:"since"`
	// Expired says that the target was not back in time, and Cause why, if its master could tell.
	Expired bool   `json:"expired"`
	Cause   string `json:"cause,omitempty"`
}

// A Member is one etcd member.
type Member struct {
	Name    string   `json:"name"`
	ID      ID       `json:"id,omitzero"`
	URL     string   `json:"url"`
	Own     bool     `json:"own"`
	State   State    `json:"state"`
	Cause   string   `json:"cause,omitempty"`
	Leader  bool     `json:"leader"`
	Learner bool     `json:"learner"`
	Cluster ID       `json:"cluster_id,omitzero"`
	Version string   `json:"version,omitempty"`
	Alarms  []string `json:"alarms,omitempty"`
}

// Judge says what an observation shows.
func Judge(o Observation) Report {
	r := Report{Cluster: o.WasCluster, Members: []Member{}, APIServers: []APIServer{}}
	list, witness := o.Remembered, bestWitness(o.Answers)
	if witness != nil {
		r.Cluster, list = witness.Self.Cluster, witness.Self.Members
		if r.HasQuorum = witness.Fault == ""; r.HasQuorum {
			r.List = list
		}
	}
	if r.Voters = len(voters(list)); r.Voters > 0 {
		r.Quorum = r.Voters/2 + 1
	}
	if len(list) == 0 {
		for _, a := range o.Answers {
			list = append(list, Listed{Name: HostOf(a.URL), ClientURLs: []string{a.URL}, PeerURLs: []string{a.URL}})
		}
	}
	list = slices.SortedStableFunc(slices.Values(list), func(a, b Listed) int { return cmp.Compare(nameOf(a), nameOf(b)) })
	own := o.ownMembers(list)
	r.NoOwnMember = len(own) == 0 && o.MayLackMember
	r.Removed = len(own) != 1 && r.HasQuorum && r.Cluster == o.WasCluster && o.WasMember != 0 &&
		!slices.ContainsFunc(list, func(l Listed) bool { return l.ID == o.WasMember })
	for i, l := range list {
		m := judgeMember(l, o.Answers, witness)
		m.Own = len(own) == 1 && own[0] == i
		r.Members = append(r.Members, m)
	}
	r.Split, r.Trouble = r.trouble(o.Answers, witness)
	if r.Trouble == "" {
		r.Spare = max(r.VotersUp()-r.Quorum, 0)
	}
	r.addAPIServers(o, list)
	return r
}

// bestWitness returns the answer whose member list to go by: from the cluster
// that most members are in, and there from the member that is most up to date.
func bestWitness(answers []Answer) (best *Answer) {
	members := map[ID][]ID{} // by cluster; one may answer at several URLs
	for _, a := range answers {
		if a.Self != nil && !slices.Contains(members[a.Self.Cluster], a.Self.ID) {
			members[a.Self.Cluster] = append(members[a.Self.Cluster], a.Self.ID)
		}
	}
	rank := func(a *Answer) []uint64 {
		inQuorum := uint64(0)
		if a.Fault == "" {
			inQuorum = 1
		}
		return []uint64{uint64(len(members[a.Self.Cluster])), uint64(len(a.Self.Members)) * inQuorum, a.Self.Applied}
	}
	for i, a := range answers {
		if a.Self != nil && len(a.Self.Members) > 0 && (best == nil || slices.Compare(rank(&a), rank(best)) > 0) {
			best = &answers[i]
		}
	}
	return best
}

func nameOf(l Listed) string { return cmp.Or(l.Name, l.Host(), l.ID.String()) }

// ownMembers returns the indexes of the members that may be this node's. An
// address is the better evidence; the name decides where that gives none or several.
func (o Observation) ownMembers(list []Listed) []int {
	var byAddress, byName []int
	short := func(name string) string { return strings.ToLower(strings.Split(name, ".")[0]) }
	for i, l := range list {
		if slices.ContainsFunc(l.PeerURLs, func(u string) bool { return slices.Contains(o.LocalHosts, HostOf(u)) }) {
			byAddress = append(byAddress, i)
		}
		if l.Name != "" && short(l.Name) == short(o.Hostname) {
			byName = append(byName, i)
		}
	}
	if len(byAddress) != 1 && len(byName) == 1 {
		return byName
	}
	return byAddress
}

// answerOf returns the best of a member's own answers or, if it gave none, what its URL did.
func answerOf(l Listed, answers []Answer, witness *Answer) (found *Answer, isOwn bool) {
	for i, a := range answers {
		switch {
		case a.Self != nil && witness != nil && a.Self.Cluster == witness.Self.Cluster && a.Self.ID == l.ID:
			if !isOwn || a.Fault == "" {
				found, isOwn = &answers[i], true
			}
		case !isOwn && slices.Contains(l.ClientURLs, a.URL) && (found == nil || !IsLoopback(HostOf(a.URL))):
			found = &answers[i]
		}
	}
	return found, isOwn
}

func judgeMember(l Listed, answers []Answer, witness *Answer) Member {
	m := Member{Name: nameOf(l), ID: l.ID, Learner: l.Learner}
	a, isOwn := answerOf(l, answers, witness)
	if a == nil {
		m.State, m.Cause = Unknown, "it advertises no client URL that can be asked"
		if len(l.ClientURLs) == 0 {
			m.State, m.Cause = Down, "it has been added, but has not started"
		}
		return m
	}
	m.URL, m.Cause = a.URL, a.Fault
	if a.Self != nil {
		m.Cluster, m.Version = a.Self.Cluster, a.Self.Version
	}
	switch {
	case a.Self == nil && a.Dead:
		m.State = Down
	case a.Self == nil || witness == nil:
		m.State, m.Cause = Unknown, cmp.Or(a.Fault, "it does not list the members")
	case a.Self.Cluster != witness.Self.Cluster:
		m.State, m.Cause = Unhealthy, fmt.Sprintf("it is in the cluster %s, want %s", a.Self.Cluster, witness.Self.Cluster)
	case !isOwn:
		m.State, m.Cause = Unknown, fmt.Sprintf("the member %s answers at its URL", a.Self.ID)
	default:
		m.Leader, m.Alarms = a.Self.Leader == l.ID, a.Self.Alarms
		m.State, m.Cause = health(l, a, witness)
	}
	return m
}

// mostLag is more than a healthy member falls behind between two answers of one observation.
const mostLag = 1000

// noSpace is the alarm of a full database. Its members still vote and serve reads, so they are up.
const noSpace = "NOSPACE"

// NoSpace reports whether etcd refuses writes because its database is full.
func (r Report) NoSpace() bool {
	return slices.ContainsFunc(r.Members, func(m Member) bool { return slices.Contains(m.Alarms, noSpace) })
}

func health(l Listed, a, witness *Answer) (State, string) {
	switch lags := witness.Self.Applied > a.Self.Applied+mostLag; {
	case slices.ContainsFunc(a.Self.Alarms, func(alarm string) bool { return alarm != noSpace }):
		return Unhealthy, "it has the alarm " + strings.Join(a.Self.Alarms, ", ")
	case a.Fault == "":
		return Up, ""
	case lags && a.Self.Leader != 0:
		return Unhealthy, fmt.Sprintf("it lags more than %d entries behind", mostLag)
	case l.Learner && a.Self.Leader != 0: // a learner serves no such read
		return Up, ""
	}
	return Unhealthy, a.Fault
}

// trouble looks for what makes a count of healthy members meaningless.
func (r Report) trouble(answers []Answer, witness *Answer) (split bool, trouble string) {
	if witness == nil {
		return false, "no etcd member gives the member list: " + r.faults(true)
	}
	w := witness.Self
	for _, a := range answers {
		switch {
		case a.Self == nil:
		case a.Self.Cluster != w.Cluster:
			return true, fmt.Sprintf("there are two clusters: %s is in %s, and %s in %s", witness.URL, w.Cluster, a.URL, a.Self.Cluster)
		case a.Self.Leader != 0 && w.Leader != 0 && a.Self.Leader != w.Leader:
			// --force-new-cluster keeps the cluster's id.
			if a.Fault == "" && a.Self.Members != nil && !slices.Equal(voters(a.Self.Members), voters(w.Members)) {
				return true, fmt.Sprintf("there are two clusters with one id: %s and %s each have a leader and members of their own", witness.URL, a.URL)
			}
			trouble = fmt.Sprintf("etcd has two leaders, %s and %s, want one", r.nameOf(w.Leader), r.nameOf(a.Self.Leader))
		case a.Fault == "" && !slices.Equal(voters(a.Self.Members), voters(w.Members)):
			trouble = fmt.Sprintf("etcd's members are changing: %s and %s list different ones", witness.URL, a.URL)
		case len(a.Self.Alarms) > 0:
			trouble = "etcd has the alarm " + strings.Join(a.Self.Alarms, ", ")
		}
	}
	if !r.HasQuorum {
		return false, "etcd has no quorum: " + r.faults(true)
	}
	if r.NoSpace() {
		trouble = "etcd has the alarm NOSPACE: its database is full, and it refuses writes until it is compacted and defragmented, and the alarm disarmed"
	}
	return false, trouble
}

// voters returns their ids, sorted.
func voters(list []Listed) (ids []ID) {
	for _, l := range list {
		if !l.Learner {
			ids = append(ids, l.ID)
		}
	}
	slices.Sort(ids)
	return ids
}

func (r Report) nameOf(id ID) string {
	if i := slices.IndexFunc(r.Members, func(m Member) bool { return m.ID == id }); i >= 0 {
		return r.Members[i].Name
	}
	return id.String()
}

// addAPIServers gives each the name of the member on its host, and leaves out
// this node's under another address, which must not pass for another master's.
func (r *Report) addAPIServers(o Observation, list []Listed) {
	for _, s := range o.APIServers {
		if i := slices.IndexFunc(list, func(l Listed) bool { return l.Host() == s.Name }); i >= 0 && !s.Own && !IsLoopback(s.Name) {
			if r.Members[i].Own {
				continue
			}
			s.Name = r.Members[i].Name
		}
		r.APIServers = append(r.APIServers, s)
	}
	slices.SortFunc(r.APIServers, func(a, b APIServer) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.URL, b.URL)) })
}
