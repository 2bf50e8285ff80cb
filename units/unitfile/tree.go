// Package unitfile reads systemd's unit files as systemd would, on this host
// or in an image. Paths in its results are as seen from inside the root.
package unitfile

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"readygate/gate"
	"readygate/gate/textfile"
)

const (
	// maxUnitSize bounds a unit's files together, and an expanded command.
	maxUnitSize = 4 * textfile.MaxSize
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

// A Tree is the unit directories under one root, as they were when it was opened.
type Tree struct {
	root     string
	hostname string
	dirs     []string                  // of the search path, each real directory once
	realDirs map[string]bool           // the same, with symlinks resolved
	present  map[string]bool           // the path of every entry of dirs
	files    map[gate.Unit]string      // the winning unit file of each name that is no alias
	aliasOf  map[gate.Unit]gate.Unit   // one step
	aliases  map[gate.Unit][]gate.Unit // the reverse, all steps
}

// Open scans the search path under root, which is "" for this host.
func Open(root string) (*Tree, error) {
	hostname, _ := textfile.Hostname(root) // without one, %H stays as written
	t := &Tree{
		root: root, hostname: hostname,
		realDirs: map[string]bool{}, present: map[string]bool{},
		files: map[gate.Unit]string{}, aliasOf: map[gate.Unit]gate.Unit{}, aliases: map[gate.Unit][]gate.Unit{},
	}
	for _, dir := range searchPath() {
		resolved, err := textfile.Resolve(root, dir)
		if err != nil {
			return nil, err
		}
		if !t.realDirs[resolved] {
			t.realDirs[resolved] = true
			t.dirs = append(t.dirs, dir)
		}
	}
	for _, dir := range t.dirs {
		entries, err := textfile.ReadDir(root, dir)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			t.add(dir, entry)
		}
	}
	for _, alias := range slices.Sorted(maps.Keys(t.aliasOf)) {
		name := t.Canonical(alias)
		t.aliases[name] = append(t.aliases[name], alias)
	}
	return t, nil
}

func (t *Tree) add(dir string, entry fs.DirEntry) {
	path, name := filepath.Join(dir, entry.Name()), gate.Unit(entry.Name())
	t.present[path] = true
	if !validName(name) || entry.IsDir() || t.files[name] != "" || t.aliasOf[name] != "" {
		return
	}
	target, isAlias := t.aliasTarget(dir, entry)
	switch {
	case !isAlias:
		t.files[name] = path
	case withInstance(target, splitName(name).instance) == name:
		// A link to the unit's own file or template says nothing new.
	case validName(target) && splitName(target).suffix == splitName(name).suffix:
		t.aliasOf[name] = target
	}
}

// aliasTarget tells an alias, which points into the search path, from a link
// to a unit file kept elsewhere.
func (t *Tree) aliasTarget(dir string, entry fs.DirEntry) (gate.Unit, bool) {
	if entry.Type()&fs.ModeSymlink == 0 {
		return "", false
	}
	dir, err := textfile.Resolve(t.root, dir)
	if err != nil {
		return "", false
	}
	target, err := os.Readlink(filepath.Join(t.root, dir, entry.Name()))
	if err != nil {
		return "", false
	}
	if !filepath.IsAbs(target) {
		target = dir + "/" + target
	}
	targetDir, base := filepath.Split(target)
	targetDir, err = textfile.Resolve(t.root, targetDir)
	return gate.Unit(base), err == nil && t.realDirs[targetDir]
}

// Names lists the units and templates that have a file or a mask, without aliases.
func (t *Tree) Names() []gate.Unit { return slices.Sorted(maps.Keys(t.files)) }

// Canonical returns the unit that name is an alias of, or else name.
func (t *Tree) Canonical(name gate.Unit) gate.Unit {
	current := name
	for range maxLinks {
		next := t.aliasOf[current]
		if next == "" && t.files[current] == "" {
			next = t.aliasOf[Template(current)]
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
	if u.Path = t.files[u.Name]; u.Path == "" {
		u.Path = t.files[Template(u.Name)]
	}
	size := 0
	if u.Path != "" {
		text, err := textfile.Read(t.root, u.Path)
		switch {
		case textfile.Absent(err): // a dangling link
			u.Path = ""
		case err != nil:
			return nil, err
		case len(text) == 0:
			u.State = Masked
		default:
			u.State, u.Settings, size = Loaded, Parse(u.Path, text), len(text)
		}
	}
	if err := t.loadDropIns(u, size); err != nil {
		return nil, err
	}
	return u, t.loadLinks(u)
}

func (t *Tree) loadDropIns(u *Unit, size int) error {
	paths, err := t.companions(u, ".d")
	if err != nil {
		return err
	}
	for _, path := range paths {
		if !strings.HasSuffix(path, ".conf") {
			continue
		}
		text, err := textfile.Read(t.root, path)
		if textfile.Absent(err) {
			continue
		} else if err != nil {
			return err
		}
		if size += len(text); size > maxUnitSize {
			return fmt.Errorf("%s and its drop-ins are larger than the limit of %d MiB", u.Name, maxUnitSize>>20)
		}
		u.DropIns = append(u.DropIns, path)
		u.Settings = append(u.Settings, Parse(path, text)...)
	}
	return nil
}

func (t *Tree) loadLinks(u *Unit) error {
	for _, key := range []string{"Wants", "Requires", "Upholds"} {
		paths, err := t.companions(u, "."+strings.ToLower(key))
		if err != nil {
			return err
		}
		for _, path := range paths {
			name := gate.Unit(filepath.Base(path))
			if target, _ := textfile.Resolve(t.root, path); target == os.DevNull || !validName(name) {
				continue
			}
			name = t.Canonical(withInstance(name, splitName(u.Name).instance))
			u.links = append(u.links, Dependency{Key: key, Unit: name, Source: gate.Position{File: path}})
		}
	}
	return nil
}

// companions lists the files in the unit's directories with the given suffix,
// by file name. Of those with one name only the most specific counts.
func (t *Tree) companions(u *Unit, suffix string) ([]string, error) {
	var dirs []string
	for _, name := range append([]gate.Unit{u.Name}, u.Aliases...) {
		general := generalize(name)
		for _, dir := range t.dirs {
			for _, name := range general {
				dirs = append(dirs, filepath.Join(dir, string(name)+suffix))
			}
		}
	}
	for _, dir := range t.dirs {
		dirs = append(dirs, filepath.Join(dir, splitName(u.Name).suffix[1:]+suffix))
	}
	winners := map[string]string{}
	for _, dir := range dirs {
		if !t.present[dir] {
			continue
		}
		entries, err := textfile.ReadDir(t.root, dir)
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
