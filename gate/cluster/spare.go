package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Parts says which of this node's parts of the cluster something concerns.
type Parts struct {
	Member    bool `json:"member"`
	APIServer bool `json:"apiserver"`
}

// OwnMember returns this node's member, if it has one and it can be told which.
func (r Report) OwnMember() (Member, bool) {
	if i := slices.IndexFunc(r.Members, func(m Member) bool { return m.Own }); i >= 0 {
		return r.Members[i], true
	}
	return Member{}, false
}

// OwnAPIServer returns this node's apiserver, if the config names a gate for it.
func (r Report) OwnAPIServer() (APIServer, bool) {
	if i := slices.IndexFunc(r.APIServers, func(s APIServer) bool { return s.Own }); i >= 0 {
		return r.APIServers[i], true
	}
	return APIServer{}, false
}

// existing leaves out of p what this node does not have.
func (r Report) existing(p Parts) Parts {
	return Parts{Member: p.Member && !r.NoOwnMember, APIServer: p.APIServer && len(r.APIServers) > 0}
}

// AlreadyDown reports whether p names something, and all of it is down for
// certain. To have no leader is not enough: in an election that is true of every master at once.
func (r Report) AlreadyDown(p Parts) bool {
	p = r.existing(p)
	server, _ := r.OwnAPIServer()
	if p.Member {
		return r.memberIsDown() && (!p.APIServer || server.State == Down || server.State == Unhealthy)
	}
	return p.APIServer && server.State == Down
}

func (r Report) memberIsDown() bool {
	own, _ := r.OwnMember()
	// A quorum that the others are too few for may rest on this one, however it looks from here.
	return r.Removed || own.State == Down && (!r.HasQuorum || own.Learner || len(r.Peers()) >= r.Quorum)
}

// CanSpare returns why the cluster cannot do without p, or nil. It counts an
// apiserver as lost with its node's member, which may be the only one that it uses.
func (r Report) CanSpare(p Parts) error {
	p = r.existing(p)
	own, known := r.OwnMember()
	switch {
	case r.AlreadyDown(p):
		return nil
	case r.Trouble != "":
		return errors.New(r.Trouble)
	case !known && !r.NoOwnMember && !r.Removed && (p.Member || p.APIServer):
		return errOwnUnknown
	}
	if left := len(r.Peers()); p.Member && !own.Learner && left < r.Quorum {
		verb := "are"
		if left == 1 {
			verb = "is"
		}
		cause := fmt.Sprintf("without %s only %d of %d members %s left, want %d", own.Name, left, r.Voters, verb, r.Quorum)
		if faults := r.faults(false); faults != "" {
			return fmt.Errorf("%s, so %s", faults, cause)
		}
		return fmt.Errorf("%s; so small a cluster needs --allow-outage", cause)
	}
	if p.APIServer || p.Member && !r.memberIsDown() {
		return r.canSpareAPIServer()
	}
	return nil
}

// ErrRemoved is the cause that goes with Report.Removed.
var ErrRemoved = errors.New("this node's etcd member has been removed from the cluster; it must be added again, and join with no data")

var errOwnUnknown = errors.New("cannot tell which etcd member is this node's: want exactly one whose peer URL has an address of this node, " +
	"or that has its hostname; if etcd runs on other hosts, set cluster.masters")

func (r Report) canSpareAPIServer() error {
	own, ok := r.OwnAPIServer()
	if !ok || own.State == Down || own.State == Unhealthy {
		return nil
	}
	var faults []string
	for _, s := range r.APIServers {
		if s.Own {
			continue
		}
		if s.State == Up {
			return nil
		}
		faults = append(faults, describe("that of "+s.Name, s.State, s.Cause))
	}
	return errors.New("no other apiserver is ready: " + cmp.Or(strings.Join(faults, " and "), "there is no other master; a lone one needs --allow-outage"))
}

// Works returns why one of p does not work on this node, or nil.
func (r Report) Works(p Parts) error {
	p = r.existing(p)
	member, known := r.OwnMember()
	server, _ := r.OwnAPIServer()
	switch {
	case p.Member && r.Removed:
		return ErrRemoved
	case p.Member && !known:
		return errors.New(cmp.Or(r.Trouble, errOwnUnknown.Error()))
	case p.Member && member.State != Up:
		return errors.New(describe("this node's etcd member", member.State, member.Cause))
	case p.APIServer && server.State != Up:
		return errors.New(describe("this node's apiserver", server.State, server.Cause))
	}
	return nil
}

// Healthy reports whether every member and apiserver works, and no guard is overdue.
func (r Report) Healthy() bool {
	return r.Trouble == "" && !r.Removed && !slices.ContainsFunc(r.Members, func(m Member) bool { return m.State != Up }) &&
		!slices.ContainsFunc(r.APIServers, func(s APIServer) bool { return s.State != Up }) &&
		!slices.ContainsFunc(r.Reservations, func(res Reservation) bool { return res.Expired })
}

// VotersUp counts the voters that work.
func (r Report) VotersUp() int { return len(r.votersUp(true)) }

// Peers returns the voters of other masters that work.
func (r Report) Peers() []ID { return r.votersUp(false) }

func (r Report) votersUp(withOwn bool) (ids []ID) {
	for _, m := range r.Members {
		if m.State == Up && !m.Learner && (withOwn || !m.Own) {
			ids = append(ids, m.ID)
		}
	}
	return ids
}

// faults names the voters that do not work.
func (r Report) faults(withOwn bool) string {
	var faults []string
	for _, m := range r.Members {
		if m.State != Up && !m.Learner && (withOwn || !m.Own) {
			faults = append(faults, describe(m.Name, m.State, m.Cause))
		}
	}
	return strings.Join(faults, " and ")
}

func describe(name string, state State, cause string) string {
	if state == Unknown {
		return fmt.Sprintf("%s cannot be asked (%s)", name, cause)
	}
	return fmt.Sprintf("%s is %s (%s)", name, state, cause)
}

// ErrOtherMembers is Has's error for a cluster that has lost a member.
var ErrOtherMembers = errors.New("etcd no longer has the same members")

// Has returns an error unless this is one cluster, and all of peers are its members.
func (r Report) Has(peers []ID) error {
	if r.Split && len(peers) > 0 {
		return errors.New(r.Trouble)
	}
	for _, id := range peers {
		if !slices.ContainsFunc(r.Members, func(m Member) bool { return m.ID == id }) {
			return fmt.Errorf("%w: %s is gone, and the voters are down to %d", ErrOtherMembers, id, r.Voters)
		}
	}
	return nil
}

// OtherMastersUp counts the other masters whose apiserver works or, where none is asked, whose member does.
func (r Report) OtherMastersUp() (n int) {
	if len(r.APIServers) == 0 {
		return len(r.Peers())
	}
	for _, s := range r.APIServers {
		if s.State == Up && !s.Own {
			n++
		}
	}
	return n
}
