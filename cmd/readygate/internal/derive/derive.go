// Package derive works out the gates that `control_plane` stands for, from what
// the node declares. Nobody reviews them, so it follows only what is certain,
// and notes the rest. flags.go says what each program asks of what its flags name.
package derive

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"

	"go.yaml.in/yaml/v3"

	"readygate/cmd/readygate/internal/node"
	"readygate/gate"
	"readygate/gate/sys"
)

// A Request says which gates to derive. Its zero value is `control_plane: all` on this host.
type Request struct {
	Root       string   // "" is this host
	Programs   []string // of ProgramNames; nil is all
	Observe    bool     // the holds are not enforced
	EtcdPrefix string
	Without    []string // gates and files that are reported, but hold nothing

	// Launches has the starts that are under way. They are judged by what they will run.
	Launches map[gate.Unit]*gate.Launch
	// Pod is judged as if the file Manifest were its own.
	Pod      gate.Unit
	Manifest string

	Last  []byte // the Memory of an earlier Result
	Quick bool   // for the path of a start: see node.ReadLikely
}

// A Result is what `control_plane` stands for on a node as it is declared now.
type Result struct {
	// Config is a config's mapping, with keys of its own: "absent" in a gate that
	// has nothing to check, "from" beside a check, and the kind "fails".
	Config *yaml.Node
	Notes  []gate.Note
	Covers []gate.Unit // to be hooked even while no gate holds them
	Paths  []string    // the files that were read and, as DIR/*, the directories
	// Memory keeps a program's gates while its manifest is away. It may hold secrets.
	Memory []byte
}

// Gates derives the gates of a node. It runs nothing and asks no server.
func Gates(r Request) (*Result, error) {
	p, err := newPlane(r)
	if err != nil {
		return nil, err
	}
	paths := slices.Sorted(slices.Values(p.node.Paths))
	paths = slices.DeleteFunc(slices.Compact(paths), func(name string) bool { return !path.IsAbs(name) })
	return &Result{Config: p.config(false), Notes: p.notes, Covers: p.covers(), Paths: paths, Memory: p.memory}, nil
}

// A plane gathers the gates of one node's control plane.
type plane struct {
	Request
	node       *node.Node
	services   []*node.Service // that the node runs, and whose flags are known
	noPodHolds error           // why pods cannot be held here
	memory     []byte
	stale      []gate.Unit // judged as they were last declared

	drafts  []*draft // in the order in which they open
	cluster struct{ etcd, apiserver gate.Name }
	notes   []gate.Note
	found   []string
	watched map[string]bool // files whose expiry is reported
}

func newPlane(r Request) (*plane, error) {
	last := decodeMemory(r.Last)
	read := node.Read
	if r.Quick {
		read = node.ReadLikely
	}
	n, err := read(r.Root, slices.AppendSeq(last.Units, maps.Keys(r.Launches))...)
	if err != nil {
		return nil, err
	}
	p := &plane{Request: r, node: n, watched: map[string]bool{}}
	now := p.remember(last)
	if err := p.standIn(); err != nil {
		return nil, err
	}
	p.chooseServices()
	p.addControlPlane()
	p.addInstallations()
	p.noteDangers(now)
	p.addAbsent()
	p.applyWithout()
	return p, nil
}

// standIn puts what is about to run in place of what the files say.
func (p *plane) standIn() error {
	for _, unit := range slices.Sorted(maps.Keys(p.Launches)) {
		p.node.Launch(unit, p.Launches[unit])
	}
	if p.Manifest == "" {
		return nil
	}
	text, err := sys.ReadFile("", p.Manifest)
	if err != nil {
		return err
	}
	pod, err := p.node.ReadManifest(p.Manifest, text)
	if err != nil {
		return err
	}
	if gate.PodUnit(pod.Name) != p.Pod {
		return fmt.Errorf("%s is the manifest of %s, want %s", p.Manifest, gate.PodUnit(pod.Name), p.Pod)
	}
	cut := pod.Cut
	for _, s := range pod.Services {
		if s.Cut {
			cut = s.Broken
		}
	}
	if cut != "" {
		return fmt.Errorf("%s is not a whole manifest: %s", p.Manifest, cut)
	}
	p.node.Replace(p.Pod, pod.Services...)
	return nil
}

// chooseServices leaves out a unit that is merely installed, such as a
// distribution's etcd.service beside the etcd that the node really runs.
func (p *plane) chooseServices() {
	for _, gap := range p.node.Gaps {
		p.note(gate.CannotTell, gap.Unit, "%v", gap.Err)
	}
	for _, stranger := range p.node.Strangers {
		p.note(gate.CannotTell, stranger.Unit, "the flags of %s: %v", stranger.Unit, stranger.Err)
	}
	starts := func(s *node.Service) bool { return s.Unit.IsPod() || p.node.Enabled(s.Unit) }
	// Gates of one name are numbered in this order, which no edit may change.
	byUnit := func(a, b *node.Service) int {
		return cmp.Or(len(a.Unit)-len(b.Unit), cmp.Compare(a.Unit, b.Unit))
	}
	for _, s := range slices.SortedStableFunc(slices.Values(p.node.Services), byUnit) {
		switch {
		case s.Role == node.Kubelet:
		case !starts(s) && (len(p.node.Installations) > 0 || slices.ContainsFunc(p.node.All(s.Role), starts)):
			p.found = append(p.found, fmt.Sprintf("%s, which is not enabled and is left out", s))
		case s.Opaque:
			p.note(gate.CannotTell, s.Unit, "the flags of %s: %s", s, s.Broken)
		default:
			p.services = append(p.services, s)
			p.found = append(p.found, fmt.Sprintf("%s in %s (%s)", s.Role, s, s.Source.File))
			if s.Broken != "" {
				p.note(gate.CannotTell, s.Unit, "whether %s is whole: %s", s.Source.File, s.Broken)
			}
			for _, flag := range s.Unknown {
				p.note(gate.CannotTell, s.Unit, "the --%s of %s, which is known only when its script runs", flag, s)
			}
		}
	}
}

func (p *plane) all(role node.Role) []*node.Service {
	return slices.DeleteFunc(slices.Clone(p.services), func(s *node.Service) bool { return s.Role != role })
}

// selects reports whether the request has a program, by one of ProgramNames.
func (p *plane) selects(program string) bool {
	return p.Programs == nil || slices.Contains(p.Programs, program)
}

func (p *plane) note(kind gate.NoteKind, unit gate.Unit, format string, args ...any) {
	if s := p.node.Service(unit); s == nil || p.selects(string(s.Role)) {
		p.notes = gate.AppendNew(p.notes, gate.Note{Kind: kind, Unit: unit, Text: gate.Printable(fmt.Sprintf(format, args...))})
	}
}

// applyWithout lets the gates and the files of Without hold nothing.
func (p *plane) applyWithout() {
	checked := map[string]bool{}
	for _, d := range p.drafts {
		if slices.Contains(p.Without, string(d.name)) {
			d.holds, d.until = nil, ""
		}
		for _, c := range d.checks {
			for _, file := range c.files() {
				checked[file], c.advisory = true, c.advisory || slices.Contains(p.Without, file)
			}
		}
	}
	for _, file := range p.Without {
		if path.IsAbs(file) && !checked[file] && len(p.services) > 0 {
			p.note(gate.Warning, "", "without: no derived check names %s", file)
		}
	}
}
