package probes

import (
	"slices"

	"readygate/gate"
	"readygate/gate/option"
)

// A Scope is what a check looks at, and so what must be there for it to pass.
type Scope struct {
	Endpoints []Endpoint
	PortOnly  bool   // a connection to them is enough
	CA        string // the file of the CAs that they must show a certificate from
	Network   bool   // the result depends on the network namespace
	Address   string // that must be assigned to this node

	Files      []string // paths or globs
	ForService bool     // the files are the held service's, not the check's own credentials
	Repairs    bool     // the check sets their owner and mode
	Kubeconfig string   // the one of Files that names more files
	AsksServer bool     // the Kubeconfig names the endpoint

	DataDir string // etcd's, which need not exist
	Unit    gate.Unit
	Mount   string
}

// ScopeOf returns what a check looks at, as far as its options say. It does no I/O.
func ScopeOf(check gate.Check) Scope {
	if probe, ok := check.Probe.(interface{ scope() Scope }); ok {
		return probe.scope()
	}
	return Scope{}
}

// given returns the paths that are set, each once.
func given(options ...option.Path) (paths []string) {
	for _, path := range options {
		if path != "" && !slices.Contains(paths, string(path)) {
			paths = append(paths, string(path))
		}
	}
	return paths
}
