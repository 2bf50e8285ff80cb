// Package cluster judges one observation of the control plane: which etcd
// members and apiservers work, and whether this node's can be spared. It does no I/O.
package cluster

import (
	"net/netip"
	"net/url"
	"slices"
	"strconv"
)

// An Observation is what the masters said when all were asked at once.
type Observation struct {
	// Answers has one entry for each etcd URL that was asked, the configured ones first.
	Answers []Answer
	// Remembered is an earlier member list, for when no member gives one.
	Remembered []Listed
	// WasCluster and WasMember are the ids that this node had when it last saw a quorum, or 0.
	WasCluster, WasMember ID
	// APIServers is empty if the config names no gate for them.
	APIServers []APIServer
	// Hostname and LocalHosts, the hosts of URLs that are this node's, tell its member from the others.
	Hostname   string
	LocalHosts []string
	// MayLackMember says that etcd may run on other hosts than the masters.
	MayLackMember bool
}

// An Answer is what came of asking one etcd URL.
type Answer struct {
	URL string
	// Fault is why a linearizable read failed. One that succeeds proves that
	// the member is part of a quorum, and has applied all that was committed.
	Fault string
	// Dead says that nothing listens there, or that what does never answers.
	Dead bool
	Self *Self // nil if the member did not describe itself
}

// Self is a member's own account.
type Self struct {
	Cluster, ID, Leader ID
	Applied             uint64 // the index of the last raft entry that it has applied
	Version             string
	Alarms              []string
	Members             []Listed // nil from a learner, which may refuse the question
}

// Listed is an entry of etcd's member list.
type Listed struct {
	ID         ID       `json:"id"`
	Name       string   `json:"name"` // empty until it has first started
	PeerURLs   []string `json:"peer_urls"`
	ClientURLs []string `json:"client_urls"`
	Learner    bool     `json:"learner"`
}

// Host returns where other nodes reach the member. etcd's default is to advertise localhost to clients.
func (l Listed) Host() (host string) {
	for _, u := range slices.Concat(l.ClientURLs, l.PeerURLs) {
		if host = HostOf(u); !IsLoopback(host) {
			break
		}
	}
	return host
}

// HostOf returns a URL's host without its port, or "".
func HostOf(rawURL string) string {
	u, err := url.Parse(rawURL)
	if err != nil {
		return ""
	}
	return u.Hostname()
}

// IsLoopback reports whether host means this node wherever it is said.
func IsLoopback(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return host == "localhost" || ip.IsLoopback() || ip.IsUnspecified()
}

// An ID is etcd's id of a member or a cluster. As text it is hexadecimal, as etcdctl prints it.
type ID uint64

func (id ID) String() string { return strconv.FormatUint(uint64(id), 16) }

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) error {
	number, err := strconv.ParseUint(string(text), 16, 64)
	*id = ID(number)
	return err
}

// A State is the standing of a member or an apiserver.
type State string

// The states. Only Up counts as working.
const (
	Up        State = "up"
	Unhealthy State = "unhealthy" // it answers, but does not serve
	Down      State = "down"      // nothing listens, or it hangs, or it has never started
	Unknown   State = "unknown"   // it cannot be reached or asked, and may well be running
)

// An APIServer is one master's kube-apiserver.
type APIServer struct {
	Name  string `json:"name"`
	URL   string `json:"url"`
	Own   bool   `json:"own"`
	State State  `json:"state"`
	Cause string `json:"cause,omitempty"`
}
