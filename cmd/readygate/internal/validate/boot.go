package validate

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/cloudinit"
	"readygate/cmd/readygate/internal/node"
	"readygate/gate"
	"readygate/gate/config"
	"readygate/probes/endpoint"
	"readygate/probes/files"
	"readygate/units/cri"
	"readygate/units/unitfile"
)

// A boot is how a node starts under a config, and what has been found wrong with that.
type boot struct {
	*node.Node
	usage    Usage
	userData *cloudinit.UserData // nil but for a first boot

	config *config.Config
	gates  map[gate.Name]*gate.Gate
	held   map[gate.Unit][]*gate.Gate // see holdersOf
	named  []gate.Unit                // by the config; the node may not mention them

	tree        *unitfile.Tree
	servers     []*server
	mounts      []node.Mount
	cri         gate.Endpoint // of kubelet's container runtime
	kubeconfigs []string      // that are for this node's cluster, be they there yet or not

	units   map[gate.Unit]*unitfile.Unit // without readygate's drop-ins: the config says what those will be
	sorted  []*unitfile.Unit
	started map[gate.Unit]bool // another unit, such as a target, starts it
	holds   []hold
	graph   graph

	findings []Finding
}

const kubeadmDir = "/etc/kubernetes/"

// newBoot reads the config, and the programs of the node under root.
func newBoot(cfg *config.Config, root string) (b *boot, err error) {
	b = &boot{config: cfg, gates: map[gate.Name]*gate.Gate{}, held: map[gate.Unit][]*gate.Gate{}}
	for _, g := range cfg.Gates {
		b.named = append(append(b.named, g.Holds...), g.ProvidedBy)
		for _, check := range g.Checks {
			b.named = append(b.named, gate.TraitsOf(check.Probe).Scope.Unit)
		}
	}
	b.named = slices.DeleteFunc(b.named, func(u gate.Unit) bool { return u == "" })
	if b.Node, err = node.Read(root, b.named...); err != nil {
		return nil, err
	}
	if b.tree, err = unitfile.Open(b.Root); err != nil {
		return nil, err
	}
	for i, g := range cfg.Gates {
		b.gates[g.Name] = &cfg.Gates[i]
		for _, name := range g.Holds {
			name = b.tree.Canonical(name)
			b.held[name] = append(b.held[name], b.gates[g.Name])
		}
	}
	for _, name := range []string{"admin", "super-admin", "scheduler", "controller-manager", "kubelet", "bootstrap-kubelet"} {
		b.kubeconfigs = append(b.kubeconfigs, kubeadmDir+name+".conf")
	}
	b.mounts, b.cri = b.Mounts(), gate.Endpoint{Socket: cmp.Or(b.Runtime(), cri.DefaultSocket)}
	b.addServers()
	return b, nil
}

// A need is a check that a wait depends on, and what it looks at.
type need struct {
	gate.Scope
	check gate.Check
	gate  *gate.Gate
}

// withNeeds returns gates and all that they need, but for those that were seen before. seen may be nil.
func (b *boot) withNeeds(seen map[*gate.Gate]bool, gates ...*gate.Gate) (added []*gate.Gate) {
	if seen == nil {
		seen = map[*gate.Gate]bool{}
	}
	for todo := slices.Clone(gates); len(todo) > 0; todo = todo[1:] {
		if g := todo[0]; g != nil && !seen[g] {
			seen[g], added = true, append(added, g)
			for _, name := range g.Needs {
				todo = append(todo, b.gates[name])
			}
		}
	}
	return added
}

// awaited returns what can keep a wait for the gates from passing, but for what was seen before.
func (b *boot) awaited(seen map[*gate.Gate]bool, gates ...*gate.Gate) (needs []need) {
	for _, g := range b.withNeeds(seen, gates...) {
		for _, check := range g.Checks {
			if !check.Advisory && (!check.StartOnly || slices.Contains(gates, g)) {
				needs = append(needs, need{b.scopeOf(check), check, g})
			}
		}
	}
	return needs
}

// scopeOf returns what a check looks at, with the files and the server that its kubeconfig names, if that has come.
func (b *boot) scopeOf(check gate.Check) gate.Scope {
	s := gate.TraitsOf(check.Probe).Scope
	if s.Kubeconfig == "" {
		return s
	}
	if context, err := b.Kubeconfig(s.Kubeconfig); err == nil {
		if s.Files = slices.Concat(s.Files, context.Files()); s.AsksServer {
			s.Endpoints = endpoint.ParseAll([]string{context.Server}, 443)
		}
	}
	return s
}

// paths returns the files and the mount point that a check waits for.
func (n need) paths() []string {
	return slices.DeleteFunc(append(slices.Clone(n.Files), n.Mount), func(file string) bool { return file == "" })
}

// onHost turns a position on the node into one that the user can open.
func (b *boot) onHost(at gate.Position) gate.Position {
	if path.IsAbs(at.File) {
		at.File = b.Root + at.File
	}
	return at
}

// shortName is "etcd" for both etcd.service and pod/etcd.
func shortName(u gate.Unit) string { return path.Base(strings.TrimSuffix(string(u), ".service")) }

// within reports whether there is a dir, and name is that or lies below it.
func within(name, dir string) bool { return dir != "" && files.Within(name, dir) }

// overlaps reports whether a path or glob names a file in common with one of others.
func overlaps(name string, others ...string) bool {
	return slices.ContainsFunc(others, func(other string) bool { return files.Match(name, other) || files.Match(other, name) })
}

func oneOf[T comparable](value T, set ...T) bool { return slices.Contains(set, value) }
