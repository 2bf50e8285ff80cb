package gate

import (
	"cmp"
	"net"
	"strconv"
)

// Traits are what a probe's options say about it, with no I/O. Any may be left out.
type Traits struct {
	Subject   string // follows "kind:" in the default id, in place of the main option
	StartOnly bool   // the started service itself makes the check fail
	Scope     Scope
	Hints     Hints // with none, the probe is only polled
	Pace      Pace
}

// A Describer is a probe that has Traits.
type Describer interface {
	Describe() Traits
}

// TraitsOf returns a probe's traits, if it has any.
func TraitsOf(probe Probe) Traits {
	if probe, ok := probe.(Describer); ok {
		return probe.Describe()
	}
	return Traits{}
}

// A Scope is what a check looks at, and so what must be there for it to pass.
type Scope struct {
	Endpoints []Endpoint
	PortOnly  bool // a connection to them is enough
	Network   bool // the result depends on the network namespace

	Files      []string // paths or globs
	ForService bool     // the files are the held service's, not the check's own credentials
	Repairs    bool     // the check sets their owner and mode
	Kubeconfig string   // the one of Files that names more files
	AsksServer bool     // the Kubeconfig names the endpoint

	DataDir string // etcd's, which need not exist
	Unit    Unit
	Mount   string
}

// An Endpoint is where a server listens or a client connects.
type Endpoint struct {
	Host   string // a name or an address; "" for every address
	Port   int
	Socket string // in place of those two
}

func (e Endpoint) String() string {
	return cmp.Or(e.Socket, net.JoinHostPort(e.Host, strconv.Itoa(e.Port)))
}
