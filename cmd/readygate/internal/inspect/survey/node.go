// Package survey reads what a node will run when it boots: its units, its
// static pods, and the control plane among them. It runs nothing and asks no
// server. Paths in its results are as the node sees them.
package survey

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/inspect/shell"
	"readygate/gate"
	"readygate/gate/textfile"
	"readygate/units/unitfile"
)

// BootTarget is the unit whose start ends the boot. It is always loaded, since
// a tree may have the links that enable units and not yet the target's file.
const BootTarget gate.Unit = "multi-user.target"

// maxUnits ends the search where templates name ever new instances.
const maxUnits = 20_000

// A Node is this host, or the one that a tree of files will become.
type Node struct {
	Root     string // absolute, or "" for this host
	Units    map[gate.Unit]*unitfile.Unit
	Services []*Service
	Pods     []*Pod
	PodPath  string // where kubelet looks for static pods
	CRI      string // the socket of kubelet's container runtime, or "" if no file names it
	Host     Host
	Gaps     []Gap
	Plan     *Plan // if the control plane is yet to be installed

	VirtualAddresses []VirtualAddress
	Installations    []*Installation

	names    []gate.Unit // of Units, sorted
	tree     *unitfile.Tree
	pulled   map[gate.Unit]bool
	commands map[commandLine][]shell.Command // since to follow scripts is most of a survey's work
}

// A Gap is something on the node that could not be read.
type Gap struct {
	At   gate.Position
	Unit gate.Unit // if it is a unit's
	Err  error
}

// Read surveys the node under root. It also loads the named units, which may
// be instances that nothing on the node mentions.
func Read(root string, named ...gate.Unit) (*Node, error) {
	n := &Node{Units: map[gate.Unit]*unitfile.Unit{}, pulled: map[gate.Unit]bool{}, commands: map[commandLine][]shell.Command{}}
	if root != "" {
		abs, err := filepath.Abs(root)
		if err != nil {
			return nil, err
		}
		if info, err := os.Stat(abs); err != nil {
			return nil, fmt.Errorf("cannot read the root: %w", err)
		} else if !info.IsDir() {
			return nil, fmt.Errorf("the root %s is not a directory", abs)
		}
		n.Root = strings.TrimSuffix(abs, "/")
	}
	var err error
	if n.tree, err = unitfile.Open(n.Root); err != nil {
		return nil, fmt.Errorf("cannot read the units: %w", err)
	}
	n.loadUnits(slices.Concat(n.tree.Names(), slices.DeleteFunc(slices.Clone(named), gate.Unit.IsPod), []gate.Unit{BootTarget}))
	n.loadTemplates(named)
	n.names = slices.Sorted(maps.Keys(n.Units))
	for _, name := range n.UnitNames() {
		if service := n.unitService(n.Units[name]); service != nil {
			n.Services = append(n.Services, service)
		}
	}
	n.readInstallations()
	n.readPods()
	n.expectPods(named)
	n.readUnitAddresses()
	n.readHost()
	return n, nil
}

func (n *Node) loadUnits(todo []gate.Unit) {
	seen := map[gate.Unit]bool{}
	for ; len(todo) > 0 && len(seen) < maxUnits; todo = todo[1:] {
		name := n.Canonical(todo[0])
		if seen[name] || strings.Contains(string(name), "@.") {
			continue
		}
		seen[name] = true
		unit, err := n.tree.Load(name)
		if err != nil {
			n.Gaps = append(n.Gaps, Gap{At: gate.Position{File: string(name)}, Unit: name, Err: err})
			continue
		}
		n.Units[name] = unit
		if unit.State != unitfile.Loaded && name != BootTarget {
			continue
		}
		for _, dep := range Pulls(unit) {
			todo = append(todo, dep.Unit)
			n.pulled[dep.Unit] = true
		}
	}
}

// Pulls returns the units that are started along with u.
func Pulls(u *unitfile.Unit) []unitfile.Dependency {
	return u.Dependencies("Wants", "Requires", "BindsTo", "Upholds")
}

// UnitNames lists the loaded units in order.
func (n *Node) UnitNames() []gate.Unit { return slices.Clone(n.names) }

// Canonical returns the unit that name is an alias of, or else name.
func (n *Node) Canonical(name gate.Unit) gate.Unit { return n.tree.Canonical(name) }

// Installed reports whether the node has a unit that can start, under that name or another.
func (n *Node) Installed(name gate.Unit) bool {
	u := n.Units[n.Canonical(name)]
	return u != nil && u.State == unitfile.Loaded
}

// Enabled reports whether another unit, such as a target, starts this one.
func (n *Node) Enabled(name gate.Unit) bool { return n.pulled[name] }

// All returns the services of a role.
func (n *Node) All(role Role) []*Service {
	return slices.DeleteFunc(slices.Clone(n.Services), func(s *Service) bool { return s.Role != role })
}

// Kubelet returns the unit that runs the static pods.
func (n *Node) Kubelet() gate.Unit {
	for _, s := range n.All(Kubelet) {
		if s.Unit != nil {
			return s.Unit.Name
		}
	}
	return "kubelet.service"
}

// ManagerConfig lists the files that set systemd's defaults; later ones win.
func (n *Node) ManagerConfig() []string {
	var dropIns []string
	for _, dir := range []string{"/usr/lib/systemd/system.conf.d", "/etc/systemd/system.conf.d"} {
		entries, _ := textfile.ReadDir(n.Root, dir) // then the built-in defaults are the best guess
		for _, entry := range entries {
			if strings.HasSuffix(entry.Name(), ".conf") {
				dropIns = append(dropIns, filepath.Join(dir, entry.Name()))
			}
		}
	}
	slices.SortStableFunc(dropIns, func(a, b string) int { return strings.Compare(filepath.Base(a), filepath.Base(b)) })
	return append([]string{"/etc/systemd/system.conf"}, dropIns...)
}
