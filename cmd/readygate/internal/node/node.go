// Package node reads what a node declares of its control plane: the units and
// static pods that run it, their flags, and the disks. It runs nothing and asks
// no server. Paths in its results are as the node sees them.
package node

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"readygate/gate"
	"readygate/probes/pki"
	"readygate/units/unitfile"
)

// A Node is this host, or the one that a tree of files will become.
type Node struct {
	Root          string // absolute, or "" for this host
	Services      []*Service
	Pods          []*Pod
	Units         []gate.Unit // that run a part of the control plane, or may
	Installations []*Installation
	PodPath       string // where kubelet looks for static pods
	CRI           string // the socket of kubelet's container runtime, or "" if no file names it
	Host          Host
	Gaps          []Gap
	Strangers     []Gap // what looks like a part of the control plane, but is none of the Services
	// Paths has the files that were read and, as DIR/*, the directories that were listed.
	Paths []string

	tree        *unitfile.Tree
	enabled     map[gate.Unit]bool
	kubeconfigs map[string]func() (*pki.Context, error)
}

// A Gap is something on the node that could not be read.
type Gap struct {
	At   gate.Position
	Unit gate.Unit // if it is known whose it is
	Err  error
}

// Read reads the node under root, which is absolute or "", with all its units. It also
// loads the named ones, which may be instances that nothing on the node mentions.
func Read(root string, named ...gate.Unit) (*Node, error) {
	return read(root, named, func(gate.Unit) bool { return true })
}

// ReadLikely is Read for the path of a start. Of the other units, it opens only
// those that have a drop-in, as a held one has, or a name that gives them away.
func ReadLikely(root string, named ...gate.Unit) (*Node, error) {
	words := []string{"etcd", "kube", "apiserver", "k3s", "rke2", "k0s", "microk8s"}
	return read(root, named, func(name gate.Unit) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(string(name), word) })
	})
}

func read(root string, named []gate.Unit, likely func(gate.Unit) bool) (_ *Node, err error) {
	if root != "" {
		if info, err := os.Stat(root); err != nil {
			return nil, fmt.Errorf("cannot read the root: %w", err)
		} else if !info.IsDir() {
			return nil, fmt.Errorf("the root %s is not a directory", root)
		}
	}
	n := &Node{Root: strings.TrimSuffix(root, "/"), enabled: map[gate.Unit]bool{}, kubeconfigs: map[string]func() (*pki.Context, error){}}
	if n.tree, err = unitfile.Open(n.Root); err != nil {
		return nil, fmt.Errorf("cannot read the units: %w", err)
	}
	n.readUnits(named, likely)
	n.readPods()
	n.readHost()
	return n, nil
}

// All returns the services of a role.
func (n *Node) All(role Role) []*Service {
	return slices.DeleteFunc(slices.Clone(n.Services), func(s *Service) bool { return s.Role != role })
}

// Service returns the program that a unit or pod runs, or nil.
func (n *Node) Service(unit gate.Unit) *Service {
	if i := slices.IndexFunc(n.Services, func(s *Service) bool { return s.Unit == unit }); i >= 0 {
		return n.Services[i]
	}
	return nil
}

// Replace makes services all that unit runs.
func (n *Node) Replace(unit gate.Unit, services ...*Service) {
	others := slices.DeleteFunc(slices.Clone(n.Services), func(s *Service) bool { return s.Unit == unit })
	n.Services = slices.Concat(others, services)
	n.readHost()
}
