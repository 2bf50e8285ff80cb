// Package unitfile reads systemd's unit files as systemd would, on this host
// or in an image. Paths in its results are as seen from inside the root.
package unitfile

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"readygate/gate"
	"readygate/gate/sys"
)

const (
	// maxUnitSize bounds a unit's files together, and an expanded command.
	maxUnitSize = 4 * sys.MaxFileSize
	maxLinks    = 40 // the kernel's own limit
)

// AdminDir is where an administrator's units and drop-ins go.
const AdminDir = "/etc/systemd/system"

// searchPath is the system manager's; earlier directories win.
func searchPath() []string {
	return []string{
		"/etc/systemd/system.control", "/run/systemd/system.control",
		"/run/systemd/transient", "/run/systemd/generator.early",
		AdminDir, "/etc/systemd/system.attached",
		"/run/systemd/system", "/run/systemd/system.attached",
		"/run/systemd/generator", "/usr/local/lib/systemd/system",
		"/lib/systemd/system", "/usr/lib/systemd/system", "/run/systemd/generator.late",
	}
}

// A Tree is the unit directories under one root, as they were listed when it was opened.
// Every start opens one, so it looks closer only at links, and at the names that it is asked for.
type Tree struct {
	root     string
	hostname string
	dirs     []directory               // of the search path, each real one once
	aliasOf  map[gate.Unit]gate.Unit   // one step
	aliases  map[gate.Unit][]gate.Unit // the reverse, all steps
}

type directory struct {
	path, resolved string
	*listing
}

// Open lists the search path under root, which is "" for this host.
func Open(root string) (*Tree, error) {
	hostname, _ := sys.Hostname(root) // without one, %H stays as written
	t := &Tree{root: root, hostname: hostname, aliasOf: map[gate.Unit]gate.Unit{}, aliases: map[gate.Unit][]gate.Unit{}}
	var links []string
	for _, path := range searchPath() {
		resolved, err := sys.Resolve(root, path)
		if err != nil {
			return nil, err
		} else if t.searches(resolved) {
			continue
		}
		entries, err := list(root, resolved)
		if err != nil {
			return nil, err
		}
		t.dirs, links = append(t.dirs, directory{path, resolved, entries}), append(links, entries.links...)
	}
	for _, link := range links {
		if _, target := t.find(gate.Unit(link)); target != "" {
			t.aliasOf[gate.Unit(link)] = target
		}
	}
	for _, alias := range slices.Sorted(maps.Keys(t.aliasOf)) {
		name := t.Canonical(alias)
		t.aliases[name] = append(t.aliases[name], alias)
	}
	return t, nil
}

// searches reports whether a directory, without its symlinks, is on the search path.
func (t *Tree) searches(resolved string) bool {
	return slices.ContainsFunc(t.dirs, func(dir directory) bool { return dir.resolved == resolved })
}

// find returns the winning unit file of a name, or the unit that it is an alias of, or neither.
func (t *Tree) find(name gate.Unit) (file string, aliasOf gate.Unit) {
	for _, dir := range t.dirs {
		kind, present := dir.types[string(name)]
		if !present || kind.IsDir() || !validName(name) {
			continue
		}
		switch target, isAlias := t.aliasTarget(dir.resolved, name, kind); {
		case !isAlias:
			return filepath.Join(dir.path, string(name)), ""
		case withInstance(target, splitName(name).instance) == name:
			// A link to the unit's own file or template says nothing new.
		case validName(target) && splitName(target).suffix == splitName(name).suffix:
			return "", target
		}
	}
	return "", ""
}

func (t *Tree) file(name gate.Unit) string {
	file, _ := t.find(name)
	return file
}

// aliasTarget tells an alias, which points into the search path, from a link
// to a unit file kept elsewhere.
func (t *Tree) aliasTarget(in string, name gate.Unit, kind fs.FileMode) (gate.Unit, bool) {
	if kind != fs.ModeSymlink {
		return "", false
	}
	target, _ := os.Readlink(filepath.Join(t.root, in, string(name))) // "" if it has just gone, which is no unit's name
	dir, base := filepath.Split(target)
	if dir == "" {
		return gate.Unit(base), true
	} else if !filepath.IsAbs(dir) {
		dir = in + "/" + dir
	}
	dir, err := sys.Resolve(t.root, dir)
	return gate.Unit(base), err == nil && t.searches(dir)
}

// Entries returns the names in a directory such as multi-user.target.wants, in no order.
func (t *Tree) Entries(dir string) ([]string, error) {
	resolved, err := sys.Resolve(t.root, dir)
	if err != nil {
		return nil, err
	}
	entries, err := list(t.root, resolved)
	if err != nil {
		return nil, err
	}
	return slices.Collect(maps.Keys(entries.types)), nil
}

// Names lists the units and templates that have a file or a mask, without aliases.
func (t *Tree) Names() []gate.Unit { return t.Matching(validName) }

// Matching returns those of Names that want picks, and spends nothing on the others.
func (t *Tree) Matching(want func(gate.Unit) bool) (names []gate.Unit) {
	for _, dir := range t.dirs {
		for entry := range dir.types {
			if name := gate.Unit(entry); want(name) && t.file(name) != "" {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Canonical returns the unit that name is an alias of, or else name.
func (t *Tree) Canonical(name gate.Unit) gate.Unit {
	current := name
	for range maxLinks {
		next := t.aliasOf[current]
		if ofTemplate := t.aliasOf[Template(current)]; next == "" && ofTemplate != "" && t.file(current) == "" {
			next = ofTemplate
		}
		if next == "" {
			return current
		}
		current = withInstance(next, splitName(current).instance)
	}
	return name // a loop, which systemd treats as not found
}

// Load reads a unit and its drop-ins. A unit that is masked or not installed
// is no error: see its State. It still has the settings of its drop-ins.
func (t *Tree) Load(name gate.Unit) (*Unit, error) {
	if !validName(name) {
		return nil, fmt.Errorf("%q is not a unit's name", name)
	}
	u := &Unit{Name: t.Canonical(name), State: NotFound, tree: t}
	u.Aliases = slices.Clone(t.aliases[u.Name])
	if instance := splitName(u.Name).instance; instance != "" {
		for _, alias := range t.aliases[Template(u.Name)] {
			u.Aliases = append(u.Aliases, withInstance(alias, instance))
		}
	}
	companions, err := t.companions(u, ".d")
	if err != nil {
		return nil, err
	}
	file, size := cmp.Or(t.file(u.Name), t.file(Template(u.Name))), 0
	for _, path := range append([]string{file}, companions...) {
		if path == "" || path != file && !strings.HasSuffix(path, ".conf") {
			continue
		}
		text, err := sys.ReadFile(t.root, path)
		switch size += len(text); {
		case sys.Absent(err): // a dangling link
		case err != nil:
			return nil, err
		case size > maxUnitSize:
			return nil, fmt.Errorf("%s and its drop-ins are larger than the limit of %d MiB", u.Name, maxUnitSize>>20)
		case path != file:
			u.DropIns = append(u.DropIns, path)
		case len(text) == 0:
			u.Path, u.State = path, Masked
		default:
			u.Path, u.State = path, Loaded
		}
		u.Settings = append(u.Settings, Parse(path, text)...)
	}
	return u, t.loadLinks(u)
}

// loadLinks adds a setting such as Wants= for each link in a directory such as .wants.
func (t *Tree) loadLinks(u *Unit) error {
	for _, key := range []string{"Wants", "Requires", "Upholds"} {
		paths, err := t.companions(u, "."+strings.ToLower(key))
		if err != nil {
			return err
		}
		for _, path := range paths {
			if target, _ := sys.Resolve(t.root, path); target != os.DevNull && validName(gate.Unit(filepath.Base(path))) {
				u.Settings = append(u.Settings, Setting{"Unit", key, filepath.Base(path), gate.Position{File: path}})
			}
		}
	}
	return nil
}

// companions lists the files in the unit's directories with the given suffix,
// by file name. Of those with one name only the most specific counts.
func (t *Tree) companions(u *Unit, suffix string) ([]string, error) {
	var dirs []string
	add := func(names ...gate.Unit) {
		for _, dir := range t.dirs {
			for _, name := range names {
				if _, present := dir.types[string(name)+suffix]; present {
					dirs = append(dirs, filepath.Join(dir.path, string(name)+suffix))
				}
			}
		}
	}
	for _, name := range append([]gate.Unit{u.Name}, u.Aliases...) {
		add(generalize(name)...)
	}
	add(gate.Unit(splitName(u.Name).suffix[1:])) // as in service.d
	winners := map[string]string{}
	for _, dir := range dirs {
		entries, err := sys.ReadDir(t.root, dir)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if name := entry.Name(); winners[name] == "" && name[0] != '.' && !entry.IsDir() {
				winners[name] = filepath.Join(dir, name)
			}
		}
	}
	var paths []string
	for _, name := range slices.Sorted(maps.Keys(winners)) {
		paths = append(paths, winners[name])
	}
	return paths, nil
}
